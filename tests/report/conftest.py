import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest

from raycl import metrics
from raycl.hashing import digest
from raycl.record import record
from raycl.spec import RunSpec
from raycl.store import Store
from raycl.store.schema import SCHEMA
from raycl.streams.base import task_sizes
from raycl.sweep import Selection, load


def made_up(spec, status="done", level=None):
    """A row with a random matrix that its settings and seed decide, or with `level` in every place."""
    if status == "failed":
        return record(
            spec, status, error="Traceback (most recent call last):\nValueError: <b> is 50% wrong\n"
        )
    rng = np.random.default_rng(int(digest([spec.cell.settings, spec.seed]), 16))
    settings = spec.cell.settings
    matrix = [[level or rng.uniform(0.3, 0.9) for _ in range(k + 1)] for k in range(settings["tasks"])]
    if status == "diverged":
        return record(spec, status, accuracy_matrix=matrix[:1])
    matrix = matrix[-1:] if spec.cell.method.joint else matrix
    return record(
        spec,
        status,
        accuracy=metrics.accuracy(matrix),
        # As if each class had as many test rows as any other.
        pooled_accuracy=metrics.pooled_accuracy(matrix, task_sizes(spec.cell.stream, spec.cell.source)),
        forgetting=metrics.forgetting(matrix),
        accuracy_matrix=matrix,
        steps=settings["tasks"] * settings.get("epochs", 1),
        seconds=1.5,
        memory_bytes=72 * settings.get("buffer_size", 0),
        state_bytes=100,
        model_bytes=5000,
    )


@pytest.fixture(scope="session")
def row_of():
    return made_up


@pytest.fixture(scope="session")
def rows_of():
    """Made-up rows for a sweep. `status(settings, seed)` decides each one's; None leaves it out."""

    def rows_of(sweep, status=lambda settings, seed: "done", level=None, **selection):
        loaded = load(sweep, Selection(**selection))
        cells = {entry.cell.id: entry.cell for entry in loaded.entries}.values()
        states = [
            (RunSpec(cell, seed), status(cell.settings, seed)) for cell in cells for seed in loaded.seeds
        ]
        return [made_up(spec, state, level) for spec, state in states if state]

    return rows_of


@pytest.fixture(scope="session")
def table_of():
    return lambda rows: pa.Table.from_pylist(rows, SCHEMA)


@pytest.fixture(scope="session")
def store_of(tmp_path_factory):
    def store_of(rows):
        folder = tmp_path_factory.mktemp("store")
        store = Store(folder)
        store.prepare()
        store.add(rows)
        return folder

    return store_of


@pytest.fixture
def typeset():
    """The text of a LaTeX file, once pdflatex has set it with nothing cut off or overhanging."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("pdflatex or pdftotext is not installed")

    def typeset(file):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", file.name]
        done = subprocess.run(command, cwd=file.parent, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
        assert "Overfull" not in done.stdout and "Float too large" not in done.stdout
        return subprocess.check_output(["pdftotext", "-layout", file.with_suffix(".pdf"), "-"], text=True)

    return typeset
