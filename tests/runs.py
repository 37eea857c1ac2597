"""Runs held in the test's own process, so that their tensors can be looked at."""

import torch
from helpers import specs

from raycl.engine.feed import Resident
from raycl.engine.run import Run
from raycl.engine.stages import Stages

MLP = {
    "stream": "permuted",
    "dataset": "digits",
    "tasks": 3,
    "train_rows": 43,
    "test_rows": 50,
    "hidden": "12x12",
}
RESNET = {"stream": "svhn-cifar10", "dataset": "tiny+tiny", "train_rows": 23, "test_rows": 20}


def started(spec):
    return Run(spec, Resident(spec.cell.source, spec.cell.source.load(), torch.device("cpu")))


def finished(runs, batched=False):
    stages = Stages(run.spec for run in runs)
    while not all(run.finished for run in runs):
        stages.advance(runs, batched)
    return runs


def in_torchs_order(run, flat=None):
    """A vector like the run's weights, as `parameters_to_vector` would lay it out."""
    return torch.cat([part.flatten() for part in run.net._split(run.net.weights if flat is None else flat)])


def trained(seed=0, **settings):
    [spec] = specs([seed], **settings)
    return finished([started(spec)])[0]
