"""What several test files need."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from raycl.spec import RunSpec
from raycl.sweep import load

ROOT = Path(__file__).parents[1]


def cli(*arguments, env=None, timeout=600):
    """Run the command line as a user would, in a process of its own."""
    command = [sys.executable, "-m", "raycl", *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=timeout
    )


def specs(seeds=1, **settings):
    """The runs of one block of a sweep."""
    sweep = load({"seeds": seeds, "base": settings})
    return [RunSpec(entry.cell, seed) for entry in sweep.entries for seed in sweep.seeds]


def real_data(name):
    """A file of real images that is not in the repository. RAYCL_TEST_DATA names their folder."""
    folder = os.environ.get("RAYCL_TEST_DATA")
    if not folder or not (Path(folder) / name).exists():
        pytest.skip(f"{name} is not in the folder that RAYCL_TEST_DATA names")
    return Path(folder) / name
