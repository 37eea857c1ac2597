"""What Ray Tune and the store add to a run, and whether memory grows with the runs.

    python benchmarks/orchestration.py [RUNS ...]      default: 1000 10000

A sweep of tiny runs goes through `raycl run`, and the same runs through the engine alone. Orchestration is
the CPU time of every process of the first, less that of the second. It uses CPU time, and not the clock, so
that it does not depend on how many cores share the work.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from raycl.engine import run_pack
from raycl.sweep import Plan, load

SEEDS = 5
FEW = 20  # runs of the sweep that stands for starting and stopping Ray
TINY = {"stream": "split", "dataset": "digits", "method": "er", "tasks": 2, "train_rows": 10, "hidden": 8}


@dataclass
class Usage:
    seconds: float = 0.0
    cpu: dict[int, float] = field(default_factory=dict)  # by process
    driver: list[int] = field(default_factory=list)  # resident bytes, twice a second once rows arrive
    worker: list[int] = field(default_factory=list)


def watched(folder: Path, *arguments: str) -> Usage:
    usage, start = Usage(), time.perf_counter()
    command = [sys.executable, "-m", "raycl", *arguments]
    driver = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while driver.poll() is None:
        workers = []
        with suppress(psutil.Error):
            for process in [driver, *driver.children(recursive=True)]:
                usage.cpu[process.pid] = sum(process.cpu_times()[:2])
                if "ImplicitFu" in process.name():
                    workers.append(process.memory_info().rss)
            if any(workers) and any(folder.glob("raycl-results/runs/*.parquet")):
                usage.driver.append(driver.memory_info().rss)
                usage.worker.append(max(workers))
        time.sleep(0.5 if arguments[0] == "run" else 0.02)
    assert driver.returncode == 0
    usage.seconds = time.perf_counter() - start
    return usage


def sweep_in(folder: Path, runs: int) -> Path:
    rates = [(number + 1) / runs for number in range(runs // SEEDS)]
    (file := folder / "tiny.yaml").write_text(json.dumps({"seeds": SEEDS, "base": TINY | {"lr": rates}}))
    return file


def engine_seconds(sweep: Path) -> float:
    specs = Plan.of(load(sweep), {}).specs
    arrays = specs[0].cell.source.load()
    list(run_pack(specs[:1], arrays))  # torch's first call is start-up
    start = time.process_time()
    assert all(row["status"] == "done" for row in run_pack(specs, arrays))
    return time.process_time() - start


def quarters(samples: list[int]) -> str:
    return " ".join(f"{samples[(len(samples) - 1) * n // 4] / 2**20:.0f}" for n in range(5))


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as name:
        fixed = sum(watched(Path(name), "run", str(sweep_in(Path(name), FEW))).cpu.values())
    print(f"Starting and stopping, with {FEW} runs: {fixed:.1f} s of CPU")
    for runs in sizes:
        with tempfile.TemporaryDirectory() as name:
            sweep = sweep_in(folder := Path(name), runs)
            usage, engine = watched(folder, "run", str(sweep)), engine_seconds(sweep)
            added = sum(usage.cpu.values()) - engine
            print(
                f"\n{runs:,} runs in {usage.seconds:.0f} s; the engine: {1000 * engine / runs:.1f} ms a run"
            )
            print(f"  orchestration: {1000 * added / runs:.1f} ms a run", end=", ")
            print(f"or {1000 * (added - fixed) / runs:.1f} ms without starting and stopping")
            print(f"  MiB at each quarter: driver {quarters(usage.driver)}; worker {quarters(usage.worker)}")
            for command in ("status", "results", "run"):
                again = watched(folder, command, str(sweep))
                print(f"  {command}: {again.seconds:.1f} s ({sum(again.cpu.values()):.1f} s of CPU)")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [1000, 10_000])
