"""Tables 2 and 5 of Dark Experience Replay, and CIFAR-100, from the runs of der-* and online-cifar100."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from raycl.analysis import agreement, layout, overview
from raycl.analysis.command import run_script
from raycl.analysis.layout import Block, Line
from raycl.analysis.overview import Part
from raycl.analysis.paper import Paper, PaperCell, PoorTarget, pick
from raycl.grouping import groups
from raycl.methods import method
from raycl.report import scores
from raycl.report.document import Report, Table
from raycl.report.scores import ACCURACY, ANYTIME, FORGETTING_PERCENT, WORST_CASE, Metric

TITLE = "Dark Experience Replay"
CLOSE = 0.025
MNIST, CIFAR10, CIFAR100 = "der-split-mnist", "der-split-cifar10", "der-split-cifar100"
PERMUTED, ROTATED, ONLINE = "der-permuted-mnist", "der-rotated-mnist", "split"
STREAMS = {
    MNIST: "Split MNIST",
    CIFAR10: "Split CIFAR-10",
    PERMUTED: "Permuted MNIST",
    ROTATED: "Rotated MNIST",
    CIFAR100: "Split CIFAR-100",
    ONLINE: "Online CIFAR-100",
}
METHODS = {part.name: part.printed_name for part in method.built_in.values()} | {
    "multi-task": "JOINT",
    "finetune": "SGD",
}

CLASS_IL, DOMAIN_IL = (replace(ACCURACY, title=title) for title in ("Class-IL", "Domain-IL"))
SPLIT = [CLASS_IL, replace(scores.TASK_IL, title="Task-IL")]
TABLE2 = {MNIST: SPLIT, CIFAR10: SPLIT, PERMUTED: [DOMAIN_IL], ROTATED: [DOMAIN_IL]}
ONLINE_SCORES = [ACCURACY, ANYTIME, WORST_CASE, FORGETTING_PERCENT]
# What a reduced run of online-cifar100 may change.
REDUCIBLE = {"dataset", "tasks", "train_rows", "test_rows", "eval_every", "updates", "width", "buffer_size"}

POOR_TARGETS = [
    PoorTarget(
        {"stream": MNIST, "method": "icarl"},
        "The paper's code casts iCaRL's MNIST exemplars from [0, 1] to bytes, which nearly blanks them. "
        "That was read from the code, and not run.",
    )
]
NAMES = "JOINT is multi-task, and SGD is finetune."
FROM_TABLE4 = "The paper has Split MNIST in its Table 4. Its Table 2 averages ten runs."
COUNTED = "The values are those of the three MNIST streams, without iCaRL's, which are a poor target."
ONE_EPOCH = "Ours use the settings of 50 epochs, since the paper's own for this table were not found."
SECOND_HAND = (
    "The published values are from Table I of Boschini et al. (2022), and second-hand: they were copied from "
    "a quotation of that table, which published.csv names."
)


def build(stored: pa.Table, seeds: int | None = None) -> Report:
    paper = Paper(stored, seeds, Path(__file__).with_name("published.csv"), STREAMS | METHODS, POOR_TARGETS)
    named_by = "stream", "method", "buffer_size"
    mnist, cifar10, cifar100 = (paper.cells(f"der-{s}", *named_by) for s in ("mnist", "cifar10", "cifar100"))
    one_epoch = paper.cells("der-cifar10", *named_by, protocol={"epochs": 1})
    one_epoch = [cell for cell in one_epoch if cell.published]
    online = paper.cells("online-cifar100", "method", reducible=REDUCIBLE)
    main = [*mnist, *cifar10]

    parts = [
        *(
            Part("Table 4" if s == MNIST else "Table 2", STREAMS[s], pick(main, stream=s), TABLE2[s])
            for s in TABLE2
        ),
        Part("Table 5", f"{STREAMS[CIFAR10]}, one epoch", one_epoch, [CLASS_IL]),
        Part("X-DER's Table I", STREAMS[CIFAR100], cifar100, [CLASS_IL]),
        Part("", STREAMS[ONLINE], online),
    ]
    counted = [cell for cell in mnist if not cell.poor_target]
    meanings = [ANYTIME.meaning, WORST_CASE.meaning]
    items = [
        overview.table(TITLE, parts, CLOSE),
        table(2, "Final accuracy in percent", full(main), TABLE2, [NAMES, FROM_TABLE4]),
        agreement.table(counted, STREAMS, SPLIT, CLOSE, [COUNTED]),
        table(5, "CIFAR-10 with one epoch a task", one_epoch, {CIFAR10: [CLASS_IL]}, [ONE_EPOCH]),
        table("cifar100", STREAMS[CIFAR100], full(cifar100), {CIFAR100: SPLIT}, [NAMES, SECOND_HAND]),
        reduced([*main, *cifar100]),
        table("online", STREAMS[ONLINE], online, {ONLINE: ONLINE_SCORES}, meanings),
    ]
    return layout.report(TITLE, items, [*main, *one_epoch, *cifar100, *online])


def full(cells: Sequence[PaperCell]) -> list[PaperCell]:
    return [cell.unless_reduced() for cell in cells]


def reduced(cells: Sequence[PaperCell]) -> Table:
    """Reduced runs have a table of their own, with no published value."""
    own = [replace(cell, published={}, poor_target="") for cell in cells if cell.reduction]
    streams = {s: metrics for s, metrics in (TABLE2 | {CIFAR100: SPLIT}).items() if pick(own, stream=s)}
    return table("reduced", "Runs short of the paper's protocol", own, streams, [NAMES] * bool(own))


def table(
    name: int | str,
    title: str,
    cells: Sequence[PaperCell],
    streams: Mapping[str, Sequence[Metric]],
    notes: Sequence[str],
) -> Table:
    """A block for each size of the memory, with methods down and streams across."""

    def slots(cell: PaperCell) -> int:
        return int(cell.settings.get("buffer_size") or 0)

    def line(alike: Sequence[PaperCell]) -> Line:
        placed = {str(cell.settings["stream"]): cell for cell in alike}
        return Line(METHODS[alike[0].cell.method.name], [placed.get(stream, "–") for stream in streams])

    blocks = [
        Block(
            [line(alike) for alike in groups(sized, lambda cell: cell.cell.method.name)],
            f"{slots(sized[0]):,} slots" if slots(sized[0]) else "No memory",
        )
        for sized in groups(sorted(cells, key=slots), slots)
    ]
    return layout.table(name, title, "Method", {STREAMS[s]: streams[s] for s in streams}, blocks, notes)


if __name__ == "__main__":
    run_script(build, "dark-experience", __doc__)
