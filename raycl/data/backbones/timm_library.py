"""All that raycl asks of timm itself."""

import difflib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import timm
from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from raycl.data import hub
from raycl.data.backbones import frozen
from raycl.data.weights import state_dict
from raycl.errors import InputError

# The files that hold the same weights as these with no pickle, and that timm too tries first.
_SAFER = {
    "pytorch_model.bin": "model.safetensors",
    "open_clip_pytorch_model.bin": "open_clip_model.safetensors",
}
_CHECKPOINT_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model")  # in timm's order of preference


def card(name: str, size: int | None) -> dict[str, Any]:
    """A model's full name, and its size, preprocessing and width. It needs no weights."""
    config = _config(name)
    name = f"{config.architecture}.{config.tag}" if config.tag else config.architecture
    channels, own, _ = config.input_size
    if channels != 3:
        raise InputError(f"features: timm/{name} takes {channels} channels, and raycl gives it RGB images")
    preprocessing = timm.data.resolve_data_config({"img_size": size}, config.to_dict())
    with frozen.blamed(f"resize: timm/{name} cannot take {size or own} pixels; its own size is {own}"):
        network = _created(name, size)
        patches = getattr(getattr(network, "patch_embed", None), "proj", None)
        tiled = isinstance(patches, nn.Conv2d) and patches.stride == patches.kernel_size
        if size and tiled and config.fixed_input_size and size % (patch := patches.stride[0]):  # type: ignore[union-attr]
            raise InputError(  # timm would drop the pixels that are left over
                f"resize: timm/{name} cuts images into patches of {patch} pixels, so it cannot take {size}. "
                f"Give a multiple of {patch}, such as {max(size // patch, -(-32 // patch)) * patch}"
            )
    width = frozen.width(f"timm/{name}", network, transform(preprocessing), size or own)
    return {"model": name, "size": size or own, "width": width, "preprocessing": preprocessing}


def pin(name: str) -> hub.HubFile:
    """The file that timm itself would load."""
    config = _config(name)
    file = config.hf_hub_filename or "pytorch_model.bin"
    if not config.hf_hub_id or file.endswith((".npz", ".json")):
        raise InputError(f"features: Hugging Face has no state dict for timm/{name}. {hub.INSTEAD}")
    return hub.pinned(config.hf_hub_id, [_SAFER[file], file] if file in _SAFER else [file])


def transform(preprocessing: dict[str, Any]) -> frozen.Preprocess:
    given: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value for key, value in preprocessing.items()
    }
    return timm.data.create_transform(**given)


def loaded(name: str, size: int | None, weights: bytes) -> nn.Module:
    """timm adapts the weights, as to another size. It would also leave random any that the file lacks."""
    state = state_dict(weights)
    state = next((state[key] for key in _CHECKPOINT_KEYS if isinstance(state.get(key), dict)), state)
    unfit = f"weights: they do not fit timm/{name}" + f" at {size} pixels" * bool(size)
    with frozen.blamed(unfit), _mismatches() as (missing, unexpected):
        network = _created(name, size, timm.models.clean_state_dict(state))
    if missing:
        raise InputError(f"{unfit}: {min(missing)} is missing")
    classifiers = _config(name).classifier or ()
    heads = {_top(key) for key in ([classifiers] if isinstance(classifiers, str) else classifiers)}
    trunk = set(map(_top, network.state_dict())) - heads
    if extra := [key for key in unexpected if _top(key) in trunk]:
        raise InputError(f"{unfit}, which has no {min(extra)}")
    return network


def _config(name: str) -> Any:
    architecture = name.partition(".")[0]
    tagged = timm.list_pretrained()
    if timm.is_model(architecture):
        try:
            config = timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
            config.architecture = architecture
            return config
        except RuntimeError:  # the tag is unknown
            tagged = [other for other in tagged if other.startswith(f"{architecture}.")] or tagged
    choices = tagged if "." in name else timm.list_models()
    near = [other for other in choices if name and name in other][:3]
    near = near or difflib.get_close_matches(name, choices, cutoff=0.5)
    hint = f"Did you mean {' or '.join(f'timm/{other}' for other in near)}? " * bool(near)
    raise InputError(f"features: timm has no model {name!r}. {hint}timm.list_pretrained() gives all names")


def _created(name: str, size: int | None, state: dict[str, Any] | None = None) -> nn.Module:
    options: dict[str, Any] = {"img_size": size} if size and _config(name).fixed_input_size else {}
    if state:
        options |= {"pretrained": True, "pretrained_cfg_overlay": {"state_dict": state}}
    log = logging.getLogger("timm")
    level = log.level
    log.setLevel(logging.ERROR)  # it warns of the classifier's weights, which are meant to be left out
    try:
        with frozen.seeded():
            return timm.create_model(name, num_classes=0, **options).float().eval()
    finally:
        log.setLevel(level)


@contextmanager
def _mismatches() -> Iterator[tuple[set[str], set[str]]]:
    """The missing and the unexpected keys of any state dict that is loaded into a network made meanwhile."""
    missing: set[str] = set()
    unexpected: set[str] = set()

    def note(_: nn.Module, keys: Any) -> None:
        missing.update(keys.missing_keys)
        unexpected.update(keys.unexpected_keys)

    def watch(parent: nn.Module, *_: object) -> None:
        parent.register_load_state_dict_post_hook(note)

    with register_module_module_registration_hook(watch):
        yield missing, unexpected


def _top(key: str) -> str:
    return key.partition(".")[0]
