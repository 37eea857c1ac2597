"""The samples of images that have more than 8 bits of each."""

import re
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_PLANAR = 284  # the TIFF tag that is 2 when each colour is stored apart


def is_deep(image: "ImageFile") -> bool:
    """Ask before it is loaded: Pillow then keeps only the top 8 bits of a colour."""
    layout = str(image.tile[0].args) if image.tile else ""
    return image.mode.startswith("I") or bool(re.search(r";16[BLN]|'RGB', 65535", layout))


def samples(reopen: Callable[[], AbstractContextManager["ImageFile"]]) -> tuple[np.ndarray, bool]:
    """(height, width, channels), upright, and whether their low 8 bits could be read."""
    from PIL import ImageOps

    with reopen() as image:
        if image.mode.startswith("I"):
            return np.asarray(ImageOps.exif_transpose(image))[..., None], True
        tiles = [tile._replace(args=_swapped(tile.args)) for tile in image.tile]
        exact = tiles != image.tile and getattr(image, "tag_v2", {}).get(_PLANAR) != 2
        top = np.asarray(ImageOps.exif_transpose(image), np.uint16) << 8
    if not exact:
        return top, False
    with reopen() as image:
        image.tile = tiles  # told the other byte order, Pillow keeps the other byte
        return top | np.asarray(ImageOps.exif_transpose(image)), True


def _swapped(layout: Any) -> Any:
    if isinstance(layout, tuple):
        return (_swapped(layout[0]), *layout[1:])
    return layout[:-1] + _OTHER_ORDER[layout[-1]] if _COLOUR.fullmatch(layout) else layout
