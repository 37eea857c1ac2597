"""A long run's state after its latest task, in a file on this node named by the run's id."""

import contextlib
import logging
import time
import zipfile
from pathlib import Path

import torch

from raycl.engine.feed import Resident
from raycl.engine.run import Run
from raycl.files import atomic, home
from raycl.spec import RunSpec

FORMAT = 1  # raise it when what a run saves, or the layout of its weights, changes
# A checkpoint is worth writing once it saves this much work, and 50 times what it takes to write.
MIN_SECONDS = 20.0
BYTES_A_SECOND = 200e6


class Checkpoints:
    def __init__(self) -> None:
        self._saved = time.monotonic()

    def started(self, spec: RunSpec, data: Resident) -> Run:
        """A run from its checkpoint, or from the start if that is absent, damaged or of no use."""
        run = Run(spec, data)
        if not _file(run).exists():
            return run
        try:
            with zipfile.ZipFile(_file(run)) as file:
                if file.testzip():  # torch writes checksums, but does not read them
                    return run
            run.resume(torch.load(_file(run), map_location="cpu", weights_only=True))
        except Exception as error:
            logging.getLogger("raycl").warning("Run %s starts over: cannot resume: %r", spec.id, error)
            return Run(spec, data)
        return run

    def offer(self, runs: list[Run]) -> None:
        """Save unfinished runs, if that is worth its cost."""
        size = sum(t.nbytes for run in runs for t in (*run.net.tensors().values(), *run.state.values()))
        if time.monotonic() - self._saved < max(MIN_SECONDS, 50 * size / BYTES_A_SECOND):
            return
        try:
            for run in runs:
                with atomic(_file(run)) as file:
                    torch.save(run.checkpoint(), file)
        except (OSError, RuntimeError) as error:
            logging.getLogger("raycl").warning("Going on without a checkpoint: %s", error)
        self._saved = time.monotonic()

    def discard(self, run: Run) -> None:
        with contextlib.suppress(OSError):
            _file(run).unlink()


def _file(run: Run) -> Path:
    return home() / "checkpoints" / f"{run.spec.id}-{FORMAT}.pt"
