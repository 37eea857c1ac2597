"""Transforms: random changes to the training images, new and replayed, made afresh for every step."""

from __future__ import annotations

from typing import ClassVar

from raycl.component import Component, Registry, setting
from raycl.lazy import F, torch


class Transform(Component):
    draws: ClassVar[int] = 1  # the random numbers that it needs for each image

    def apply(self, x: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
        """(n, channels, height, width) images, each changed by its own row of (n, draws) numbers in [0, 1).

        It gets many steps' images at once, before they are normalised, and like a step it may be batched.
        """
        raise NotImplementedError

    def mismatch_with(self, shape: tuple[int, ...]) -> str | None:
        """Why it cannot run on rows of a shape."""
        return None if len(shape) == 3 else f"needs images, and this data has rows of shape {shape}"


transform: Registry[Transform] = Registry("augment", Transform)


@transform("none")
class NoTransform(Transform):
    """The rows as they are."""

    does_nothing = True
    draws = 0

    def mismatch_with(self, shape: tuple[int, ...]) -> str | None:
        return None


@transform("flip")
class Flip(Transform):
    """Half of the images are mirrored, left to right."""

    def apply(self, x: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
        return torch.where(uniform[:, 0, None, None, None] < 0.5, x.flip(3), x)


@transform("crop-flip")
class CropFlip(Transform):
    """A random window of the image's own size, from the image padded with zeros; then half are mirrored."""

    draws = 3

    crop_padding: int = setting(default=4, help="pixels of zeros on each side", ge=1, le=256)

    def apply(self, x: torch.Tensor, uniform: torch.Tensor) -> torch.Tensor:
        (n, channels, height, width), margin = x.shape, self.crop_padding
        top, left = (uniform[:, 1:] * (2 * margin + 1)).long().T[:, :, None]
        across = torch.arange(width, device=x.device)
        rows = top + torch.arange(height, device=x.device)
        columns = left + torch.where(uniform[:, :1] < 0.5, across.flip(0), across)
        pixels = (rows[:, :, None] * (width + 2 * margin) + columns[:, None]).view(n, -1, 1)
        padded = F.pad(x.movedim(1, -1), (0, 0, *[margin] * 4)).flatten(1, 2)
        return padded.gather(1, pixels.expand(-1, -1, channels)).unflatten(1, (height, width)).movedim(-1, 1)

    def mismatch_with(self, shape: tuple[int, ...]) -> str | None:
        if len(shape) == 3 and self.crop_padding >= min(shape[:2]):
            return f"could crop all of these {shape[0]}x{shape[1]} images away. Lower crop_padding"
        return super().mismatch_with(shape)
