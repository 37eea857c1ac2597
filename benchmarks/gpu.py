"""Check the GPU path, then time it against plain PyTorch. It needs no Ray, no data and no download.

    python benchmarks/gpu.py [--out gpu.jsonl] [--device cpu --small]

First come the checks of `raycl check --device cuda`. Then a table's column is timed three ways: as one pack,
as plain runs one after another, and as plain processes that share the card, at their best count. Plain runs
all cost about the same, so a few are timed and scaled to the column. Inputs are random, since the time does
not depend on them.

Each result is saved as it comes, and nothing new starts once the time is nearly up. The first fault ends it
with status 1: a failed check, or a column whose runs did not all finish in graphed batches.
"""

import argparse
import io
import json
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import plain
import torch
from speed import WRITERS
from torchvision.models import resnet50

from raycl.conformance import components, examine
from raycl.data.resnet50 import Extractor
from raycl.engine import machine, run_pack
from raycl.notices import DeviceLostError, Notice
from raycl.spec import RunSpec
from raycl.sweep import load

LAST_START = 6.5 * 60  # seconds
BARRIER_TIMEOUT = 120  # seconds; a process that has died never arrives
COLUMN = {"method": "er", "writer": WRITERS, "per_class": [1, 3, 5]}
# The shape and classes of its data, and a column cut to a few tasks.
COLUMNS: dict[str, tuple[tuple[int, ...], int, dict[str, Any]]] = {
    "mlp": ((28, 28, 1), 10, COLUMN | {"stream": "permuted-mnist", "tasks": 10}),
    "combined-replay": (
        (28, 28, 1),
        10,
        {"stream": "split-mnist", "method": "combined-replay", "tasks": 3, "per_class": [4, 10]}
        | {"noise": [0, 0.05, 0.1, 0.2, 0.3, 0.5, 1]},
    ),
    "resnet18": ((32, 32, 3), 30, COLUMN | {"stream": "split-cifar100", "tasks": 3, "train_rows": 1000}),
}
SMALL = {"tasks": 2, "train_rows": 20, "test_rows": 20, "epochs": 1, "per_class": 1}


def checks(device: str, only: str | None) -> Iterator[dict[str, Any]]:
    for kind, part in components(only):
        failed = [finding for finding in examine(kind, part, device=device) if finding.verdict == "FAILED"]
        yield {"check": part.name, "fault": "; ".join(f"{each.check}: {each.detail}" for each in failed)}


def plain_span(spec: RunSpec, device: str, barrier: Any = None) -> tuple[float, float]:
    """When one plain run starts and ends, after a warm-up."""
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    arrays = spec.cell.source.load()
    short = load({"base": {k: v for k, v in spec.cell.settings.items() if k != "buffer_size"} | SMALL})
    plain.accuracy(RunSpec(short.entries[0].cell, 0), arrays, device)
    if barrier:
        barrier.wait(BARRIER_TIMEOUT)
    start = time.time()
    plain.accuracy(spec, arrays, device)
    return start, time.time()


def column(
    name: str, device: str, small: bool, pool: ProcessPoolExecutor, counts: list[int]
) -> dict[str, Any]:
    shape, classes, base = COLUMNS[name]
    rng, rows = np.random.default_rng(0), 300 if small else 10_000
    x, y = rng.integers(256, size=(rows, *shape), dtype=np.uint8), np.arange(rows) % classes
    tested = rows if len(shape) == 3 and shape[2] == 1 else 100 * classes
    np.savez(
        file := Path(os.environ["RAYCL_HOME"], f"{name}.npz"),
        x_train=x,
        y_train=y,
        x_test=x[:tested],
        y_test=y[:tested],
    )
    sweep = load(
        {"seeds": 1 if small else 5, "base": base | {"dataset": str(file)} | (SMALL if small else {})}
    )
    specs = [RunSpec(entry.cell, seed) for entry in sweep.entries for seed in sweep.seeds]

    arrays, start = specs[0].cell.source.load(), time.time()
    notices: list[Notice] = []
    engines: set[str] = set()
    with suppress(DeviceLostError):  # a notice or a failed row has come before it
        for row in run_pack(specs, arrays, device=device, batched=True, notify=notices.append):
            engines.add(f"{row['engine']} {row['status']}")
    packed = time.time() - start
    if engines != {"batched done"} or any(notice.subject != "memory" for notice in notices):
        return {"column": name, "fault": " ".join(notice.text for notice in notices) or sorted(engines)}
    a_run = {}
    with multiprocessing.get_context("spawn").Manager() as manager:
        for count in counts:
            spans = list(
                pool.map(plain_span, specs[:count], [device] * count, [manager.Barrier(count)] * count)
            )
            a_run[count] = (max(end for _, end in spans) - min(start for start, _ in spans)) / count
    best = min(a_run, key=a_run.__getitem__)
    return {
        "column": name,
        "runs": len(specs),
        "seconds": packed,
        "against serial": a_run[1] * len(specs) / packed,
        "against shared": a_run[best] * len(specs) / packed,
        "best count": best,
    }


def extraction(device: str, small: bool) -> dict[str, Any]:
    network, file = resnet50().eval(), io.BytesIO()
    torch.save(network.state_dict(), file)
    size, images = 32 if small else 224, np.zeros((8 if small else 3000, 32, 32, 3), np.uint8)
    network.to(device)

    def in_plain(images: np.ndarray) -> object:
        chunks = torch.tensor(images, device=device).movedim(-1, 1).contiguous().split(100)
        return [
            network(torch.nn.functional.interpolate(x / 255, size, mode="bilinear")).cpu() for x in chunks
        ]

    rates = {}
    for name, extract in (("raycl", Extractor(file.getvalue(), size, device)), ("plain", in_plain)):
        with machine.configured():
            extract(images[:100])
            start = time.time()
            extract(images)
        rates[f"{name} images/s"] = len(images) / (time.time() - start)
    return {"extraction": size, **rates}


def results(device: str, small: bool, checked: bool = False) -> Iterator[dict[str, Any]]:
    yield {"hardware": machine.hardware(device), "torch": str(torch.__version__), "small": small}
    if not checked:
        yield from checks(device, "finetune" if small else None)
    yield extraction(device, small)
    counts = [1, 2] if small else [n for n in (1, 4, 8, 16) if n <= (os.cpu_count() or 1)]
    with ProcessPoolExecutor(max(counts), multiprocessing.get_context("spawn")) as pool:
        for name in COLUMNS:
            yield column(name, device, small, pool, counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--small", action="store_true", help="only to see that the script works")
    parser.add_argument(
        "--checked", action="store_true", help="`raycl check --device cuda` has passed already"
    )
    parser.add_argument("--out", type=Path, default=Path("gpu.jsonl"))
    options, start = parser.parse_args(), time.time()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no GPU")
    with tempfile.TemporaryDirectory() as os.environ["RAYCL_HOME"], options.out.open("a") as out:
        for result in results(options.device, options.small, options.checked):
            for file in (out, sys.stdout):
                print(json.dumps(result), file=file, flush=True)
            if result.get("fault"):
                sys.exit(1)
            if time.time() - start > LAST_START:
                sys.exit("Out of time. What was measured is saved.")


if __name__ == "__main__":
    main()
