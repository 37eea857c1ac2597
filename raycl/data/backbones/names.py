"""From the setting `features` to a backbone."""

from collections.abc import Collection

from raycl.data.backbones import resnet50  # noqa: F401 (it registers itself)
from raycl.data.backbones.base import Backbone, backbone
from raycl.data.backbones.timm_models import PREFIX, Timm
from raycl.errors import InputError, suggest


def find(name: str, foreign: Collection[str] = ()) -> tuple[str, Backbone]:
    """The name as its backbone spells it, and the backbone. `foreign` modules hide no built-in."""
    if name in backbone:
        found = backbone.find(name, foreign)
        try:
            return found.name, found()
        except TypeError as error:
            raise InputError(f"features: give every field of {found.name} a value: {error}") from None
    if name.lower().startswith(PREFIX):
        return name.lower(), Timm(model=name.lower().removeprefix(PREFIX))
    hint = suggest(name, backbone)
    raise InputError(
        f"features: unknown backbone {name!r}. {hint} For a model of timm's, write {PREFIX}{name}"
    )
