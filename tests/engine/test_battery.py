"""The battery of `raycl check`, over all that is built in."""

import itertools

import pytest

from raycl.conformance import examine
from raycl.memory import writer
from raycl.methods import method
from raycl.sweep.settings import REGISTRIES

BUILT_IN = [
    (kind, part) for kind, registry in REGISTRIES.items() for part in registry.values() if part.is_built_in()
]
ON_RESNET = [
    (k, part)
    for k, part in BUILT_IN
    if k == "writer" or (k == "method" and part.trains and not part.reconstructs)
]


def name(value):
    return getattr(value, "name", value)


def failures(kind, part, settings):
    findings = list(examine(kind, part, settings))
    assert sum(finding.verdict == "ok" for finding in findings) >= 3
    return [finding for finding in findings if finding.verdict == "FAILED"]


@pytest.mark.parametrize(
    ("kind", "part"),
    [pytest.param(*each, marks=[pytest.mark.slow] * (each[1].name == "resnet18")) for each in BUILT_IN],
    ids=name,
)
def test_built_ins(kind, part):
    assert not failures(kind, part, {"memory_epochs": 2})


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "part"), ON_RESNET, ids=name)
def test_on_the_resnet_with_heads(kind, part):
    settings = {"stream": "svhn-cifar10", "dataset": "tiny+tiny", "network": "resnet18", "train_rows": 13}
    if part.name == "gem":  # with heads, these tasks' gradients never conflict
        settings |= {"stream": "split", "dataset": "tiny"}
    assert not failures(kind, part, settings | {"memory_epochs": 2, "replay_batch": 3, "fisher_every": 2})


# A writer meets a method only in when it writes, and in whether values are kept with its rows. So each
# writer goes with one method of each kind, and each method with two writers.
KINDS = "derpp", "gdumb"
PAIRS = {(kind, each) for kind in KINDS for each in writer} | set(
    zip(2 * [part.name for part in method.values() if part.replays], itertools.cycle(writer))
)


@pytest.mark.slow
@pytest.mark.parametrize(("method_name", "writer_name"), sorted(PAIRS))
def test_writers_with_methods(method_name, writer_name):
    assert not failures("writer", writer[writer_name], {"method": method_name, "memory_epochs": 2})
