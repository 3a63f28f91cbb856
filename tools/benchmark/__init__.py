"""`fusion-bench`: warpfuse beside its peers, on one GPU in one run."""
