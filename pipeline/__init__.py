"""warpfuse: a GPU fusion compiler."""
