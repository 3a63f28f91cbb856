"""The passes that take `fusion` IR to NVVM."""
