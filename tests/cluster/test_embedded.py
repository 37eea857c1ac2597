"""raycl on a Ray of its own, and on one that its caller has started."""

import ipaddress
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import ray
from cluster.rig import GUARDS, PATIENCE, ended, outcomes
from helpers import cli

from raycl import InputError, run
from raycl.orchestration.cores import allowed_cores

# The command line, with a gate before Ray: if raycl has not put every guard in place, Ray never starts.
GATED = """
import os, sys

import ray
from ray._private import ray_constants, services
from ray._private.node import Node

from raycl.cli import main

real_init, api_server = ray.init, Node.start_api_server
assert not os.listdir(os.environ["HOME"]) and not [name for name in os.environ if name in {names}]


def init(**options):
    guards = dict(
        a_ray_of_its_own=options.get("address") == "local",
        loopback=not ray_constants.ENABLE_RAY_CLUSTER and services.get_node_ip_address() == "127.0.0.1",
        loopback_in_children=os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0",
        no_usage_report=os.environ.get("RAY_USAGE_STATS_ENABLED") == "0",
        no_report_of_that=os.environ.get("RAY_USAGE_STATS_REPORT_URL", "").startswith("http://127.0.0.1:"),
        no_metadata_probe=Node.start_api_server is not api_server and Node.start_api_server(None) is None,
        no_dashboard=options.get("include_dashboard") is False,
    )
    if lacking := [name for name, held in guards.items() if not held]:
        print("Ray may not start without", *lacking, file=sys.stderr)
        os._exit(99)
    open("allowed", "w").close()
    return real_init(**options)


ray.init = init
os.nice(1)
main()
"""


def test_embedded_ray_is_guarded_quiet_and_reuses_its_workers(watched, undisturbed, tmp_path, monkeypatch):
    for name in (*GUARDS, "RAY_AUTH_TOKEN", "RAY_AUTH_MODE"):
        monkeypatch.delenv(name, raising=False)
    (empty := tmp_path / "empty").mkdir()
    sweep = watched.file.with_name("raising.yaml")
    sweep.write_text(watched.file.read_text() + "  - {trouble: raise}\n")
    script = GATED.replace("{names}", repr(list(GUARDS)))
    (temporary := tmp_path / ("too long for a socket " * 6)).mkdir()
    (temporary / "raycl-0123abcd.tmp/ray").mkdir(parents=True)  # as a killed driver leaves it
    environment = {"HOME": str(empty), "TMPDIR": str(temporary), "SLURM_CPUS_PER_TASK": "1"}
    driver = watched.held("-c", script, "run", sweep, "--store", "store", env=environment)

    assert Path("allowed").exists()
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    pids = {process.pid for process in family}
    sockets = [found for found in psutil.net_connections("inet") if found.pid in pids]
    assert sum(found.status == psutil.CONN_LISTEN for found in sockets) >= 4
    for place in (place for found in sockets for place in (found.laddr, found.raddr) if place):
        assert ipaddress.ip_address(place.ip.removeprefix("::ffff:")).is_loopback, sockets
    assert not [p for p in family if p.is_running() and any(w.endswith("dashboard.py") for w in p.cmdline())]
    assert psutil.Process(watched.waiting[0]).nice() == family[0].nice() == min(os.nice(0) + 1, 19)
    assert list(temporary.glob("raycl-*/ray/session_*/logs/raylet.out"))
    (raylet,) = (process for process in family if process.name() == "raylet")
    (link,) = (Path(word.partition("=")[2]) for word in raylet.cmdline() if word.startswith("--temp_dir="))

    watched.release()
    status, errors = ended(driver)
    assert status == 1
    ours = ("watched: ", "24 runs failed", "`raycl results", "Waiting for a node")
    [other] = [line for line in errors.splitlines() if not line.startswith(ours)]
    assert "own.npz: 92 training and 80 test rows" in other
    assert not list(empty.glob(".ray/*"))
    # The runs that raised shared their packs with others.
    stored = outcomes("store")
    assert {key: row for key, row in stored.items() if row["status"] != "failed"} == undisturbed
    assert len(stored) == len(watched.started) == watched.RUNS + 24
    assert len(set(watched.started)) == 1  # the one core that Slurm gave it
    assert (list(temporary.rglob("*raycl*")), list(temporary.rglob("ray")), link.parent.exists()) == (
        [],
        [],
        False,
    )


@pytest.mark.parametrize(
    ("cgroups", "files", "slurm", "expected"),
    [
        (None, {}, {}, 8),
        ("0::/", {"cpu.max": "max 100000"}, {}, 8),
        ("0::/", {"cpu.max": "1600000 100000"}, {}, 8),
        ("0::/", {"cpu.max": "50000 100000"}, {}, 1),
        ("0::/user/job", {"user/cpu.max": "350000 100000", "user/job/cpu.max": "max 100000"}, {}, 3),
        ("0::/user/job", {"user/other/cpu.max": "100000 100000"}, {}, 8),
        (
            "2:cpu,cpuacct:/docker/id",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            {},
            2,
        ),
        ("1:cpu:/\n0::/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, {}, 8),
        (None, {}, {"SLURM_CPUS_ON_NODE": "6"}, 6),
        (None, {}, {"SLURM_CPUS_ON_NODE": "6", "SLURM_CPUS_PER_TASK": "3"}, 3),
        (None, {}, {"SLURM_CPUS_PER_TASK": "32"}, 8),
    ],
)
def test_the_cores_are_the_least_of_affinity_cgroups_and_slurm(cgroups, files, slurm, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    monkeypatch.setattr(os, "environ", slurm)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": cgroups} if cgroups else {})).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert allowed_cores(Path.cwd()) == expected


def test_a_process_that_is_bound_to_one_core_is_allowed_one():
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(usual)})
    try:
        assert allowed_cores() == 1
    finally:
        os.sched_setaffinity(0, usual)


def test_only_rays_api_server_can_reach_the_metadata_probe():
    """The guard rests on this, so a Ray that moves the probe must fail here."""
    root = Path(ray.__file__).parent
    sources = {file.relative_to(root).as_posix(): file.read_text() for file in root.rglob("*.py")}

    def naming(text):
        return {name for name, source in sources.items() if text in source and "test" not in name}

    assert naming("get_cloud_from_metadata_requests") == {
        "_common/usage/usage_lib.py",
        "autoscaler/_private/_azure/node_provider.py",  # only an autoscaler on Azure loads it
    }
    assert naming("get_cluster_config_to_report") == {
        "_common/usage/usage_lib.py",
        "dashboard/modules/usage_stats/usage_stats_head.py",
    }


ALREADY_UP = """
import json, sys

import pytest
import ray
from ray.util.placement_group import placement_group_table

import raycl
from raycl.orchestration.session import embedded

with embedded(gpus=1):  # Ray counts GPUs without looking for them
    first = raycl.run(sys.argv[1], store="store", seeds=2, where={"lr": 0.1}, progress=False)
    second = raycl.run(sys.argv[1], store="store", seeds=3, where={"lr": 0.1}, progress=False)
    assert ray.is_initialized()
    with pytest.raises(raycl.InputError, match="--address"):
        raycl.run(sys.argv[1], store="other", address="127.0.0.1:9")
    asked = [group["bundles"][0] for group in placement_group_table().values()]
    json.dump([first["gpu_share"].to_pylist(), second["seed"].to_pylist(), asked], sys.stdout)
"""


def test_on_a_ray_that_is_up_trials_get_a_gpu_and_a_new_seed_runs_alone(watched, undisturbed):
    command = [sys.executable, "-c", ALREADY_UP, watched.file]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    shares, seeds, asked = json.loads(done.stdout)
    assert shares == [1.0, 1.0]
    assert asked == [{"CPU": 1.0, "GPU": 1.0}] * 2
    assert seeds == [0, 1, 2]
    assert len(watched.started) == 3
    assert outcomes("store").items() <= undisturbed.items()


def test_a_finished_sweep_loads_neither_ray_nor_torch(watched, undisturbed_store):
    done = cli("run", watched.file, "--store", undisturbed_store, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, watched.started) == (0, [])
    assert "pyarrow" in imported
    assert not imported & {"ray", "torch"}


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("127.0.0.1:9", "no Ray cluster answers"),
        ("127.0.0.1", "expected HOST:PORT"),
        ("http://127.0.0.1:8265", "use `raycl submit`"),
    ],
)
def test_a_bad_address_is_refused_with_the_store_untouched(address, cause):
    with pytest.raises(InputError, match=cause):
        run("quickstart", store="store", address=address)
    assert not ray.is_initialized()
    assert not Path("store").exists()
