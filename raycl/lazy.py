"""torch, imported on first use.

Planning a sweep needs every method's settings, and importing torch takes seconds. A module that takes
`torch` and `F` from here, and postpones its annotations, loads without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["F", "torch"]


class _Lazy:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        value = getattr(import_module(self._module), name)
        setattr(self, name, value)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return _Lazy, (self._module,)


if TYPE_CHECKING:
    import torch
    import torch.nn.functional as F
else:
    torch = _Lazy("torch")
    F = _Lazy("torch.nn.functional")
