"""Packs and backbones as bytes that any worker can open."""

import io
import pickle
import sys
from types import ModuleType
from typing import Any

from ray import cloudpickle

from raycl.component import Component
from raycl.data.backbones import Features
from raycl.errors import InputError
from raycl.revisions import built_in
from raycl.sweep.packs import Pack


def wrapped(pack: Pack) -> bytes:
    return _with_code(pack, {type(part) for spec in pack for part in spec.cell.parts.values()})


def wrapped_backbone(features: Features) -> bytes:
    assert features.backbone
    return _with_code(features.backbone, {type(features.backbone)})


def _with_code(contents: object, parts: set[type[Component]]) -> bytes:
    """A user's own code travels with what uses it, so workers need no copy of its files."""
    plugins = [part for part in parts if not part.is_built_in()]
    prints = [plugin.fingerprint() for plugin in plugins]
    names = {name for found in prints for name in found.modules} & sys.modules.keys()
    late = {name: sys.modules[name] for found in prints for name in found.imported_late & names}
    used = frozenset[str]().union(
        *(p.built_in_modules() for p in parts), *(p.built_in_modules for p in prints)
    )
    modules = [sys.modules[name] for name in names - cloudpickle.list_registry_pickle_by_value()]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(file := io.BytesIO(), names).dump(_Parcel(contents, late, used, built_in.edits(used)))
        return file.getvalue()
    except (TypeError, pickle.PicklingError) as error:
        listed = ", ".join(sorted(plugin.name for plugin in plugins))
        raise InputError(
            f"{listed} cannot be sent to a worker, because of a global that it uses: {error}"
        ) from None
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _Parcel:
    """Unpickles as the first of its contents."""

    def __init__(self, *contents: object) -> None:
        self._contents = contents

    def __reduce__(self) -> tuple[Any, ...]:
        return _unwrapped, self._contents


def _unwrapped(
    contents: object, modules: dict[str, ModuleType], used: frozenset[str], edits: dict[str, str]
) -> object:
    # A worker imports raycl when it starts, which may be hours after the runs got their ids.
    if changed := sorted({name for name, _ in edits.items() ^ built_in.edits(used).items()}):
        raise InputError(
            f"{changed[0]} has been edited since the sweep's process imported raycl. Start it again"
        )
    sys.modules.update(modules)  # where an import inside a function will find them
    return contents


class _Pickler(cloudpickle.CloudPickler):
    """Makes a module before it fills it. cloudpickle's way never ends for modules that import each other."""

    def __init__(self, file: io.BytesIO, modules: set[str]) -> None:
        super().__init__(file)
        self._modules, self._unused = modules, sys.modules.keys() - modules

    def reducer_override(self, value: Any) -> Any:
        if not (isinstance(value, ModuleType) and value.__name__ in self._modules):
            return super().reducer_override(value)
        left_out = {"__builtins__", "__loader__", "__spec__", "__source__"}
        # A package also holds any module of its own that something else has imported.
        left_out |= {name for name in vars(value) if f"{value.__name__}.{name}" in self._unused}
        members = {name: member for name, member in vars(value).items() if name not in left_out}
        if "__path__" in members:
            members["__path__"] = []
        return ModuleType, (value.__name__,), members
