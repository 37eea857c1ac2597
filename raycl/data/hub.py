"""ResNet50's original ImageNet weights, from Hugging Face."""

import hashlib
import logging
from pathlib import Path

from raycl.errors import InputError

REPOSITORY, FILE = "timm/resnet50.tv_in1k", "model.safetensors"
SHA256 = "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888"
_INSTEAD = "With a copy of ResNet50's weights on disk, set weights: PATH"


def resnet50_weights() -> Path:
    """A file whose SHA-256 is right. The network is used only if the hub's cache has no such copy."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, FILE)
    if isinstance(cached, str) and sha256(Path(cached)) == SHA256:
        return Path(cached)
    retries = logging.getLogger("huggingface_hub")
    level = retries.level
    retries.setLevel(logging.ERROR)
    try:
        # Forced, it replaces a damaged copy, and gives up on a silent server after one timeout, not minutes.
        file = Path(hf_hub_download(REPOSITORY, FILE, force_download=True))
    except Exception as error:  # the hub's own errors and those of its HTTP clients have no other base
        cause = error.__cause__ or error
        why = f"{type(cause).__name__}: {cause}".splitlines()[0][:200]
        damaged = f"{cached} is damaged, and " if isinstance(cached, str) else ""
        raise InputError(
            f"features: {damaged}{REPOSITORY} could not be fetched from Hugging Face ({why}). {_INSTEAD}"
        ) from None
    finally:
        retries.setLevel(level)
    if sha256(file) != SHA256:
        raise InputError(f"features: the download of {REPOSITORY} has the wrong SHA-256. {_INSTEAD}")
    return file


def sha256(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
