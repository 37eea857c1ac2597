"""raycl against plain PyTorch and Avalanche on a CPU.

    pip install ".[benchmark]"
    python benchmarks/speed.py [CASE ...]

Each contender runs in a new process on one thread, in turn. The clock covers whole runs, with every test, and
leaves out imports and reading the data. For `sweep` it covers the whole command, on all the cores that this
process may use. It needs mnist, cifar10 and cifar100.
"""

import argparse
import importlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import raycl
from raycl.data import catalog
from raycl.data.official import OFFICIAL
from raycl.files import home
from raycl.report.formatting import table
from raycl.spec import RunSpec
from raycl.sweep import load

CUTS = home() / "benchmark"
# Training and test rows cut from CIFAR-10. The first two have SVHN's and CIFAR-10's sizes, times 0.03.
CUT_SIZES = {"like-svhn": (2200, 780), "like-cifar10": (1500, 300), "for-features": (1000, 200)}
WRITERS = ["ring", "reservoir", "mof-ring", "mof-reservoir", "unforgettable-ring", "unforgettable-reservoir"]
PERMUTED = {"stream": "permuted-mnist", "writer": "reservoir"}
BOTH, PLAIN = ("plain", "in_avalanche"), ("plain",)
REPEAT_UNTIL = 45  # seconds; a contender runs up to three times


class Case(NamedTuple):
    base: dict[str, Any]
    peers: tuple[str, ...] = BOTH
    seeds: int = 1


CASES = {
    **{method: Case(PERMUTED | {"method": method}) for method in ("er", "agem", "mer")},
    **{method: Case({"stream": "permuted-mnist", "method": method}) for method in ("ewc", "mas", "rwalk")},
    "combined-replay": Case({"stream": "split-mnist", "method": "combined-replay"}, PLAIN),
    "features": Case(
        {"stream": "cifar10-features", "method": "combined-replay", "dataset": f"{CUTS}/for-features.npz"}
        | {"tasks": 3, "epochs": 50, "buffer_size": 10},
        PLAIN,
    ),
    "split-cifar": Case({"stream": "split-cifar100", "method": "er", "writer": "reservoir", "tasks": 3}),
    "column": Case(
        {"stream": "svhn-cifar10", "method": "er", "writer": WRITERS}
        | {"dataset": f"{CUTS}/like-svhn.npz+{CUTS}/like-cifar10.npz"},
        PLAIN,
    ),
    "sweep": Case(PERMUTED | {"method": "er", "per_class": [1, 3, 5]}, seeds=4),
}


def specs(name: str) -> list[RunSpec]:
    sweep = load({"seeds": CASES[name].seeds, "base": CASES[name].base})
    return [RunSpec(entry.cell, seed) for entry in sweep.entries for seed in sweep.seeds]


def contend(contender: str, runs: list[RunSpec]) -> dict[str, float]:
    """In the contender's own process."""
    import torch

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    module = importlib.import_module("raycl.engine" if contender == "raycl" else contender)
    if contender != "raycl":
        torch.optim.SGD([torch.zeros(1)])  # the first optimizer imports for seconds
    arrays, start = runs[0].cell.source.load(), time.perf_counter()
    if contender == "raycl":
        accuracies = [row["accuracy"] for row in module.run_pack(runs, arrays)]
    else:
        accuracies = [module.accuracy(spec, arrays) for spec in runs]
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"seconds": seconds, "accuracy": statistics.fmean(accuracies), "MB": peak / 1024}


def child(name: str, contender: str, part: int = 0, parts: int = 1) -> dict[str, float]:
    command = [sys.executable, __file__, "--child", json.dumps([name, contender, part, parts])]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return dict(json.loads(done.stdout.splitlines()[-1]))


def whole_command(name: str, contender: str) -> dict[str, float]:
    """raycl starts Ray; a peer gets one process a core, each with an equal share of the runs."""
    start = time.perf_counter()
    if contender != "raycl":
        cores = len(os.sched_getaffinity(0))
        with ThreadPoolExecutor(cores) as pool:
            parts = list(pool.map(lambda part: child(name, contender, part, cores), range(cores)))
        return {
            "seconds": time.perf_counter() - start,
            "accuracy": statistics.fmean(p["accuracy"] for p in parts),
        }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sweep.json").write_text(
            json.dumps({"seeds": CASES[name].seeds, "base": CASES[name].base})
        )
        command = [sys.executable, "-m", "raycl", "run", "sweep.json", "--device", "cpu"]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        seconds, rows = time.perf_counter() - start, raycl.results(store=Path(folder, "raycl-results"))
    return {"seconds": seconds, "accuracy": statistics.fmean(rows["accuracy"].to_pylist())}


def compare(name: str, contenders: list[str]) -> list[list[str]]:
    found: dict[str, list[dict[str, float]]] = {
        c: [] for c in ("raycl", *CASES[name].peers) if c in contenders
    }
    for _ in range(3):
        for contender, results in found.items():
            if sum(result["seconds"] for result in results) < REPEAT_UNTIL:
                results.append((whole_command if name == "sweep" else child)(name, contender))
    rows, ours = [], statistics.median(result["seconds"] for result in found["raycl"])
    for contender, results in found.items():
        times, last = [result["seconds"] for result in results], results[-1]
        spread = f"{min(times):.1f}–{max(times):.1f} (n={len(times)})" if len(times) > 1 else "n=1"
        median, memory = statistics.median(times), f"{last['MB']:.0f}" if "MB" in last else "-"
        cells = f"{median:.1f}", spread, f"{median / ours:.2f}", f"{100 * last['accuracy']:.1f}", memory
        rows.append([name, contender.removeprefix("in_"), *cells])
        print(*rows[-1], file=sys.stderr, flush=True)
    return rows


def extraction() -> str:
    """ResNet50's rate on one core, beside that of a large product by each of torch's two libraries."""
    import torch

    from raycl.data import hub
    from raycl.data.resnet50 import Extractor
    from raycl.engine import machine
    from raycl.models import kernels

    def best(work: Any) -> float:
        return min(timeit.repeat(work, number=1, repeat=4))

    machine.keep_freed_memory()
    extractor = Extractor(hub.fetched(hub.RESNET50).read_bytes(), 224)
    images, square = catalog.load(OFFICIAL["cifar10"]).x_test[:48], torch.randn(2048, 2048)
    with machine.configured():
        rate = len(images) / best(lambda: extractor(images))
        peaks = [
            2 * 2048**3 / 1e9 / best(f)
            for f in (lambda: square @ square, lambda: kernels.linear(square, square, None))
        ]
    ours = rate * 2 * 4.087  # ResNet50 takes 4.087 billion multiplications an image
    return (
        f"extraction: {rate:.1f} images/s, {ours:.0f} GFLOP/s: "
        f"{ours / peaks[0]:.0%} of torch.mm's {peaks[0]:.0f}, "
        f"and {ours / max(peaks):.0%} of the best large product's {max(peaks):.0f}"
    )


def prepare(names: list[str]) -> None:
    if {"features", "column"} & set(names):
        CUTS.mkdir(parents=True, exist_ok=True)
        x, y, x_test, y_test = catalog.load(OFFICIAL["cifar10"])
        for number, (name, (train, test)) in enumerate(CUT_SIZES.items()):
            a, b = slice(3000 * number, 3000 * number + train), slice(1000 * number, 1000 * number + test)
            np.savez(CUTS / name, x_train=x[a], y_train=y[a], x_test=x_test[b], y_test=y_test[b])
    if "features" in names:
        command = ["data", "prepare", str(CUTS / "for-features.npz"), "--address", "none"]
        subprocess.run([sys.executable, "-m", "raycl", *command], stdout=sys.stderr, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"by default all: {', '.join(CASES)}, extraction")
    parser.add_argument("--without-avalanche", action="store_true")
    parser.add_argument("--child", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        name, contender, part, parts = options.child
        return print(json.dumps(contend(contender, specs(name)[part::parts])))
    names = options.cases or [*CASES, "extraction"]
    if unknown := set(names) - {*CASES, "extraction"}:
        parser.error(f"unknown case {unknown.pop()}")
    prepare(names)
    contenders = ["raycl", *(PLAIN if options.without_avalanche else BOTH)]
    rows = [row for name in names if name in CASES for row in compare(name, contenders)]
    print(table(["case", "contender", "seconds", "range", "÷ raycl", "accuracy %", "peak MB"], rows))
    if "extraction" in names:
        print(extraction())

    import torch

    from raycl.engine.machine import hardware

    return print(f"{hardware('cpu')}, {len(os.sched_getaffinity(0))} cores, torch {torch.__version__}")


if __name__ == "__main__":
    main()
