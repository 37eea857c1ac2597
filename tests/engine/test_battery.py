"""The battery of `raycl check`, over all that is built in."""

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


@pytest.mark.parametrize(("kind", "part"), BUILT_IN, ids=name)
def test_built_ins(kind, part):
    assert not failures(kind, part, {"memory_epochs": 2})


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "part"), ON_RESNET, ids=name)
def test_on_the_resnet_with_heads(kind, part):
    settings = {"stream": "svhn-cifar10", "dataset": "tiny+tiny", "network": "resnet18", "train_rows": 13}
    assert not failures(kind, part, settings | {"memory_epochs": 2, "replay_batch": 3, "fisher_every": 2})


@pytest.mark.slow
@pytest.mark.parametrize("writer_name", list(writer))
@pytest.mark.parametrize("part", [part for part in method.values() if part.replays], ids=name)
def test_every_writer_with_every_method(part, writer_name):
    assert not failures("writer", writer[writer_name], {"method": part.name, "memory_epochs": 2})
