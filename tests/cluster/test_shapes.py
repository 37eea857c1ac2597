"""Clusters of several shapes: empty, mixed, and growing from nothing."""

import signal
from pathlib import Path

import pytest
from cluster.rig import Cluster, ended, outcomes
from helpers import cli

from raycl.store import Store

pytestmark = pytest.mark.slow

INTERRUPTED = """
import sys, time

import ray

import raycl

ray.init(address=sys.argv[2], log_to_driver=False)
try:
    raycl.run(sys.argv[1], store="interrupted", device="cpu")
except KeyboardInterrupt:
    while ray.available_resources().get("CPU") != ray.cluster_resources()["CPU"]:
        time.sleep(0.1)
    sys.exit(42)
"""


def test_a_fixed_cluster_from_empty_to_mixed(watched, undisturbed):
    with Cluster() as cluster:
        run = ("run", watched.file, "--address", cluster.address, "--store", "store")
        refused = cli(*run, env=cluster.client)
        assert refused.returncode == 2
        assert "no CPU for trials" in refused.stderr

        cluster.add_node(cpus=1)
        cluster.add_node(cpus=1, gpus=1)  # Ray counts GPUs without looking for them
        if not Path("/dev/nvidia0").exists():
            refused = cli(*run, "--device", "cuda", env=cluster.client)
            assert refused.returncode == 2
            assert "its torch cannot use the GPU" in refused.stderr
        assert cli(*run, env=cluster.client).returncode == 0
        shares = Store("store").table()["gpu_share"].to_pylist()
        assert 0 < shares.count(0) < sum(share > 0 for share in shares)
        assert outcomes("store").keys() == undisturbed.keys()
        assert not list(cluster.folder.glob("node-*/cache/data"))

        # In a notebook, Ctrl-C must give the cluster back.
        watched.reset()
        driver = watched.held("-c", INTERRUPTED, watched.file, cluster.address, env=cluster.client)
        driver.send_signal(signal.SIGINT)
        assert ended(driver)[0] == 42


def test_an_autoscaling_cluster_scales_from_zero(watched, undisturbed):
    head = "f" * 51 + "00000"  # the id that Ray's local node provider expects
    worker = {"CPU": 1, "GPU": 1, "object_store_memory": 200 * 2**20}
    config = {
        "cluster_name": "tests",
        "max_workers": 1,
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": worker, "node_config": {}, "min_workers": 0, "max_workers": 1},
        },
        "auth": {},
        "idle_timeout_minutes": 5,
        "upscaling_speed": 1.0,
        "file_mounts": {},
        "cluster_synced_files": [],
    }
    steps = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    config |= {f"{step}_commands": [] for step in steps}
    environment = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": head,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": head,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    with Cluster(autoscaling=config, environment=environment) as cluster:
        done = cli("submit", watched.file, "--seeds", 1, "--address", cluster.url, env=cluster.client)
    assert done.returncode == 0, done.stderr
    assert Store("raycl-results").table()["gpu_share"].to_pylist() == [1.0] * 4
    assert outcomes("raycl-results").keys() <= undisturbed.keys()
