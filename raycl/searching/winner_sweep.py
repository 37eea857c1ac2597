"""A sweep file for the winners of some searches."""

import os
from collections.abc import Sequence
from pathlib import Path

import yaml

from raycl.component import Scalar
from raycl.data import catalog
from raycl.data.official import OFFICIAL, spelled
from raycl.hashing import digest
from raycl.searching.halving import Halving
from raycl.sweep.document import Value

_SEAL = "# Written by raycl search, which replaces this file unless it has been edited: "


def as_yaml(halvings: Sequence[Halving], folder: Path) -> str:
    """A sweep to be kept in `folder`. Its runs are the winners' on the test set, so the store has them."""
    search = halvings[0].search
    sweep: dict[str, object] = {"name": f"{search.sweep.name}-best", "seeds": list(search.fresh_seeds)}
    if search.sweep.plugins:
        sweep["plugins"] = [_from(folder, plugin) for plugin in search.sweep.plugins]
    sweep["runs"] = [_block(halving, folder) for halving in halvings if halving.winner]
    body = yaml.safe_dump(sweep, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)
    return f"{_SEAL}{digest(body)}\n{body}"


def is_unedited(content: bytes) -> bool:
    seal, _, body = content.decode(errors="replace").partition("\n")
    return seal == _SEAL + digest(body)


def _block(halving: Halving, folder: Path) -> dict[str, Scalar]:
    assert halving.winner
    cell, given = halving.best, halving.search.layer(halving.winner.candidate.point)
    block = {key: cell.settings[key] for key in ("stream", "method", *given) if key in cell.settings}
    if "features" in given:  # null, which turns a stream's features off, is not among a cell's settings
        block["features"] = cell.stream.features
    if "dataset" in given:
        block["dataset"] = _dataset(cell.stream.dataset, given["dataset"], folder)
    if cell.source.features and cell.source.features.file:
        block["weights"] = _from(folder, Path(cell.source.features.file))
    return block


def _dataset(dataset: str, given: Value, folder: Path) -> str:
    """Names stay as they are, and paths are made to hold from `folder`."""

    def path(text: str) -> Path:
        return (given.folder / Path(text).expanduser()).resolve()

    def is_name(text: str) -> bool:
        return spelled(text) in {*OFFICIAL, *catalog.imported()}

    parts = [dataset] if path(dataset).exists() else [part.strip() for part in dataset.split("+")]
    return "+".join(part if is_name(part) else _from(folder, path(part)) for part in parts)


def _from(folder: Path, path: Path) -> str:
    """A path within the folder moves with it. The dot keeps it from being read as a data set's name."""
    return f".{os.sep}{path.relative_to(folder)}" if path.is_relative_to(folder) else str(path)
