"""The same runs in Avalanche, set up for speed: tensor data sets, large test batches, one metric, no logger.

Its MER, EWC, MAS and RWalk follow other readings of those methods, with their own scales of λ, so their
accuracy differs. Each is set to the same rows a step.
"""

from typing import Any

import numpy as np
import torch
from avalanche.benchmarks import benchmark_from_datasets
from avalanche.benchmarks.utils import as_taskaware_classification_dataset
from avalanche.evaluation.metrics import accuracy_metrics
from avalanche.training import MER, Naive, ReservoirSamplingBuffer, plugins
from plain import Protocol
from torch.utils.data import TensorDataset

from raycl.data import Arrays
from raycl.spec import RunSpec


def accuracy(spec: RunSpec, arrays: Arrays) -> float:
    protocol = Protocol(spec, arrays, "cpu")

    def dataset(index: int, split: str) -> Any:
        x, y = protocol.rows(index, split)
        needs_task_labels = spec.cell.method.name == "mer" and split == "train"
        rows: Any = TensorDataset(x, y, *[torch.zeros_like(y)] * needs_task_labels)
        rows.targets = y.tolist()
        return as_taskaware_classification_dataset(rows)

    count = len(protocol.tasks)
    streams = benchmark_from_datasets(**{s: [dataset(i, s) for i in range(count)] for s in ("train", "test")})
    strategy = _strategy(protocol)
    for index, experience in enumerate(streams.train_stream):
        strategy.train(experience)
        found = strategy.eval(streams.test_stream[: index + 1])
    return float(np.mean([value for name, value in found.items() if "eval_phase" in name]))


def _strategy(protocol: Protocol) -> Any:
    settings = protocol.settings
    size, replayed = settings.get("buffer_size", 0), settings.get("replay_batch")
    common = {
        "model": protocol.model,
        "optimizer": torch.optim.SGD(protocol.model.parameters(), settings["lr"], fused=True),
        "train_mb_size": settings["batch_size"],
        "eval_mb_size": protocol.test_rows,
        "evaluator": plugins.EvaluationPlugin(
            accuracy_metrics(experience=True), loggers=[], collect_all=False
        ),
    }
    if settings["method"] == "mer":
        return MER(
            **common, mem_size=size, batch_size_mem=replayed, n_inner_steps=1, beta=1, gamma=settings["gamma"]
        )
    plugin = {
        "er": lambda: plugins.ReplayPlugin(
            size, None, replayed, storage_policy=ReservoirSamplingBuffer(size)
        ),
        "agem": lambda: plugins.AGEMPlugin(size // len(protocol.tasks), replayed),
        "ewc": lambda: plugins.EWCPlugin(1.0, mode="online", decay_factor=0.1),
        "mas": lambda: plugins.MASPlugin(verbose=False),
        "rwalk": plugins.RWalkPlugin,
    }[settings["method"]]()
    strategy = Naive(**common, plugins=[plugin])
    # One pass with masked heads, which is faster than Avalanche's own pass for each task in the batch.
    strategy.forward = lambda: protocol.logits(strategy.mb_x, strategy.mb_y)
    return strategy
