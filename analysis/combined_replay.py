"""Table 2 and Figures 6 to 8 of Combined Replay, and its claims, from the runs of cr-all."""

import dataclasses
from pathlib import Path

import pyarrow as pa

from raycl.analysis import layout, overview
from raycl.analysis.claims import Claim, Contrast, evidence, verdicts
from raycl.analysis.command import run_script
from raycl.analysis.layout import Block, Line
from raycl.analysis.overview import Part
from raycl.analysis.paper import Paper, PaperCell, PoorTarget, pick
from raycl.report.document import Figure, Panel, Report, Table
from raycl.report.scores import ACCURACY, FORGETTING

TITLE = "Combined Replay"
STREAMS = {"split-mnist": "MNIST", "cifar10-features": "CIFAR-10", "cifar100-features": "CIFAR-100"}
CR = "combined-replay"
METHODS = {CR: "CR", "ahb": "AHB", "ahbn": "AHBN", "icarl-fc": "iCaRL", "er": "ER"}

ENOUGH = "1 to 3 reinjections are enough"
FROM_NOISE = "CR gains from more noise"
TWICE = "0.8664 appears twice in the paper's table, so one of the two may be a slip."
NOT_ISOLATED = (
    "On MNIST, the source of the gain is judged against AHB and AHBN. That rules out noise and copies, but "
    "does not tell reinjection from the teacher's targets, which takes Figure 6's runs."
)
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
    made = claims(smallest, copies, noises)

    def judging(text: str, stream: str) -> list[Claim]:
        return [claim for claim in made if (claim.text, claim.stream) == (text, stream)]

    parts = [
        *(Part("Table 2", name, pick(smallest, stream=s), [FORGETTING]) for s, name in STREAMS.items()),
        Part("Figure 6", "CIFAR-10, reinjections", copies, claims=judging(ENOUGH, "CIFAR-10")),
        *(Part("Figure 7", f"{name}, buffer sizes", pick(sizes, stream=s)) for s, name in STREAMS.items()),
        Part("Figure 8", "MNIST, noise", noises, claims=judging(FROM_NOISE, "MNIST")),
    ]
    judged = [verdicts(made, [NOT_ISOLATED]), evidence(made)]
    shown = [overview.table(TITLE, parts), table2(smallest), *figures, *judged]
    return layout.report(TITLE, shown, [*smallest, *copies, *sizes, *noises])


def table2(cells: list[PaperCell]) -> Table:
    # The paper gives forgetting alone, by which a model that learns nothing is the best.
    block = Block([Line(name, pick(cells, method=method)) for method, name in METHODS.items()])
    title = "Accuracy and forgetting with a memory of one sample per class"
    metrics = [ACCURACY, dataclasses.replace(FORGETTING, digits=4)]
    return layout.table(2, title, "Method", dict.fromkeys(STREAMS.values(), metrics), [block])


def both(paper: Paper, title: str, cells: list[PaperCell], key: str, x_label: str) -> list[Panel]:
    return [layout.against(paper, title, cells, key, x_label, metric) for metric in (ACCURACY, FORGETTING)]


def figure6(paper: Paper, cells: list[PaperCell]) -> Figure:
    panels = both(paper, "", cells, "reinjections", "Reinjections (CR) or copies (others)")
    claim = "In the paper, 1 to 3 reinjections give all the gain, and copies do not move the baselines."
    return layout.figure(
        6, "Reinjections against copies on CIFAR-10, with 100 slots", claim, cells, panels, 2
    )


def figure7(paper: Paper, cells: list[PaperCell]) -> Figure:
    panels = []
    for letter, (stream, name) in zip("abc", STREAMS.items(), strict=True):
        own, title = pick(cells, stream=stream), f"({letter}) {name}"
        panels.append(layout.over_tasks(paper, f"{title}, 1 per class", pick(own, per_class=1), by="method"))
        panels += both(paper, title, own, "buffer_size", "Buffer size")
    claim = (
        "In the paper, CR leads ER and iCaRL by about 20 points with 100 slots on CIFAR-100, "
        "and all meet near 52% with 2,000."
    )
    return layout.figure(7, "Accuracy over tasks, and against the buffer size", claim, cells, panels, 3)


def figure8(paper: Paper, cells: list[PaperCell]) -> Figure:
    panels = both(paper, "", cells, "noise", "Noise strength")
    claim = "In the paper, CR rises with the noise; AHBN gains from 0.1 to 0.3 and loses beyond."
    figure = layout.figure(8, "The strength of the noise on MNIST, with 10 slots", claim, cells, panels, 2)
    return dataclasses.replace(figure, labels=list(METHODS.values()))


def claims(smallest: list[PaperCell], copies: list[PaperCell], noises: list[PaperCell]) -> list[Claim]:
    def table(stream: str, method: str = CR) -> list[PaperCell]:
        return pick(smallest, stream=stream, method=method)

    def fed_back(times: int, method: str = CR) -> list[PaperCell]:
        return pick(copies, method=method, reinjections=times)

    def noisy(*strengths: float) -> list[PaperCell]:
        return [cell for noise in strengths for cell in pick(noises, method=CR, noise=noise)]

    forgets_least = {
        name: [
            Contrast(f"forgetting of {other} − of CR", table(stream, method), table(stream), FORGETTING)
            for method, other in METHODS.items()
            if method != CR
        ]
        for stream, name in STREAMS.items()
    }
    from_reinjection = {
        "MNIST": [
            Contrast("CR with no noise − AHB", noisy(0), table("split-mnist", "ahb")),
            Contrast("CR − AHBN, over all noises", pick(noises, method=CR), pick(noises, method="ahbn")),
        ],
        "CIFAR-10": [
            Contrast("4 reinjections − none", fed_back(4), fed_back(0)),
            *(
                Contrast(f"CR − {METHODS[m]}, with 4 copies", fed_back(4), fed_back(4, m))
                for m in ("ahb", "ahbn")
            ),
        ],
    }
    enough = [Contrast("3 reinjections − 8, claimed to be over −2", fed_back(3), fed_back(8), margin=0.02)]
    from_noise = [
        Contrast("noise of 0.1 to 0.3 − of 0 to 0.05", noisy(0.1, 0.2, 0.3), noisy(0, 0.05)),
        Contrast("noise of 0.5 to 1 − of 0.1 to 0.3", noisy(0.5, 1), noisy(0.1, 0.2, 0.3)),
    ]
    contrasts = {
        "CR forgets least with tiny buffers": forgets_least,
        "The gain comes from reinjection, not from noise or copies": from_reinjection,
        ENOUGH: {"CIFAR-10": enough},
        FROM_NOISE: {"MNIST": from_noise},
    }
    return [Claim(text, stream, some) for text, each in contrasts.items() for stream, some in each.items()]


if __name__ == "__main__":
    run_script(build, "combined-replay", __doc__)
