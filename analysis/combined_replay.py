"""Table 2 and Figures 6 to 8 of Combined Replay, from the runs of cr-all."""

import dataclasses
from pathlib import Path

import pyarrow as pa

from raycl.cli.report import script
from raycl.report import paper_items as items
from raycl.report.document import Figure, Panel, Report, Table
from raycl.report.paper import Paper, PaperCell, PoorTarget, pick
from raycl.report.paper_items import Block, Line
from raycl.report.scores import ACCURACY, FORGETTING

STREAMS = {"split-mnist": "MNIST", "cifar10-features": "CIFAR-10", "cifar100-features": "CIFAR-100"}
METHODS = {"combined-replay": "CR", "ahb": "AHB", "ahbn": "AHBN", "icarl-fc": "iCaRL", "er": "ER"}

TWICE = "0.8664 appears twice in the paper's table, so one of the two may be a slip."
POOR_TARGETS = [
    PoorTarget(
        {"stream": "cifar100-features", "method": "ahbn"},
        "The paper's 0.055 is from a model that stopped learning, and so had little to forget.",
    ),
    PoorTarget({"stream": "split-mnist", "method": "icarl-fc"}, TWICE),
    PoorTarget({"stream": "cifar10-features", "method": "er"}, TWICE),
]


def build(stored: pa.Table, seeds: int | None = None) -> Report:
    paper = Paper(stored, seeds, Path(__file__).with_name("published.csv"), STREAMS | METHODS, POOR_TARGETS)
    smallest = paper.cells("cr-table2", "stream", "method")
    copies = paper.cells("cr-fig6", "method", "reinjections")
    sizes = paper.cells("cr-fig7", "stream", "per_class", "method")
    noises = paper.cells("cr-fig8", "method", "noise")
    figures = [figure6(paper, copies), figure7(paper, sizes), figure8(paper, noises)]
    return items.report("Combined Replay", [table2(smallest), *figures], [smallest, copies, sizes, noises])


def table2(cells: list[PaperCell]) -> Table:
    # The paper gives forgetting alone, by which a model that learns nothing is the best.
    block = Block([Line(name, pick(cells, method=method)) for method, name in METHODS.items()])
    title = "Accuracy and forgetting with a memory of one sample per class"
    metrics = [ACCURACY, dataclasses.replace(FORGETTING, digits=4)]
    return items.table(2, title, "Method", list(STREAMS.values()), metrics, [block])


def both(paper: Paper, title: str, cells: list[PaperCell], key: str, x_label: str) -> list[Panel]:
    return [items.against(paper, title, cells, key, x_label, metric) for metric in (ACCURACY, FORGETTING)]


def figure6(paper: Paper, cells: list[PaperCell]) -> Figure:
    panels = both(paper, "", cells, "reinjections", "Reinjections (CR) or copies (others)")
    claim = "In the paper, 1 to 3 reinjections give all the gain, and copies do not move the baselines."
    return items.figure(6, "Reinjections against copies on CIFAR-10, with 100 slots", claim, cells, panels, 2)


def figure7(paper: Paper, cells: list[PaperCell]) -> Figure:
    panels = []
    for letter, (stream, name) in zip("abc", STREAMS.items(), strict=True):
        own, title = pick(cells, stream=stream), f"({letter}) {name}"
        panels.append(items.over_tasks(paper, f"{title}, 1 per class", pick(own, per_class=1), by="method"))
        panels += both(paper, title, own, "buffer_size", "Buffer size")
    claim = (
        "In the paper, CR leads ER and iCaRL by about 20 points with 100 slots on CIFAR-100, "
        "and all meet near 52% with 2,000."
    )
    return items.figure(7, "Accuracy over tasks, and against the buffer size", claim, cells, panels, 3)


def figure8(paper: Paper, cells: list[PaperCell]) -> Figure:
    panels = both(paper, "", cells, "noise", "Noise strength")
    claim = "In the paper, CR rises with the noise; AHBN gains from 0.1 to 0.3 and loses beyond."
    figure = items.figure(8, "The strength of the noise on MNIST, with 10 slots", claim, cells, panels, 2)
    return dataclasses.replace(figure, labels=list(METHODS.values()))


if __name__ == "__main__":
    script(build, "combined-replay", __doc__)
