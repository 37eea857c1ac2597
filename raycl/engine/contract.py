"""Errors for a plug-in that breaks its contract, in words that say what to change."""

from collections.abc import Sequence
from pathlib import Path

from raycl.component import Component


class ShortcutError(Exception):
    """A shortcut cannot be trusted with some parts. The message says why, as in "it changes a global"."""

    def __init__(self, parts: Sequence[Component], reason: str, may_batch: bool = False) -> None:
        super().__init__(reason)
        self.parts, self.may_batch = parts, may_batch


def named(part: Component) -> str:
    return f"{Path(part.origin()).name}: {part.name}"


def shape_error(part: Component, hook: str, wanted: tuple[int, ...], found: object) -> ValueError:
    shape = getattr(found, "shape", None)
    given = type(found).__name__ if shape is None else f"shape {tuple(shape)}"
    expected = f"a tensor of shape {wanted}" if wanted else "a tensor of one number, such as a mean"
    return ValueError(f"{named(part)}: {hook} must give {expected}, but gave {given}")


def first_line(error: BaseException) -> str:
    message = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {message[:200]}".rstrip(".: ")
