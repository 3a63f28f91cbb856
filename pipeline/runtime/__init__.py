"""Runs launch plans on the caller's arrays. Nothing here imports MLIR."""
