"""Packs as bytes that any worker can open."""

from ray import cloudpickle

from raycl.sweep.packs import Pack


def wrapped(pack: Pack) -> bytes:
    """A user's own code travels with the pack, so workers need no copy of its files."""
    return bytes(cloudpickle.dumps(pack))
