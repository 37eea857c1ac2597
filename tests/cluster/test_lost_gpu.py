"""Whole sweeps on an emulated GPU that goes wrong, with Ray and without."""

import json
from pathlib import Path

import pytest
from helpers import ROOT, cli

import raycl

pytestmark = pytest.mark.slow

# In the command, its children and Ray's workers, but not in Ray's own services.
SITE = """
import sys
if any(w in ("raycl", "raycl.orchestration.child") or "default_worker" in w for w in sys.orig_argv[:4]):
    import graph_emulator
    card = graph_emulator.emulated({fault!r})
    card.__enter__()
"""
BASE = {"stream": "permuted", "dataset": "digits", "tasks": 2, "train_rows": 60, "precision": "float64"}
BREAKS_THE_CARD = """
import raycl, torch

@raycl.method("mine")
class Mine(raycl.Method):
    def end_task(self, net, task, state):
        torch.cuda.synchronize.__self__.dead = True
        torch.cuda.synchronize()
"""


def on_a_card(sweep, fault, *options):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(SITE.format(fault=fault))
    Path("sweep.json").write_text(json.dumps(sweep))
    paths = f"{Path('site').resolve()}:{ROOT / 'tests'}:{ROOT}"
    done = cli("run", "sweep.json", "--device", "cuda", *options, env={"PYTHONPATH": paths})
    return done, raycl.results(store="raycl-results").to_pylist()


@pytest.mark.parametrize(
    ("fault", "words", "options"),
    [
        ("wrong replay", "first replay differed", []),
        ("no memory", "did not fit in memory", []),
        ("failed capture", "could not be captured", []),
        ("dead context", "broke its CUDA context", []),
        ("failed capture", "could not be captured", ["--address", "none"]),
        ("dead context", "broke its CUDA context", ["--address", "none"]),
    ],
)
def test_a_sweep_ends_with_the_plain_results_and_one_notice(fault, words, options):
    sweep = {"seeds": 2, "base": BASE | {"method": ["er", "agem"]}}
    done, found = on_a_card(sweep, fault, *options)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count(words) == 1 and "died" not in done.stderr, done.stderr
    assert {(row["status"], row["device"], row["engine"]) for row in found} == {("done", "cuda", "alone")}
    plain = raycl.run(sweep, store="plain", address="none", device="cpu").to_pylist()
    assert {row["run_id"]: row["accuracy_matrix"] for row in found} == {
        row["run_id"]: row["accuracy_matrix"] for row in plain
    }


@pytest.mark.parametrize("options", [[], ["--address", "none"]], ids=["ray", "none"])
def test_a_run_that_breaks_the_card_the_plain_way_too_fails_alone(options):
    Path("mine.py").write_text(BREAKS_THE_CARD)
    done, found = on_a_card(
        {"plugins": ["mine.py"], "base": BASE | {"method": ["mine", "er"]}}, None, *options
    )
    assert done.returncode == 1, done.stderr
    assert {row["method"]: row["status"] for row in found} == {"mine": "failed", "er": "done"}
