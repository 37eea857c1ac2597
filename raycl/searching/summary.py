"""What a search found, as numbers and as text."""

from collections.abc import Sequence

from raycl.component import Scalar
from raycl.report import formatting, text
from raycl.report.cells import CellRuns, mean_and_spread, telling_keys
from raycl.report.statistics import LEVEL, Paired, paired
from raycl.searching.halving import Halving
from raycl.spec import Cell, RunSpec

SHOWN = 10  # the leading candidates in the table


def values(halving: Halving, cell: Cell) -> dict[str, Scalar]:
    """The searched settings that a cell uses."""
    return {key: cell.settings[key] for key in halving.search.space if key in cell.settings}


def tested(halving: Halving) -> list[CellRuns]:
    """The winner and the defaults, on the test set."""
    return [
        CellRuns(cell, {seed: halving.rows[RunSpec(cell, seed).id] for seed in halving.search.fresh_seeds})
        for cell in (halving.best, halving.search.entry.cell)
    ]


def gain(halving: Halving) -> Paired | None:
    """The winner's test accuracy less the defaults', over the fresh seeds on which both are done."""
    winner, defaults = (
        {seed: row["accuracy"] for seed, row in runs.rows.items() if row["status"] == "done"}
        for runs in tested(halving)
    )
    return paired(winner, defaults)


def titles(halvings: Sequence[Halving]) -> list[str]:
    """The settings that tell the searches apart."""
    cells = [halving.search.entry.cell.settings for halving in halvings]
    keys = telling_keys(cells)
    return [", ".join(f"{key} {cell[key]}" for key in keys if key in cell) for cell in cells]


def summary(halvings: Sequence[Halving]) -> str:
    sections = []
    for title, halving in zip(titles(halvings), halvings, strict=True):
        sections += [f"{title}: {_counts(halving)}", _ranking(halving)]
        sections += (
            _verdict(halving) if halving.winner else ["No winner: every candidate diverged or failed."]
        )
    caveats = text.caveats([runs for halving in halvings if halving.winner for runs in tested(halving)])
    return "\n\n".join([*sections, *(["\n".join(caveats)] if caveats else [])])


def _counts(halving: Halving) -> str:
    troubles = [standing.trouble for standing in halving.standings]
    counts = [formatting.plural(len(troubles), "candidate")]
    if len(troubles) < halving.samples and halving.winner:
        counts.append("which is the whole space")
    counts += [f"{troubles.count(kind)} {kind}" for kind in ("diverged", "failed") if kind in troubles]
    return ", ".join(counts) + "." + f" The best {SHOWN}:" * (len(troubles) > SHOWN)


def _ranking(halving: Halving) -> str:
    keys, defaults = halving.search.space, halving.search.candidate({}).cell.id
    rows = []
    for standing in halving.ranking[:SHOWN]:
        cell = standing.candidate.cell
        accuracies = [] if standing.trouble else [row["accuracy"] for row in standing.rows]
        notes = ["winner"] * (standing is halving.winner) + ["defaults"] * (cell.id == defaults)
        note = ", ".join(filter(None, [*notes, standing.trouble]))
        accuracy = mean_and_spread(accuracies, 100, 1)
        rows.append([*map(cell.settings.get, keys), accuracy, len(standing.rows), note])
    return formatting.table([*keys, "validation accuracy %", "seeds", "note"], rows)


def _verdict(halving: Halving) -> list[str]:
    keys = halving.search.space
    rows = [
        [
            name,
            *map(runs.cell.settings.get, keys),
            mean_and_spread(runs.values("accuracy"), 100, 1),
            mean_and_spread(runs.values("forgetting"), 1, 3),
            runs.count("done"),
            ", ".join(runs.notes),
        ]
        for name, runs in zip(("winner", "defaults"), tested(halving), strict=True)
    ]
    header = ["on fresh seeds", *keys, "test accuracy %", "forgetting", "seeds", "note"]
    return [formatting.table(header, rows), _difference(halving)]


def _difference(halving: Halving) -> str:
    if halving.best.id == halving.search.entry.cell.id:
        return "The defaults won: no candidate beat them on the validation split."
    if not (found := gain(halving)):
        return "Winner minus defaults: unknown, since there is no fresh seed on which both are done."
    line = f"Winner minus defaults: {100 * found.mean:+.1f} points of test accuracy"
    if found.half_width is None:
        return f"{line}, on one seed, which gives no interval."
    low, high = (100 * (found.mean + sign * found.half_width) for sign in (-1, 1))
    line += f" ({LEVEL:.0%} interval {low:+.1f} to {high:+.1f}, paired over {found.n} seeds)."
    if left_out := len(halving.search.fresh_seeds) - found.n:
        line += f" That leaves out {formatting.plural(left_out, 'seed')} on which a run diverged or failed."
    return line + " The interval includes 0, so this may be chance." * (low <= 0 <= high)
