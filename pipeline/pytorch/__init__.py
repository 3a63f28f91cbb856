"""The `torch.compile` backend. PyTorch finds it by its entry point; `backend.py` has the steps."""
