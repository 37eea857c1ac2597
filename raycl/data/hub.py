"""Files of weights from Hugging Face, known by their SHA-256."""

import hashlib
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from raycl.errors import InputError

INSTEAD = "With a copy of its weights on disk, set weights: PATH"


class HubFile(NamedTuple):
    repository: str
    name: str
    sha256: str


RESNET50 = HubFile(
    "timm/resnet50.tv_in1k",
    "model.safetensors",
    "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
)


def fetched(file: HubFile) -> Path:
    """A file whose SHA-256 is right. The network is used only if the hub's cache has no such copy."""
    return _fetched(file.repository, [file.name], file.sha256)[1]


def pinned(repository: str, names: Sequence[str]) -> HubFile:
    """The first of some files that a repository has, as it is now."""
    return _fetched(repository, names, None)[0]


def sha256(file: Path) -> str:
    try:
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def _fetched(repository: str, names: Sequence[str], wanted: str | None) -> tuple[HubFile, Path]:
    from huggingface_hub import try_to_load_from_cache

    def if_sound(name: str, path: Path) -> tuple[HubFile, Path] | None:
        # The hub's cache calls a large file by the SHA-256 that the hub gave for it.
        blob, found = path.resolve().name, sha256(path)
        expected = wanted or (blob if re.fullmatch("[0-9a-f]{64}", blob) else found)
        return (HubFile(repository, name, found), path) if found == expected else None

    damaged = ""
    for name in names:
        if isinstance(cached := try_to_load_from_cache(repository, name), str):
            if sound := if_sound(name, Path(cached)):
                return sound
            damaged = f"{cached} is damaged, and "
    try:
        download = _downloaded(repository, names)
    except Exception as error:  # the hub's own errors and those of its HTTP clients have no other base
        cause = error.__cause__ or error
        why = f"{type(cause).__name__}: {cause}".splitlines()[0][:200]
        raise InputError(
            f"features: {damaged}{repository} could not be fetched from Hugging Face ({why}). {INSTEAD}"
        ) from None
    if sound := if_sound(*download):
        return sound
    raise InputError(f"features: the download of {repository} has the wrong SHA-256. {INSTEAD}")


def _downloaded(repository: str, names: Sequence[str]) -> tuple[str, Path]:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    retries = logging.getLogger("huggingface_hub")
    level = retries.level
    retries.setLevel(logging.ERROR)
    try:
        # Forced, it replaces a damaged copy, and gives up on a silent server after one timeout, not minutes.
        return names[0], Path(hf_hub_download(repository, names[0], force_download=True))
    except RemoteEntryNotFoundError:
        if len(names) == 1:
            raise
        return _downloaded(repository, names[1:])
    finally:
        retries.setLevel(level)
