"""The `torch.compile` backend. PyTorch finds it by its entry point; `backend.py` has the steps."""

import torch

from warpfuse.dialects.errors import Error

if torch.__version__ < "2.11.0.dev0":
    cause = f"The backend needs PyTorch 2.11 or later, and this is {torch.__version__}."
    raise Error(None, cause, "Upgrade it: pip install --upgrade torch.")
