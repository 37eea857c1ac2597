"""The runs of the shipped sweeps keep their ids, so that stores made with them stay whole.

The pinned digests change only with a sweep's file, or with a revision that the changelog explains.
"""

import json
from pathlib import Path

import pytest
from helpers import ROOT

from raycl.hashing import digest
from raycl.sweep import Plan, load

PINNED = json.loads(Path(__file__).with_name("shipped-ids.json").read_text())


def ids_of(name):
    plan = Plan.of(load(name), {})
    ids = sorted(spec.id for spec in (*plan.specs, *plan.waiting))
    return f"{len(ids)} runs, {digest(ids)}"


@pytest.mark.parametrize("name", sorted(file.stem for file in (ROOT / "sweeps").glob("*.yaml")))
def test_a_shipped_sweep_keeps_its_ids(name, listed_code):
    assert ids_of(name) == PINNED.get(name)
