"""Errors for a plug-in that breaks its contract, in words that say what to change."""

from pathlib import Path

from raycl.component import Component


def named(part: Component) -> str:
    return f"{Path(part.origin()).name}: {part.name}"


def shape_error(part: Component, hook: str, wanted: tuple[int, ...], found: object) -> ValueError:
    shape = getattr(found, "shape", None)
    given = type(found).__name__ if shape is None else f"shape {tuple(shape)}"
    expected = f"a tensor of shape {wanted}" if wanted else "a tensor of one number, such as a mean"
    return ValueError(f"{named(part)}: {hook} must give {expected}, but gave {given}")


class LossShapeError(ValueError):
    """Raised, with the loss, by a net, which does not know whose loss it is."""
