"""Watching plug-ins for what makes a shortcut wrong.

A shared first task, a batch and a checkpoint all take a run to be its tensors: `state`, and the network's
parameters and buffers. Tests prove that of the built-ins. A plug-in is watched as it runs, on its real data.
"""

import dataclasses
from functools import cached_property

from torch import Tensor

from raycl.component import Component
from raycl.engine.contract import ShortcutError
from raycl.engine.python_state import PythonState, digest_of
from raycl.methods import Method, State
from raycl.models import Net
from raycl.spec import Cell


def unproven(cell: Cell) -> list[Component]:
    """The parts of a cell that raycl's own tests have not seen: plug-ins, and built-ins edited in a clone."""
    return [part for part in cell.parts.values() if not part.is_built_in() or part.is_edited()]


def suspects(cell: Cell) -> list[Component]:
    """The parts to blame for what goes wrong in a step."""
    in_step = (cell.method, cell.network, cell.optimizer, cell.augment)
    return [part for part in unproven(cell) if part in in_step] or [cell.method]


class Rules:
    """One run's watch. `broken` is the first breach seen, and stays."""

    def __init__(self, cell: Cell, method: Method) -> None:
        self._cell, self.watching = cell, bool(unproven(cell))
        self.broken: ShortcutError | None = None
        self._python = [(p, PythonState(method if p is cell.method else p)) for p in unproven(cell)]

    def watch(self, net: Net) -> None:
        """Start from this network, which is as its parts built it."""
        if self.watching:
            self._attributes, self.structure = set(vars(net)), _structure(net)

    def check(self, net: Net, state: State) -> None:
        if self.watching and not self.broken:
            self.broken = self._breach(net, state)

    def enforce(self) -> None:
        if self.broken:
            raise ShortcutError(self.broken.parts, str(self.broken))

    @cached_property
    def _own_attributes(self) -> set[str]:
        method = self._cell.method
        return vars(method).keys() - {field.name for field in dataclasses.fields(method)}

    def _breach(self, net: Net, state: State) -> ShortcutError | None:
        for part, python in self._python:
            if reason := python.change():
                return ShortcutError([part], reason)
        if names := self._own_attributes:
            reason = f"it keeps `self.{min(names)}` beside its settings"
        elif names := vars(net).keys() - self._attributes:
            reason = f"it keeps `net.{min(names)}` outside `state`"
        elif self.structure is None or _structure(net) != self.structure:
            reason = "it changes more of the network than the values of its parameters and buffers"
        elif key := _entangled(state, net):
            reason = f"`state[{key!r}]` requires a gradient or shares memory with another tensor: clone it"
        else:
            return None
        return ShortcutError(suspects(self._cell), reason)


def _structure(net: Net) -> bytes | None:
    """All of a net but its tensors' values and its mode: layers, attributes, hooks and what is frozen."""
    with net.mode(training=False):
        held = {id(tensor) for tensor in (*net.layout.trained, *net.layout.buffers, *net.layout.frozen)}
        return digest_of((net.module, net.own, net.classes, repr(net.optimizer)), valueless=held)


def _entangled(state: State, net: Net) -> str | None:
    """The key of a tensor that a copy would not stand in for."""

    def address(tensor: Tensor) -> int:
        return tensor.untyped_storage().data_ptr() if tensor.numel() and not tensor.is_sparse else id(tensor)

    taken = {address(tensor) for tensor in net.tensors().values()}
    for key, tensor in state.items():
        if tensor.requires_grad or address(tensor) in taken:
            return key
        taken.add(address(tensor))
    return None
