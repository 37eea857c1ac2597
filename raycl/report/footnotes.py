"""What a reader must be told beside a sweep's scores, a sentence or two each. Every format prints these."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import itemgetter

from raycl.component import Scalar
from raycl.data import backbone
from raycl.grouping import groups
from raycl.report import fairness
from raycl.report.cells import CellRuns, score_columns, typed, varying
from raycl.report.defaults import ShownSettings
from raycl.sweep.settings import REGISTRIES

_NOT_OWN = "The {} {} is a plug-in, not raycl's own of that name."

TRAINING_KEYS = ("lr", "epochs", "optimizer", "hidden", "replay_batch", "write_after")
POOLING = (
    "Tasks are unequal, so pooled accuracy leads: the share of all test rows that are right. "
    "Accuracy is the mean over tasks, in which a small task counts as much as a large one."
)
NO_POOLING = (
    "Tasks are unequal, but some runs are older than the column pooled_accuracy. Those are shown and "
    "compared by accuracy, the mean over tasks, in which a small task counts as much as a large one. "
    "Run them into a new store to get it."
)


def of_table(cells: Sequence[CellRuns], shown: ShownSettings) -> list[str]:
    return [
        *in_every_row(shown),
        *unequal_tasks(cells),
        *told_the_task(cells),
        *unequal_training(cells, shown.columns),
        *caveats(cells),
    ]


def plus_minus(printed: str) -> list[str]:
    """For text that holds tables of `mean_and_spread`."""
    return ["± is the standard deviation over seeds."] * ("±" in printed)


def in_every_row(shown: ShownSettings) -> list[str]:
    return [f"In every row: {shown.shared}."] * bool(shown.shared)


def unequal_tasks(cells: Sequence[CellRuns]) -> list[str]:
    pooled, older = fairness.POOLED in score_columns(cells), any(runs.lacks_pooled for runs in cells)
    return [POOLING] * pooled + [NO_POOLING] * older


def told_the_task(cells: Sequence[CellRuns]) -> list[str]:
    lines = []
    if methods := _listed(r.method_name for r in cells if fairness.is_told_unlike_others(r.cell)):
        lines.append(
            f"Told the task: {methods}. Such a method is given each test row's task, which is an easier "
            "problem, so it is not tested against methods that are not."
        )
    if streams := _listed(runs.cell.stream.name for runs in cells if runs.cell.stream.heads):
        lines.append(f"On {streams}, each task has its own head, so every method is told the task.")
    return lines


def unequal_training(cells: Sequence[CellRuns], shown: Collection[str]) -> list[str]:
    """Settings that no column shows and in which methods differ. A gap between them may be due to these."""
    lines = []
    streams = groups((runs.shown_settings for runs in cells), lambda settings: settings["stream"])
    for stream in streams:
        for key in (key for key in varying(stream) if key in TRAINING_KEYS and key not in shown):
            values = "; ".join(
                f"{typed(alike[0][key])} for {_listed(_holder(settings, key, stream) for settings in alike)}"
                for alike in groups((s for s in stream if key in s), itemgetter(key))
            )
            where = f" on {stream[0]['stream']}" * (len(streams) > 1)
            lines.append(f"Methods differ in {key}{where}: {values}.")
    return lines


def _holder(settings: Mapping[str, Scalar], key: str, stream: Sequence[Mapping[str, Scalar]]) -> str:
    """A cell's method, and its memory's size if the method's value for a setting depends on that."""
    own = [other for other in stream if other["method"] == settings["method"]]
    by_size = {key, "buffer_size"} <= set(varying(own))
    return (
        f"{settings['method']} with {settings['buffer_size']} slots" if by_size else str(settings["method"])
    )


def plug_ins(parts: Iterable[tuple[str, str]]) -> list[str]:
    """`parts` are the kind and the name of each plug-in that has taken a built-in's name."""
    return [_NOT_OWN.format(REGISTRIES[kind].noun, name) for kind, name in dict.fromkeys(parts)]


def caveats(cells: Sequence[CellRuns]) -> list[str]:
    """How the runs or their data are not what they seem. One that holds for only some data names it."""
    lines = plug_ins(
        (kind, part.name)
        for runs in cells
        for kind, part in runs.cell.parts.items()
        if kind in REGISTRIES and REGISTRIES[kind].replaces_built_in(type(part))
    )
    chosen = (runs.cell.source.features and runs.cell.source.features.backbone for runs in cells)
    names = dict.fromkeys(own.name for own in chosen if own and backbone.replaces_built_in(type(own)))
    lines += [_NOT_OWN.format(backbone.noun, name) for name in names]
    if departures := sorted({key for runs in cells for key in runs.cell.departures}):
        lines.append(f"Reduced runs depart from their paper in: {', '.join(departures)}.")
    having: dict[str, list[str]] = {}
    for runs in cells:
        for caveat in dict.fromkeys(caveat for part in runs.cell.source.parts for caveat in part.caveats):
            having.setdefault(caveat, []).append(runs.cell.stream.dataset)
    for caveat, datasets in having.items():
        lines.append(caveat if len(datasets) == len(cells) else f"{_listed(datasets)}: {caveat}")
    if validated := sum(runs.cell.source.validation for runs in cells):
        which = "Scores" if validated == len(cells) else "The scores of cells with score_on=validation"
        lines.append(f"{which} are on rows held out of the training data, not on the test set.")
    return lines


def _listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
