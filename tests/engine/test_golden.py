"""Results that must not change unless a revision does.

After a change that is meant to alter results, raise the part's `revision`, and write the file anew with
RAYCL_WRITE_GOLDEN=1. Rounding alone stays within the tolerance.
"""

import json
import os
import re
from pathlib import Path

import pytest
import torch

from raycl.conformance.tiny_runs import TinyRuns
from raycl.sweep.settings import REGISTRIES

FILE = Path(__file__).with_name("golden.json")
BUILT_IN = {
    f"{kind} {name}": (kind, part)
    for kind, registry in REGISTRIES.items()
    for name, part in registry.items()
    if part.is_built_in()
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_results_are_those_of_their_revision(name):
    tiny = TinyRuns(*BUILT_IN[name], {"memory_epochs": 2, "speed": 10})
    predictions = tiny.reference["the predictions"].flatten()
    predictions = predictions[predictions > -1e20]  # not the masked ones
    found = {
        "revisions": " ".join(map(str, tiny.cell.revisions.values())),
        "memory": tiny.reference["the memory"].sum().item(),
        "predictions": (predictions @ torch.arange(len(predictions)).double().cos()).item(),
    }
    # An edit that is not listed yet must still give the results of its revision's number.
    found["revisions"] = re.sub(r"\+\w+", "", found["revisions"])
    golden = json.loads(FILE.read_text())
    if os.environ.get("RAYCL_WRITE_GOLDEN") and golden.get(name, {}).get("revisions") != found["revisions"]:
        golden[name] = found
        FILE.write_text(
            "{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in golden.items()) + "\n}\n"
        )
    assert found == golden[name] | {"predictions": pytest.approx(golden[name]["predictions"], 1e-6, 1e-8)}
