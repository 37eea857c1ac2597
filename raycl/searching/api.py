"""`raycl search` from Python. The options are those of the command line."""

import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from raycl.errors import InputError
from raycl.files import DEFAULT_STORE, atomic, stem
from raycl.report import text
from raycl.report.results import of_plan
from raycl.searching import summary, winner_sweep
from raycl.searching.definition import Search, checked_samples, load_searches
from raycl.searching.outcome import Outcome
from raycl.searching.runner import Searcher
from raycl.store import Store
from raycl.sweep import Selection
from raycl.sweep.document import SweepLike


@dataclass(frozen=True, repr=False)
class SearchResult:
    outcomes: list[Outcome]  # one for each cell of the sweep
    runs: pa.Table  # as `raycl.results` gives them; `score_on` tells the search's runs from the test's
    failures: list[str]
    sweep_file: Path | None  # runs the winners
    plot: Path
    summary: str

    def __repr__(self) -> str:
        written = [f"The winner's sweep: {self.sweep_file}"] if self.sweep_file else []
        return "\n".join([self.summary, "", *written, f"The plot of the space: {self.plot}"])


def search(
    sweep: SweepLike,
    *,
    store: str | os.PathLike[str] = DEFAULT_STORE,
    address: str | None = None,
    samples: int | None = None,
    where: Mapping[str, Any] | None = None,
    set: Mapping[str, Any] | None = None,
    device: str = "auto",
    out: str | os.PathLike[str] = ".",
    progress: bool = True,
) -> SearchResult:
    """Search the space of a sweep's `search:` block, then compare the winner with the sweep's own settings.

    It goes on from what the store holds, and starts no Ray if nothing is left to run. The winner's sweep file
    and a plot are written in the folder `out`. Bad input raises `InputError` before anything starts.
    """
    searches = load_searches(sweep, Selection(None, where or {}, set or {}))
    return completed(searches, store, address, samples, device, out, progress)


def completed(
    searches: list[Search],
    store: str | os.PathLike[str],
    address: str | None,
    samples: int | None,
    device: str,
    out: str | os.PathLike[str],
    progress: bool,
) -> SearchResult:
    """`search`, for searches that are already loaded."""
    samples = checked_samples(samples)
    folder = _writable(Path(out).expanduser().resolve())
    with Searcher(Store(store), address, device, progress) as searcher:
        halvings, plan = searcher.search(searches, samples)

    from raycl.searching import plot  # matplotlib is slow to import

    name = stem(searches[0].sweep.name)
    sweep_file = None
    if any(halving.winner for halving in halvings):
        content = winner_sweep.as_yaml(halvings, folder).encode()
        sweep_file = _write(folder / f"{name}-best.yaml", content, winner_sweep.is_unedited)
    return SearchResult(
        outcomes=list(map(Outcome.of, halvings)),
        runs=of_plan(plan, searcher.store.table()),
        failures=[line.replace("`raycl run`", "`raycl search`") for line in text.failures(plan)],
        sweep_file=sweep_file,
        plot=_write(folder / f"{name}-space.png", plot.draw_space(halvings), plot.is_plot),
        summary=summary.as_text(halvings),
    )


def _writable(folder: Path) -> Path:
    """Found out before the search, and with nothing created."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"--out: {nearest} is a file, not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"--out: cannot write to {nearest}. Name another folder")
    return folder


def _write(wanted: Path, content: bytes, is_ours: Callable[[bytes], bool]) -> Path:
    """A user's own file is never replaced: the name takes a number instead."""
    paths = itertools.chain([wanted], (wanted.with_stem(f"{wanted.stem}-{n}") for n in itertools.count(2)))
    try:
        path = next(p for p in paths if not os.path.lexists(p) or (p.is_file() and is_ours(p.read_bytes())))
        with atomic(path) as file:
            file.write(content)
    except OSError as error:
        raise InputError(f"--out: cannot write {wanted}: {error.strerror}. The search is stored") from None
    return path
