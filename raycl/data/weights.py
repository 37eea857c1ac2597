"""A file of weights as a state dict."""

import io
import pickle
from typing import Any

import safetensors.torch
import torch

from raycl.errors import InputError

_UNREADABLE = (
    safetensors.SafetensorError,
    pickle.UnpicklingError,
    RuntimeError,
    EOFError,
    LookupError,
    ValueError,
)


def state_dict(weights: bytes) -> dict[str, Any]:
    """From safetensors, which start with a length and then JSON, or from a file that torch.save wrote."""
    try:
        if weights[8:9] == b"{":
            state = safetensors.torch.load(weights)
        else:
            state = torch.load(io.BytesIO(weights), map_location="cpu", weights_only=True)
    except _UNREADABLE:
        state = None
    if not (state and isinstance(state, dict)):
        raise InputError("weights: the file is cut short, or is neither safetensors nor a torch state dict")
    return state
