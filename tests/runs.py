"""Runs held in the test's own process, so that their tensors can be looked at."""

import torch
from helpers import specs

from raycl.engine import run_pack
from raycl.engine.feed import Resident
from raycl.engine.first_tasks import FirstTasks
from raycl.engine.run import Run
from raycl.engine.shortcuts import Shortcuts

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


def finished(runs, batched=False, graphs=False):
    with Shortcuts(runs, FirstTasks(run.spec for run in runs), batched, graphs) as shortcuts:
        while not shortcuts.finished:
            shortcuts.advance()
    return runs


def rows(pack, **options):
    """What a pack stores, in its order."""
    found = {row["run_id"]: row for row in run_pack(pack, pack[0].cell.source.load(), **options)}
    return [found[spec.id] for spec in pack]


def in_torchs_order(run, flat=None):
    """A vector like the run's weights, as `parameters_to_vector` would lay it out."""
    pieces = run.net.layout.flat.split(run.net.weights if flat is None else flat)
    return torch.cat([piece.flatten() for piece in pieces])


def trained(seed=0, **settings):
    [spec] = specs([seed], **settings)
    return finished([started(spec)])[0]
