"""How long a large store takes to open, and how many files it has.

    python benchmarks/store.py [RUNS]      default: 100000

The rows are made up, at the size of real ones with 20 tasks. They arrive as from a hundred sweeps.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from raycl.record import record
from raycl.spec import RunSpec
from raycl.store import Store
from raycl.sweep import load

READERS = {
    "Store.table": "from raycl.store import Store; rows = len(Store('.').table())",
    "raycl.results": "import raycl; rows = len(raycl.results(store='.'))",
    "pandas": "import pandas; rows = len(pandas.read_parquet('runs'))",
    "DuckDB": "import duckdb; rows = len(duckdb.read_parquet('runs/*.parquet').to_arrow_table())",
}


def fill(store: Store, runs: int) -> None:
    rates = [number / 1000 for number in range(1, 101)]
    rng = np.random.default_rng(0)
    store.prepare()
    for entry in load({"base": {"stream": "permuted-mnist", "method": "er", "lr": rates}}).entries:
        rows = []
        for seed, square in enumerate(rng.uniform(0.5, 1, (runs // len(rates), 20, 20)).round(4).tolist()):
            matrix = [scores[: task + 1] for task, scores in enumerate(square)]
            rows.append(
                record(RunSpec(entry.cell, seed), "done", accuracy=square[0][0], accuracy_matrix=matrix)
            )
        store.add(rows)
        store.compact()


def main(runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fill(Store(folder), runs)
        sizes = [file.stat().st_size for file in Path(folder, "runs").iterdir()]
        print(f"{runs:,} runs in {len(sizes)} files, {sum(sizes) / 1e6:.0f} MB")
        for name, code in READERS.items():
            start, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            subprocess.run([sys.executable, "-c", f"{code}; assert rows == {runs}"], cwd=folder, check=True)
            cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
            print(f"  {name}: {time.perf_counter() - start:.1f} s ({cpu:.1f} s of CPU), with its imports")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
