"""What is decided without a cluster: its file, its capacity, and who gets which runs."""

import re
import tomllib
from pathlib import Path

import pytest
import ray
import yaml
from helpers import ROOT, specs
from packaging.requirements import Requirement

from raycl.orchestration import capacity
from raycl.orchestration.capacity import Capacity
from raycl.orchestration.driver import _slots
from raycl.sweep import Plan, load
from raycl.sweep.cost import cost, total_seconds
from raycl.sweep.document import shipped
from raycl.sweep.packs import CORES_A_GPU, MAX_SECONDS, cpu_packs

CONFIG = yaml.safe_load((ROOT / "cluster.yaml").read_text())
MNIST = {"stream": "permuted-mnist", "method": "er", "writer": ["ring", "reservoir"], "per_class": [1, 3]}


def test_cluster_yaml_passes_rays_schema():
    from jsonschema import ValidationError
    from ray.autoscaler._private.util import prepare_config, validate_config

    prepared = prepare_config(CONFIG)
    validate_config(prepared)
    with pytest.raises(ValidationError):
        validate_config(prepared | {"max_worker": 1})

    # What Ray fills in for a missing command opens the dashboard to the network and installs a nightly.
    commands = " ".join(line for key, lines in prepared.items() if key.endswith("commands") for line in lines)
    assert re.findall(r"--dashboard-host=(\S+)", commands) == ["127.0.0.1"]
    assert "ray-wheels" not in commands
    assert (
        re.search(r"ray\[default,tune\]==(\d+\.\d+)\.\d+", commands)[1] == ray.__version__.rpartition(".")[0]
    )
    assert prepared["auth_mode"] == "token"
    workers = prepared["available_node_types"]["gpu"]
    assert (workers["min_workers"], workers["node_config"]["InstanceMarketOptions"]["MarketType"]) == (
        0,
        "spot",
    )
    assert all((ROOT / source).exists() for source in CONFIG["file_mounts"].values())


def test_cluster_yaml_pins_what_decides_a_result_within_raycls_bounds():
    """A worker that starts tomorrow installs anew, and must get what today's has."""
    pins = dict(re.findall(r"(\w+)(?:\[\S+\])?==([\d.]+)", " ".join(CONFIG["setup_commands"])))
    assert pins.keys() == {"ray", "torch", "torchvision", "timm", "numpy"}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    bounds = {found.name: found.specifier for found in map(Requirement, project["dependencies"])}
    assert all(version in bounds[name] for name, version in pins.items())


@pytest.mark.parametrize(("device", "expected"), [("auto", (8, 0)), ("cuda", (8, 0)), ("cpu", (0, 32))])
def test_an_autoscaling_cluster_counts_as_all_that_it_may_become(device, expected):
    assert capacity._of(capacity._nodes_in(ROOT / "cluster.yaml"), device) == expected


@pytest.mark.parametrize(("device", "expected"), [("auto", (2, 16)), ("cuda", (2, 0)), ("cpu", (0, 24))])
def test_a_mixed_cluster_offers_its_gpus_and_the_cores_of_its_other_nodes(device, expected):
    nodes = [{"CPU": 16}, {"CPU": 8, "GPU": 2}, {"GPU": 1}, {}]
    assert capacity._of(nodes, device) == expected


@pytest.mark.parametrize(
    "room", [Capacity(0, 1), Capacity(0, 64), Capacity(1, 0), Capacity(4, 0), Capacity(1, 64)]
)
def test_every_run_is_in_one_pack(room):
    runs = specs(seeds=40, **MNIST) + specs(
        seeds=3, stream="split-mnist", method=["combined-replay", "finetune"]
    )
    slots = _slots(runs, room)
    assert sorted(spec.id for slot in slots for spec in slot.pack) == sorted(spec.id for spec in runs)
    assert all(len({spec.cell.source for spec in slot.pack}) == 1 for slot in slots)
    assert {slot.gpu > 0 for slot in slots} == {True for _ in range(room.gpus)} | {
        False for _ in range(room.cores)
    }
    assert [slot.gpu for slot in slots] == sorted((slot.gpu for slot in slots), reverse=True)


def test_cores_beside_gpus_take_only_what_they_can_finish_in_time():
    runs = specs(seeds=40, **MNIST) + specs(seeds=1, stream="permuted-mnist", method="mer")
    slots = _slots(runs, Capacity(gpus=1, cores=50))
    on_cores = [spec for slot in slots if not slot.gpu for spec in slot.pack]
    assert {spec.cell.method.name for spec in on_cores} == {"er"}
    assert 0.4 < total_seconds(on_cores) / total_seconds(runs) <= 0.5
    assert all(slot.gpu for slot in _slots(runs[:4], Capacity(gpus=1, cores=50)))


def test_trials_share_a_gpu_only_when_there_are_more_packs_than_gpus():
    runs = specs(seeds=2, **MNIST | {"method": ["er", "agem"]})
    assert [slot.gpu for slot in _slots(runs, Capacity(1, 0))] == [0.5, 0.5]
    assert [slot.gpu for slot in _slots(runs, Capacity(4, 0))] == [1.0] * 4


def test_a_lost_node_costs_a_quarter_of_an_hour_at_most():
    runs = specs(seeds=500, **MNIST)
    seconds = [total_seconds(pack) for pack in cpu_packs(runs, cores=1)]
    assert MAX_SECONDS - cost(runs[0].cell).total * 2 < max(seconds) <= MAX_SECONDS
    assert seconds == sorted(seconds, reverse=True)


def test_the_docs_estimate_every_shipped_sweep():
    page = Path(ROOT / "docs/cluster.md").read_text()
    rows = {
        name: cells
        for name, *cells in re.findall(r"^\| `([\w-]+)` \| (\S+) \| (\S+) \| (\S+) \|", page, re.M)
    }
    assert rows.keys() == shipped().keys()
    for name, (runs, core_hours, gpu_hours) in rows.items():
        if not (sweep := load(name)).search:
            plan = Plan.of(sweep, {})
            hours = total_seconds(plan.specs + plan.waiting) / 3600
            assert int(runs.replace(",", "")) == len(plan.specs + plan.waiting), name
            assert float(core_hours.replace(",", "")) == pytest.approx(hours, rel=0.25, abs=0.01), name
            assert float(gpu_hours) == pytest.approx(hours / CORES_A_GPU, rel=0.25, abs=0.01), name
