import textwrap

import pytest

from raycl import plugins
from raycl.searching.api import search

# Runs of a few milliseconds, whose accuracy still depends on the rate.
BASE = {"stream": "split", "dataset": "digits", "method": "er", "hidden": 16, "tasks": 2, "train_rows": 40}
SPACE = {"lr": {"loguniform": [0.003, 1]}, "replay_batch": {"int": [1, 20]}}


@pytest.fixture
def sweep():
    """A small sweep. Keywords replace its parts, and `base` adds to its own."""

    def build(space=SPACE, base=None, samples=12, seeds=1, block=None, **top):
        block = {"samples": samples, "fresh_seeds": 2, "space": space} | (block or {})
        return {"name": "s", "seeds": seeds, "base": BASE | (base or {}), "search": block} | top

    return build


@pytest.fixture
def here(monkeypatch):
    """Search in this process. The plot takes longer than the runs, so it is drawn only if asked for."""

    def run(sweep, plot=False, **options):
        with monkeypatch.context() as patch:
            if not plot:
                patch.setattr("raycl.searching.plot.draw_space", lambda halvings: b"Software\0raycl search")
            return search(sweep, **{"address": "none", "progress": False} | options)

    return run


@pytest.fixture
def plugin(tmp_path):
    """Write a plug-in, which is forgotten after the test."""
    path = tmp_path / "mine.py"

    def write(source):
        path.write_text(textwrap.dedent(source))
        return str(path)

    yield write
    plugins.unload(path)
