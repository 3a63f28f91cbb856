"""What the passes do for a kernel that uses the tensor cores, one module for each."""
