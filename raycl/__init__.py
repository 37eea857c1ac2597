"""raycl: continual learning sweeps on Ray. Names load on first use, so importing this is instant."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["InputError", "results", "run"]

_HOMES = {"InputError": "errors", "results": "api", "run": "api"}

if TYPE_CHECKING:
    from raycl.api import results, run
    from raycl.errors import InputError


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'raycl' has no attribute {name!r}")
    return getattr(import_module(f"raycl.{_HOMES[name]}"), name)
