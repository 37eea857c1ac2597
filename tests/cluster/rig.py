"""A real Ray cluster on loopback, and a sweep that stops half way for a fault to be put in."""

import contextlib
import functools
import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from store.bucket_server import free_ports

from raycl.store import Store

PATIENCE = 400  # seconds; a loaded machine starts Ray slowly
# Left to itself, `ray start` routes towards a public address, reports usage and asks which cloud it is on.
GUARDS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# `ray start` refuses to add a node while Ray is kept to loopback.
NODE = """
import signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

address, cpus, gpus = sys.argv[1:]
settings = RayParams(
    gcs_address=address, num_cpus=int(cpus), num_gpus=int(gpus), object_store_memory=200 * 2**20,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=0, include_log_monitor=False,
)
node = Node(settings, head=False, shutdown_at_exit=False, spawn_reaper=False)
print("This node is up, and will now block.")
signal.pause()
"""


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def kill_tree(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        top = psutil.Process(pid)
        for process in [top, *top.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def outcomes(store):
    """Each run's results, read as plain Parquet, in which it must have exactly one row."""
    table = store.table() if isinstance(store, Store) else pq.read_table(Path(store) / "runs")
    rows = table.select(["run_id", "status", "settings", "accuracy", "forgetting", "accuracy_matrix"])
    found = {row["run_id"]: row for row in rows.to_pylist()}
    assert len(found) == len(table)
    return found


class Cluster:
    """A head that runs no trials, with token authentication. Each node has a home and a cache of its own."""

    def __init__(self, autoscaling=None, environment=None):
        self.folder = Path(tempfile.mkdtemp(prefix="rc"))  # short, since it holds sockets
        self.token = secrets.token_hex(32)
        self.nodes = []
        port, dashboard = free_ports(2)
        self.address, self.url = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self.client = GUARDS | {"RAY_AUTH_TOKEN": self.token}
        self.head_environment = self._machine("head") | (environment or {})
        options = [
            *("--head", "--block", "--num-cpus=0", "--num-gpus=0", f"--object-store-memory={300 * 2**20}"),
            *(f"--port={port}", f"--dashboard-port={dashboard}", f"--temp-dir={self.folder}/ray"),
            *("--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"),
            f"--ray-client-server-port={free_ports(1)[0]}",
        ]
        if autoscaling:
            autoscaling["provider"]["gcs_address"] = self.address
            (self.folder / "scaling.json").write_text(json.dumps(autoscaling))
            options.append(f"--autoscaling-config={self.folder}/scaling.json")
        self._start("head", ["-m", "ray.scripts.scripts", "start", *options], self.head_environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for node in reversed(self.nodes):
            self.remove_node(node)
        shutil.rmtree(self.folder, ignore_errors=True)

    def add_node(self, cpus=1, gpus=0):
        name = f"node-{secrets.token_hex(2)}"
        return self._start(name, ["-c", NODE, self.address, str(cpus), str(gpus)], self._machine(name))

    def remove_node(self, node):
        kill_tree(node.pid)
        node.wait()
        self.nodes.remove(node)

    def processes(self, node=None):
        nodes = [node] if node else self.nodes
        return [child for node in nodes for child in psutil.Process(node.pid).children(recursive=True)]

    def _machine(self, name):
        (home := self.folder / name).mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")  # so no cloud is asked
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        places = {"HOME": str(home), "RAYCL_HOME": str(home / "cache"), "PATH": path}
        return self.client | places | {"RAY_worker_niceness": "0"}  # or workers starve on a busy machine

    def _start(self, name, arguments, environment):
        log = self.folder / f"{name}.log"
        with log.open("w") as file:
            node = subprocess.Popen(
                [sys.executable, "-u", *arguments],
                env=os.environ | environment,
                cwd=self.folder / name,
                stdout=file,
                stderr=file,
            )
        self.nodes.append(node)

        def ready():
            assert node.poll() is None, log.read_text()
            return "will now block" in log.read_text()

        try:
            until(ready, name)
        except BaseException:
            self.__exit__()
            raise
        return node


PLUGIN = """
import os, resource, sys, time
from pathlib import Path

import numpy as np

import raycl
from raycl.methods.er import ExperienceReplay

CONTROL = Path({control!r})


@raycl.method("watched")
class Watched(ExperienceReplay):
    trouble: str = "none"

    def start_task(self, net, task, state):
        if task.index:
            return
        with (CONTROL / "started").open("a") as file:
            print(os.getpid(), file=file)
        late = len((CONTROL / "started").read_text().split()) > 12
        while late and (CONTROL / "hold").exists():
            (CONTROL / f"waiting-{{os.getpid()}}").touch()
            time.sleep(0.05)
        if self.trouble == "raise":
            raise ValueError("a fault of the method's")
        if self.trouble == "crash":
            os.write(2, b"\\xff\\xfe is not UTF-8")
            os._exit(9)
        if self.trouble == "garbled":  # the one error that ends its worker, and so passes through Ray
            raise MemoryError("caf\\udce9 " + "x" * 10**7)
        if (CONTROL / "leak").exists():
            leak()


def leak():
    # The first worker keeps 1 GB a run, under a limit that its fourth run passes.
    if not hasattr(sys, "leaked") and not (CONTROL / "leaker").exists():
        (CONTROL / "leaker").touch()
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 3_800_000_000, resource.RLIM_INFINITY))
        sys.leaked = []
    if hasattr(sys, "leaked"):
        sys.leaked.append(np.empty(10**9, np.uint8))
"""
SWEEP = """
name: watched
seeds: 24
plugins: [watched.py]
base: {{stream: split, dataset: {data}, classes_per_task: 2, hidden: 16, method: watched, per_class: 2}}
runs:
  - {{lr: [0.03, 0.1, 0.2, 0.3]}}
"""


class Watched:
    """96 tiny runs of a plug-in that notes where each starts. On `hold`, all but the first 12 wait."""

    RUNS = 96

    def __init__(self, folder, data):
        self.control, self.file = folder / "control", folder / "watched.yaml"
        shutil.copy(data, folder / "own.npz")
        (folder / "watched.py").write_text(PLUGIN.format(control=str(self.control)))
        self.file.write_text(SWEEP.format(data="own.npz"))
        self._drivers = []
        self.reset()

    def reset(self):
        for driver in self._drivers:
            if driver.poll() is None:
                kill_tree(driver.pid)
        shutil.rmtree(self.control, ignore_errors=True)
        self.control.mkdir(exist_ok=True)
        (self.control / "started").touch()

    @property
    def started(self):
        """The process of each run that has started."""
        return [int(pid) for pid in (self.control / "started").read_text().split()]

    @property
    def waiting(self):
        return [int(file.name.removeprefix("waiting-")) for file in self.control.glob("waiting-*")]

    def held(self, *arguments, env):
        """Start Python with some arguments, and return when a worker waits."""
        (self.control / "hold").touch()
        command = [sys.executable, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        # A shell starts what it puts in the background with Ctrl-C ignored, and children inherit that.
        hearing = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        driver = subprocess.Popen(command, env=os.environ | env, preexec_fn=hearing, **pipes)
        self._drivers.append(driver)

        def waits():
            assert driver.poll() is None, driver.communicate()[1]
            return self.waiting

        until(waits, "a worker to wait")
        return driver

    def release(self):
        (self.control / "hold").unlink()


def ended(driver):
    """A driver's exit status, and what it wrote to stderr."""
    errors = driver.communicate(timeout=PATIENCE)[1]
    assert "Traceback" not in errors, errors
    return driver.returncode, errors
