"""Ray's private names stand in one file, and each command needs only its own."""

import re
import subprocess
import sys

from helpers import ROOT

PRIVATE = re.compile(r"\bray(\.\w+)*\._[a-z]|from ray\S* import .*\b_[a-z]|\b_do_request|\b_temp_dir")

WITHOUT = """
import pytest
import ray
from ray._private.node import Node

import raycl

del Node.start_api_server, ray._private.utils.get_entrypoint_name
del ray._private.ray_constants.NUM_REDIS_GET_RETRIES
ray.init = None  # without its guards, it must not be reached

from raycl.jobs.client import Cluster, Unreachable

with pytest.raises(Unreachable):
    Cluster("http://127.0.0.1:9")
with pytest.raises(raycl.InputError, match="has no ray._private.node.Node.start_api_server.*--address none"):
    raycl.run("quickstart", device="cpu")
"""


def test_only_one_file_has_rays_private_names():
    naming = [file.name for file in (ROOT / "raycl").rglob("*.py") if PRIVATE.search(file.read_text())]
    assert naming == ["ray_internals.py"]


def test_without_the_names_that_run_needs_submit_still_asks_and_ray_does_not_start(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "any")
    done = subprocess.run([sys.executable, "-c", WITHOUT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
