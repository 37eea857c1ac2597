"""Every command, and every method and writer, at a usual size and at ten times that.

    python benchmarks/breadth.py

It needs mnist and ResNet50's weights. A ratio well over 10 is a fault. orchestration.py and store.py cover
large sweeps on Ray.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from raycl.data import catalog
from raycl.data.official import OFFICIAL
from raycl.engine import run_pack
from raycl.memory import writer
from raycl.methods import method
from raycl.report.formatting import table
from raycl.spec import RunSpec
from raycl.sweep import load

SCALES = (1, 10)
TINY = {"stream": "split", "dataset": "digits", "method": "er", "tasks": 2, "train_rows": 10, "hidden": 8}
PLUGIN = """
import raycl

@raycl.method("mine")
class Mine(raycl.Method):
    decay: float = 1e-4

    def loss(self, net, new, old, state):
        return super().loss(net, new, old, state) + self.decay * net.weights.square().sum()
"""


def timed(arguments: str, folder: str) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    program = ["-c", arguments] if arguments.startswith("import") else ["-m", "raycl", *arguments.split()]
    start, environment = time.perf_counter(), os.environ | {"RAYCL_HOME": f"{folder}/home"}
    # A small parent of its own: a child's peak would otherwise start from this process's.
    measure = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, capture_output=True); "
        "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", measure, sys.executable, *program]
    peak = subprocess.check_output(command, cwd=folder, env=environment)
    return time.perf_counter() - start, int(peak) / 1024


def commands(scale: int) -> Iterator[tuple[str, tuple[float, float]]]:
    """Usual sizes: a sweep of 100 runs, 6,000 images, and a search of 8 candidates."""
    x, y, *_ = catalog.load(OFFICIAL["mnist"])
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "own.npz"), x_train=x[: 6000 * scale], y_train=y[: 6000 * scale])
        for row, (image, label) in enumerate(zip(x[: 6000 * scale], y, strict=False)):
            Path(folder, "images", str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image[..., 0]).save(Path(folder, "images", str(label), f"{row}.png"))
        sweep = {"seeds": 5, "base": TINY | {"lr": np.geomspace(0.01, 0.3, 20 * scale).tolist()}}
        search = {"base": TINY, "search": {"samples": 8 * scale, "space": {"lr": {"loguniform": [0.01, 1]}}}}
        for name, text in {
            "sweep.json": json.dumps(sweep),
            "search.json": json.dumps(search),
            "mine.py": PLUGIN,
        }.items():
            Path(folder, name).write_text(text)
        for name, arguments in {
            "--help": "--help",
            "list": "list",
            "data import, .npz": "data import own own.npz",
            "data import, PNG files": "data import pictures images",
            "data prepare, at 32 pixels": "data prepare own --resize 32 --address none --device cpu",
            "data prepare, when cached": "data prepare own --resize 32",
            "data list": "data list",
            "run --dry-run": "run sweep.json --dry-run",
            "run, without Ray": "run sweep.json --address none --device cpu",
            "run, when done": "run sweep.json",
            "raycl.run, when done": "import raycl; raycl.run('sweep.json')",
            "status": "status sweep.json",
            "results": "results sweep.json --format csv",
            "raycl.results": "import raycl; raycl.results()",
            "report": "report sweep.json",
            "search, without Ray": "search search.json --address none --device cpu",
            "search, when done": "search search.json",
            "check": "check mine.py",
        }.items():
            yield name, timed(arguments, folder)


def parts(scale: int) -> Iterator[tuple[str, tuple[float, float]]]:
    """Five tasks of MNIST. Usual sizes: 500 training rows a task, 200 test rows and 100 slots."""
    arrays = catalog.load(OFFICIAL["mnist"])
    base = {"stream": "split", "train_rows": 500 * scale, "test_rows": 200 * scale}
    blocks = {f"method {name}": {"method": name} for name in method}
    blocks |= {f"writer {name}": {"method": "er", "writer": name} for name in writer}
    for name, block in blocks.items():
        memory = {"buffer_size": 100 * scale} if method[block["method"]].replays else {}
        [entry] = load({"base": base | block | memory}).entries
        [row] = run_pack([RunSpec(entry.cell, 0)], arrays)
        yield name, (row["seconds"], 0)


def main() -> None:
    list(run_pack([RunSpec(cell := load({"base": TINY}).entries[0].cell, 0)], cell.source.load()))  # warm-up
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.py").write_text(PLUGIN)
        load({"base": TINY | {"method": "mine"}, "plugins": [f"{folder}/mine.py"]})  # one more of the methods
        usual, large = (dict([*commands(scale), *parts(scale)]) for scale in SCALES)
    rows = [
        [name, f"{seconds:.2f}", f"{large[name][0]:.2f}", f"{large[name][0] / seconds:.1f}"]
        + [f"{megabytes:.0f}" if megabytes else "-" for megabytes in (peak, large[name][1])]
        for name, (seconds, peak) in usual.items()
    ]
    print(table(["what", "seconds", "at 10×", "ratio", "peak MB", "at 10×"], rows))


if __name__ == "__main__":
    main()
