"""What a sweep's plug-ins take over from raycl: parts' names, and settings that have a neutral value."""

import dataclasses
import functools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from raycl.component import Component, Registry
from raycl.spec import Training


class Scope(NamedTuple):
    foreign: Collection[str]  # the modules of other sweeps' plug-ins, which replace no built-in in this one
    claimed: frozenset[str]  # settings that only the plug-ins which declare them get


NO_PLUG_INS = Scope((), frozenset())


@functools.cache
def yielding_keys() -> frozenset[str]:
    """The settings that raycl gives up to a plug-in that has one of the same name."""
    parts: list[type[Component]] = [Training, *Registry.built_ins()]
    fields = [field for part in parts for field in dataclasses.fields(part)]
    required = {field.name for field in fields if "neutral" not in field.metadata}
    return frozenset({"augment", *(field.name for field in fields)} - required)


def claimed_by(parts: Iterable[type[Component]]) -> frozenset[str]:
    return yielding_keys() & {key for part in parts for key in part.own_keys()}
