"""The papers' tables, figures and claims, as in `python -m raycl.analysis.prioritized_replay`.

paper                   a paper's cells, with the stored runs that stand for them and the published values
layout, footnotes       its tables and figures as the paper sets them, and their notes
claims                  a verdict on each of its claims
agreement, overview     the cells that are far from the paper; how much of each table and figure has run
tuning                  the rates that tuning picked
command                 the command line of the papers' scripts
"""

from pathlib import Path

# The papers' scripts and published values. A wheel holds them in this package, and a checkout in analysis/.
if not Path(__file__).with_name("published.csv").exists():
    __path__.append(str(Path(__file__).parents[2] / "analysis"))
