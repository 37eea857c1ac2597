"""A long run's state after its latest task, in a file on this node named by the run's id."""

import contextlib
import logging
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch

from raycl.engine.contract import named
from raycl.engine.feed import Resident
from raycl.engine.run import Run
from raycl.files import atomic, home
from raycl.methods import Method
from raycl.notices import Notice
from raycl.spec import RunSpec

FORMAT = 3  # raise it when what a run saves, or the layout of its weights, changes
# A checkpoint is worth writing once it saves this much work, and 50 times what it takes to write.
MIN_SECONDS = 20.0
BYTES_A_SECOND = 200e6


def started(spec: RunSpec, data: Resident, method: Method) -> Run:
    """A run from its checkpoint, or from the start if that is absent, damaged or of no use."""
    run = Run(spec, data, method)
    if not _file(spec).exists():
        return run
    try:
        with zipfile.ZipFile(_file(spec)) as file:
            if file.testzip():  # torch writes checksums, but does not read them
                return run
        run.resume(torch.load(_file(spec), map_location="cpu", weights_only=True))
    except Exception as error:
        logging.getLogger("raycl").warning("Run %s starts over: cannot resume: %r", spec.id, error)
        return Run(spec, data, method)
    return run


def discard(spec: RunSpec) -> None:
    with contextlib.suppress(OSError):
        _file(spec).unlink()


class Saver:
    def __init__(self, notify: Callable[[Notice], None]) -> None:
        self._notify, self._saved = notify, time.monotonic()

    def offer(self, runs: list[Run]) -> None:
        """Save unfinished runs, if that is worth its cost."""
        size = sum(t.nbytes for run in runs for t in (*run.net.tensors().values(), *run.state.values()))
        if time.monotonic() - self._saved < max(MIN_SECONDS, 50 * size / BYTES_A_SECOND):
            return
        try:
            for run in runs:
                if broken := run.rules.broken:
                    names = " with ".join(map(named, broken.parts))
                    self._notify(Notice(names, f"{names} gets no checkpoints, because {broken}."))
                    continue
                with atomic(_file(run.spec)) as file:
                    torch.save(run.checkpoint(), file)
        except (OSError, RuntimeError) as error:
            self._notify(Notice("checkpoints", f"Going on without a checkpoint: {error}"))
        self._saved = time.monotonic()


def _file(spec: RunSpec) -> Path:
    return home() / "checkpoints" / f"{spec.id}-{FORMAT}.pt"
