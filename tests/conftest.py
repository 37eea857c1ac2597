from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from hypothesis import settings

from raycl import plugins
from raycl.data import catalog, official
from raycl.revisions import built_in
from raycl.sweep.settings import REGISTRIES

HEADER = "import numpy as np, torch, torch.nn.functional as F\nimport raycl\n"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """A RAYCL_HOME of the tests' own, with `digits`, and `tiny`: 4 classes of them as 12×12 colour images."""
    folder = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAYCL_HOME", str(folder))
        patch.delenv("RAY_ADDRESS", raising=False)
        digits = catalog.load(official.OFFICIAL["digits"])
        arrays = {}
        for split, count in (("train", 23), ("test", 20)):
            x, y = getattr(digits, f"x_{split}"), getattr(digits, f"y_{split}")
            rows = np.concatenate([np.flatnonzero(y == label)[:count] for label in range(4)])
            grey = np.pad(x[rows], ((0, 0), (2, 2), (2, 2), (0, 0)))
            arrays |= {
                f"x_{split}": np.concatenate([grey, grey // 2, grey[:, ::-1]], 3),
                f"y_{split}": y[rows],
            }
        np.savez(folder / "tiny.npz", **arrays)
        catalog.import_data("tiny", folder / "tiny.npz")
        yield folder


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def listed_code():
    """For a test of pinned ids or committed results, which an unlisted edit changes. Gives the modules."""
    parts = [part for registry in REGISTRIES.values() for part in registry.values() if part.is_built_in()]
    modules = frozenset(name for part in parts for name in part.built_in_modules())
    if edited := sorted(built_in.edits(modules)):
        pytest.fail(f"edits to {', '.join(edited)} are not listed. Run `python scripts/list_code.py`", False)
    return modules


@pytest.fixture
def plugin():
    """Writes a plug-in. Its parts are forgotten after the test."""

    def write(text, name="mine.py", header=HEADER):
        Path(name).write_text(header + dedent(text))
        return Path(name).resolve()

    yield write
    for path in list(plugins._loaded):
        plugins.unload(path)
