"""What a plug-in can remember outside a run: its globals, class attributes, closures and default arguments.

`PythonState` tells when one of them changes. `isolated` puts them back, so that no run sees another's.
"""

import copy
import functools
import hashlib
import io
import pickle
import random
import site
import sys
import sysconfig
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from raycl.component import Component

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# The engine seeds these itself. `from random import shuffle` reaches one.
_GLOBAL_GENERATORS = {id(getattr(f, "__self__", None)) for f in (random.random, np.random.rand)}
_Cached = type(functools.cache(id))
# Wrappers of a function, and where they hold it.
_WRAPPERS: dict[type, str] = {
    property: "fget",
    functools.cached_property: "func",
    **dict.fromkeys((staticmethod, classmethod, _Cached), "__wrapped__"),
}


class _Namespace(NamedTuple):
    owner: Any  # a dict of names, or an object with attributes
    names: Collection[str] | None = None  # None for all that it has at the time
    label: str = "{}"

    def read(self) -> dict[str, Any]:
        owner, found = self.owner, {}
        if self.names is None:
            members = owner if isinstance(owner, dict) else vars(owner)
            own = (
                k for k in members if not k.startswith(("__", "_abc_")) or type(members[k]) is FunctionType
            )
            # Python keeps a class's annotations as a function, which no step calls.
            return {name: members[name] for name in own if not name.startswith("__annotate")}
        for name in self.names:
            with suppress(KeyError, ValueError):  # a global that is not set yet, or an empty cell
                found[name] = owner[name] if isinstance(owner, dict) else getattr(owner, name)
        return found

    def write(self, name: str, values: dict[str, Any]) -> None:
        if isinstance(self.owner, dict):
            self.owner.update({name: values[name]}) if name in values else self.owner.pop(name)
        else:
            setattr(self.owner, name, values[name]) if name in values else delattr(self.owner, name)


class PythonState:
    """The values that a part's own code can reach, as they are now."""

    def __init__(self, part: Component) -> None:
        self._module = type(part).__module__
        self._spaces = [_Namespace(object.__getattribute__(part, "__dict__"), label="self.{}")]
        self._seen: dict[int, Any] = {}
        self._reach(type(part))
        # The list grows as it is read, since a value may lead to more of the user's code.
        self._digests = [self._digests_of(space, self._reach) for space in self._spaces]

    def change(self) -> str | None:
        """What has changed since, or cannot be known not to have."""
        for space, digests in zip(self._spaces, self._digests, strict=True):
            if name := next((name for name, digest in digests.items() if digest is None), None):
                return f"it uses `{space.label.format(name)}`, whose changes cannot be seen"
        changed = (space.label.format(name) for _, space, name in self._changed())
        return next((f"it changes `{name}`, which is outside `state`" for name in changed), None)

    @contextmanager
    def restored(self) -> Iterator[None]:
        memo: dict[int, Any] = {}
        saved = [{name: _copied(v, memo) for name, v in space.read().items()} for space in self._spaces]
        self._clear_caches()
        try:
            yield
        finally:
            self._clear_caches()
            for number, space, name in list(self._changed()):
                space.write(name, saved[number])

    def _clear_caches(self) -> None:
        for code in self._seen.values():
            if isinstance(code, _Cached):
                code.cache_clear()

    def _changed(self) -> Iterator[tuple[int, _Namespace, str]]:
        for number, (space, before) in enumerate(zip(self._spaces, self._digests, strict=True)):
            now = self._digests_of(space)
            yield from ((number, space, k) for k in before | now if before.get(k, b"") != now.get(k, b""))

    def _digests_of(self, space: _Namespace, found: Callable[[Any], object] = id) -> dict[str, bytes | None]:
        return {name: digest_of(value, found=found) for name, value in space.read().items()}

    def _reach(self, code: Any) -> None:
        if id(code) in self._seen or not self._is_own(code):
            return
        self._seen[id(code)] = code
        if isinstance(code, ModuleType):
            self._spaces.append(_Namespace(vars(code), label=f"{code.__name__}.{{}}"))
        elif isinstance(code, type):
            self._spaces.append(_Namespace(code, label=f"{code.__name__}.{{}}"))
            for base in code.__bases__:
                self._reach(base)
        elif isinstance(code, FunctionType):
            cells = zip(code.__code__.co_freevars, code.__closure__ or (), strict=True)
            self._spaces += [
                _Namespace(code.__globals__, sorted(_names(code.__code__))),
                _Namespace(code, ("__defaults__", "__kwdefaults__", "__dict__"), f"{code.__name__}.{{}}"),
                *(_Namespace(cell, ("cell_contents",), name) for name, cell in cells),
            ]

    def _is_own(self, code: Any) -> bool:
        name = code.__name__ if isinstance(code, ModuleType) else code.__module__ or ""
        package = name.partition(".")[0]
        if package == "raycl":
            return name == self._module
        if package in (self._module.partition(".")[0], "__main__"):
            return True
        # On a worker, the user's modules have come with the pack, and are not imported.
        file = getattr(sys.modules.get(name), "__file__", None) or ""
        return name not in sys.modules or (file.startswith("/") and not file.startswith(_INSTALLED))


@contextmanager
def isolated(parts: Iterable[Component]) -> Iterator[None]:
    """Whatever these parts change outside their runs is put back at the end."""
    with ExitStack() as stack:
        for part in {id(part): part for part in parts}.values():
            stack.enter_context(PythonState(part).restored())
        yield


def digest_of(
    value: object, valueless: Collection[int] = (), found: Callable[[Any], object] = id
) -> bytes | None:
    """Equal for equal values, or None if it cannot be looked into.

    Of the tensors whose `id` is in `valueless`, only the form counts. `found` hears of each module, class
    and function on the way.
    """

    class Pickler(pickle.Pickler):
        def persistent_id(self, thing: Any) -> object:
            if isinstance(thing, ModuleType | type | FunctionType | _Cached):
                found(thing)
            if isinstance(thing, FunctionType):
                cells = [cell for cell in thing.__closure__ or () if valueless]
                return id(thing.__code__), [cell.cell_contents for cell in cells]
            if isinstance(thing, ModuleType | type):
                return thing.__name__
            if type(thing) in _WRAPPERS:
                held = thing.cache_info().currsize if isinstance(thing, _Cached) else 0
                return [getattr(thing, _WRAPPERS[type(thing)]), held]
            if isinstance(thing, Tensor):
                hooks = [
                    list((h or {}).values())
                    for h in (thing._backward_hooks, thing._post_accumulate_grad_hooks)
                ]
                values = None if id(thing) in valueless else _checksum(thing)
                return repr((thing.shape, thing.dtype, thing.requires_grad, values)), hooks
            is_raycls = type(thing).__module__.startswith("raycl.") and not isinstance(thing, torch.nn.Module)
            return id(thing) if is_raycls or id(thing) in _GLOBAL_GENERATORS else None

    try:
        Pickler(file := io.BytesIO()).dump(value)
    except Exception:  # each type refuses in its own way
        return None
    return hashlib.sha256(file.getbuffer()).digest()


def _checksum(tensor: Tensor) -> int:
    return zlib.crc32(tensor.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().data)


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {name for name in code.co_names if not name.startswith("__")}.union(*inner)


def _copied(value: object, memo: dict[int, Any]) -> object:
    try:
        return copy.deepcopy(value, memo)
    except Exception:  # a module, a lock or a file: it can only be put back as the same object
        return value
