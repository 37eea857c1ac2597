"""The papers' tables, figures and claims, as in `python -m raycl.analysis.prioritized_replay`."""

from pathlib import Path

# The papers' scripts and published values. A wheel holds them in this package, and a checkout in analysis/.
if not Path(__file__).with_name("published.csv").exists():
    __path__.append(str(Path(__file__).parents[2] / "analysis"))
