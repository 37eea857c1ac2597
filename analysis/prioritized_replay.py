"""Tables 3 to 8 and Figures 1 and 2 of Prioritized Experience Replay, and its claims, from per-all."""

from itertools import pairwise, product
from pathlib import Path

import pyarrow as pa

from raycl.analysis import agreement, layout, overview, tuning
from raycl.analysis.claims import Claim, Contrast, evidence, verdicts
from raycl.analysis.command import run_script
from raycl.analysis.layout import Block, Line
from raycl.analysis.overview import Part
from raycl.analysis.paper import Paper, PaperCell, PoorTarget, pick
from raycl.report.document import Figure, Report, Table
from raycl.report.scores import ACCURACY, FORGETTING, Metric, final_accuracy
from raycl.sweep import Selection, load
from raycl.sweep.document import shipped

TITLE = "Prioritized Experience Replay"
STREAMS = {"permuted-mnist": "Permuted MNIST", "split-cifar100": "Split CIFAR", "svhn-cifar10": "SVHN-CIFAR"}
METHODS = {"er": "ER", "agem": "A-GEM", "mer": "MER"}
WRITERS = {
    "ring": "Ring",
    "reservoir": "Reservoir",
    "mof-ring": "MoF Ring",
    "mof-reservoir": "MoF Reservoir",
    "unforgettable-ring": "UnForgettable Ring",
    "unforgettable-reservoir": "UnForgettable Reservoir",
}
BASELINES = {
    "finetune": "VAN",
    "ewc": "EWC",
    "mas": "MAS",
    "rwalk": "RWALK",
    "pnn": "PNN",
    "single-task": "SINGLE-TASK",
    "multi-task": "MULTI-TASK",
}
KINDS = {
    "plain": ("ring", "reservoir"),
    "MoF": ("mof-ring", "mof-reservoir"),
    "UnForgettable": ("unforgettable-ring", "unforgettable-reservoir"),
    "prioritised ring": ("mof-ring", "unforgettable-ring"),
    "hybrid reservoir": ("mof-reservoir", "unforgettable-reservoir"),
}
# A claim on writers says that, with every method, the first kind of each pair beats the second.
WRITER_CLAIMS = {
    "Prioritised writers beat the plain ring and reservoir": [("MoF", "plain"), ("UnForgettable", "plain")],
    "The hybrid reservoir is best": [("hybrid reservoir", "prioritised ring"), ("hybrid reservoir", "plain")],
    "Feature margin beats classification margin": [("MoF", "UnForgettable")],
}
POOLING = (
    "A kind of writer is the mean of its two. Writers are compared over the memory sizes run for all cells, "
    "and the regularisers with 1 slot a class."
)
TUNED = {"per-tuned-mnist": "permuted-mnist", "per-tuned-cifar": "split-cifar100"}
# The paper sets its baselines two to a row, with the second one's name in the middle columns.
BASELINE_ROWS = [("finetune", "ewc"), ("mas", "rwalk"), ("pnn", None), ("single-task", "multi-task")]
EACH_TASK = [final_accuracy(0, "accuracy_svhn", "SVHN %"), final_accuracy(1, "accuracy_cifar10", "CIFAR %")]

POOR_TARGETS = [
    PoorTarget(
        {"stream": "svhn-cifar10", "writer": "reservoir"},
        "The paper's plain reservoir on SVHN-CIFAR gets worse with ER as the memory grows, and is NaN with "
        "A-GEM: most likely a fault in its code.",
    ),
    PoorTarget(
        {"stream": "svhn-cifar10", "method": "pnn"},
        "OoM says that the paper's run was out of memory, which is no property of PNN.",
    ),
    PoorTarget(
        {"stream": "split-cifar100", "method": "mer"},
        "The paper's MER on Split CIFAR is said to be 10 points under the figure of Chaudhry et al. for the "
        "same protocol. Their figure has not been checked.",
    ),
]


def build(stored: pa.Table, seeds: int | None = None) -> Report:
    names = STREAMS | METHODS | WRITERS | BASELINES
    paper = Paper(stored, seeds, Path(__file__).with_name("published.csv"), names, POOR_TARGETS)
    cells = {n: paper.cells(f"per-table{n}", "method", "writer", "per_class") for n in range(3, 9)}
    tables = [table(number, some) for number, some in cells.items()]
    figures = [figure(paper, 1, cells[3]), figure(paper, 2, cells[4])]
    every = [cell for some in cells.values() for cell in some]
    made = [claim for stream in STREAMS for claim in claims(stream, pick(every, stream=stream))]
    gaps = agreement.table(every, STREAMS)
    judged = [verdicts(made, [POOLING]), evidence(made), gaps if gaps.records else None]
    tuned = [
        tuning.table(load(shipped()[sweep], Selection(seeds)), stored, f"{names[stream]}, tuned", names)
        for sweep, stream in TUNED.items()
    ]
    # A figure draws the runs of a table, and ends at its values.
    names_of = {3: "Table 3, Figure 1", 4: "Table 4, Figure 2"}
    parts = [
        Part(names_of.get(n, f"Table {n}"), subject(some), some, accuracies(some))
        for n, some in cells.items()
    ]
    return layout.report(TITLE, [overview.table(TITLE, parts), *tables, *figures, *judged, *tuned], every)


def sizes_of(cells: list[PaperCell]) -> list[int]:
    return [size for size in (1, 3, 5) if pick(cells, per_class=size)]


def subject(cells: list[PaperCell]) -> str:
    return f"{STREAMS[cells[0].cell.stream.name]}, {' and '.join(map(str, sizes_of(cells)))} per class"


def accuracies(cells: list[PaperCell]) -> list[Metric]:
    return EACH_TASK if cells[0].cell.stream.name == "svhn-cifar10" else [ACCURACY]


def table(number: int, cells: list[PaperCell]) -> Table:
    blocks = []
    for size in sizes_of(cells):
        sized = pick(cells, per_class=size)
        lines = [Line(name, pick(sized, writer=writer)) for writer, name in WRITERS.items()]
        blocks.append(Block(lines, f"{size} per class ({layout.slots(sized)})"))
    if pick(cells, method="finetune"):
        blocks.append(Block([baselines(cells, *pair) for pair in BASELINE_ROWS], "Baselines, with no memory"))
    title, metrics = f"{subject(cells)} and task", [*accuracies(cells), FORGETTING]
    return layout.table(number, title, "Episodic memory", dict.fromkeys(METHODS.values(), metrics), blocks)


def baselines(cells: list[PaperCell], left: str, right: str | None) -> Line:
    beside = [BASELINES[right], *pick(cells, method=right)] if right else ["", ""]
    return Line(BASELINES[left], [*pick(cells, method=left), *beside])


def figure(paper: Paper, number: int, cells: list[PaperCell]) -> Figure:
    panels = [
        layout.over_tasks(paper, name, pick(cells, method=m), by="writer") for m, name in METHODS.items()
    ]
    panels.append(layout.over_tasks(paper, "Baselines", pick(cells, writer=None), by="method"))
    title = f"{STREAMS[cells[0].cell.stream.name]}, accuracy after each task, 1 per class and task"
    caption = f"The grey strips hold the paper's final values, from its Table {number + 2}."
    return layout.figure(number, title, caption, cells, panels, columns=2)


def claims(stream: str, cells: list[PaperCell]) -> list[Claim]:
    sizes = [n for n in (1, 3, 5) if all(cell.done for cell in pick(cells, per_class=n))] or [1]

    def pooled(method: str, *writers: str) -> list[PaperCell]:
        return [
            c for w, n in product(writers, sizes) for c in pick(cells, method=method, writer=w, per_class=n)
        ]

    def sized(method: str, per_class: int) -> list[PaperCell]:
        return pick(cells, method=method, per_class=per_class)

    contrasts = {
        text: [
            Contrast(
                f"{name}: {first} − {second}", pooled(method, *KINDS[first]), pooled(method, *KINDS[second])
            )
            for (method, name), (first, second) in product(METHODS.items(), pairs)
        ]
        for text, pairs in WRITER_CLAIMS.items()
    }
    if stream == "permuted-mnist":
        leader = "mer", "mof-reservoir"
        contrasts["MER with MoF Reservoir leads"] = [
            Contrast(
                f"it − {METHODS[method]} with {WRITERS[writer]}", pooled(*leader), pooled(method, writer)
            )
            for method, writer in product(METHODS, WRITERS)
            if (method, writer) != leader
        ]
    contrasts["Replay beats the regularisers"] = [
        Contrast(f"{name} − {BASELINES[other]}", sized(method, 1), pick(cells, method=other))
        for (method, name), other in product(METHODS.items(), ("ewc", "mas", "rwalk"))
    ]
    contrasts["More memory helps"] = [
        Contrast(f"{name}: {more} per class − {less}", sized(method, more), sized(method, less))
        for (method, name), (less, more) in product(METHODS.items(), pairwise((1, 3, 5)))
    ]
    return [Claim(text, STREAMS[stream], some) for text, some in contrasts.items()]


if __name__ == "__main__":
    run_script(build, "prioritized-replay", __doc__)
