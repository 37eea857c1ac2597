"""raycl: continual learning sweeps on Ray. Names load on first use, so importing this is instant."""
# ruff: noqa: F401

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_NAMES = {
    "api": ("run", "results", "write_report"),
    "searching.api": ("search",),
    "errors": ("InputError",),
    "component": ("setting",),
    "augment": ("Transform", "transform"),
    "data": ("Backbone", "backbone", "Batch", "Source"),
    "memory": ("Memory", "Offer", "Writer", "writer"),
    "methods": ("Method", "State", "TaskView", "method"),
    "models": ("Net", "Network", "network", "Optimizer", "optimizer"),
    "streams": ("Stream", "Task", "stream"),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from raycl.api import results, run, write_report
    from raycl.augment import Transform, transform
    from raycl.component import setting
    from raycl.data import Backbone, Batch, Source, backbone
    from raycl.errors import InputError
    from raycl.memory import Memory, Offer, Writer, writer
    from raycl.methods import Method, State, TaskView, method
    from raycl.models import Net, Network, Optimizer, network, optimizer
    from raycl.searching.api import search
    from raycl.streams import Stream, Task, stream


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'raycl' has no attribute {name!r}")
    return getattr(import_module(f"raycl.{_HOMES[name]}"), name)
