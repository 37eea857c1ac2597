"""What a cluster can give to trials: now, or once its autoscaler has added every node that it may."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import ray
import yaml

from raycl.errors import InputError

Resources = Mapping[str, float]


class Capacity(NamedTuple):
    gpus: int
    cores: int  # for trials without a GPU: if GPUs are used, only the cores of nodes that have none


def capacity(device: str) -> Capacity:
    """Tune would wait for ever for what a cluster cannot have, so that is refused here."""
    present = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    possible = _autoscaled_nodes()
    found = max(_of(present, device), _of(possible or [], device))
    if found.gpus or (found.cores and device != "cuda"):
        return found
    if possible is None:
        return Capacity(gpus=1, cores=0) if device == "cuda" else Capacity(gpus=0, cores=1)
    if device == "cuda":
        raise InputError("--device: cuda was asked for, but this Ray cluster has no GPU and cannot add one")
    raise InputError("--address: this Ray cluster has no CPU for trials and cannot add one. Start a worker")


def _of(nodes: list[Resources], device: str) -> Capacity:
    usable = [node for node in nodes if node.get("CPU", 0) >= 1]  # a GPU's trial needs a core too
    gpus = 0 if device == "cpu" else sum(int(node.get("GPU", 0)) for node in usable)
    cores = sum(int(node["CPU"]) for node in usable if not (gpus and node.get("GPU")))
    return Capacity(gpus, 0 if device == "cuda" else cores)


def _autoscaled_nodes() -> list[Resources] | None:
    """Every node that the autoscaler may run; or None if there may be one whose limits cannot be seen.

    Ray does not publish those limits. They are in the file that the head's monitor process was given.
    """
    import psutil  # Ray brings it

    ours = f"--gcs-address={ray.get_runtime_context().gcs_address}"
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if ours in words and any(Path(word).name == "monitor.py" for word in words):
            files = [word.partition("=")[2] for word in words if word.startswith("--autoscaling-config=")]
            return _nodes_in(Path(files[0]).expanduser()) if files else []
    # An autoscaler that runs elsewhere, as on Kubernetes, names each node that it manages.
    return None if os.environ.get("RAY_CLOUD_INSTANCE_ID") else []


def _nodes_in(file: Path) -> list[Resources] | None:
    try:
        config = yaml.safe_load(file.read_bytes())
    except OSError:
        return None
    kinds, most = config["available_node_types"], config.get("max_workers", 2)
    workers = [
        kind.get("resources", {})
        for name, kind in kinds.items()
        for _ in range(min(most, kind.get("max_workers", 0 if name == config["head_node_type"] else most)))
    ]
    workers.sort(key=lambda node: (node.get("GPU", 0), node.get("CPU", 0)), reverse=True)
    return [kinds[config["head_node_type"]].get("resources", {}), *workers[:most]]
