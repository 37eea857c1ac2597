"""What a search found, as the text that the command prints."""

from collections.abc import Sequence

from raycl.report import fairness, footnotes, formatting, text
from raycl.report.cells import CellRuns, heading, mean_and_spread, spelt, telling_keys
from raycl.report.defaults import shown_settings
from raycl.report.statistics import LEVEL
from raycl.searching.halving import Halving
from raycl.searching.outcome import Outcome, can_widen, tested

SHOWN = 10  # the leading candidates in the table


def titles(halvings: Sequence[Halving]) -> list[str]:
    """The settings that tell the searches apart."""
    cells = [CellRuns(halving.search.entry.cell) for halving in halvings]
    keys = telling_keys([runs.settings for runs in cells])
    return [
        runs.marked(", ".join(f"{key} {runs.settings[key]}" for key in keys if key in runs.settings))
        for runs in cells
    ]


def as_text(halvings: Sequence[Halving]) -> str:
    sections = []
    for title, halving in zip(titles(halvings), halvings, strict=True):
        sections += [f"{title}: {_counts(halving)}", _ranking(halving)]
        sections += (
            _verdict(halving) if halving.winner else ["No winner: every candidate diverged or failed."]
        )
    if sum(bool(halving.winner) for halving in halvings) > 1:
        sections += _comparison(halvings)
    defaults = [CellRuns(halving.search.entry.cell) for halving in halvings]
    cells = [*defaults, *(runs for halving in halvings if halving.winner for runs in tested(halving))]
    notes = [*footnotes.plus_minus("".join(sections)), *_scoring(halvings, cells)]
    notes += [*footnotes.told_the_task(cells), *footnotes.caveats(cells)]
    return "\n\n".join([*sections, *["\n".join(notes)] * bool(notes)])


def _comparison(halvings: Sequence[Halving]) -> list[str]:
    """The winners side by side. All were tested on the same fresh seeds."""
    keys = telling_keys([halving.search.entry.cell.settings for halving in halvings])
    won = [halving for halving in halvings if halving.winner]
    labels = [
        [
            *map(h.search.entry.cell.settings.get, keys),
            spelt(h.best.settings, h.search.space),
            len(h.standings),
        ]
        for h in won
    ]
    header = [*keys, "winner", "candidates"]
    return [
        f"The winners, each from a budget of {formatting.plural(won[0].samples, 'candidate')}:",
        text.scores_table([tested(halving)[0] for halving in won], header, labels, split="test"),
    ]


def _scoring(halvings: Sequence[Halving], cells: Sequence[CellRuns]) -> list[str]:
    """The notes on unequal tasks, which hold for the rankings as for the tests."""
    unequal = [h for h in halvings if fairness.has_unequal_tasks(h.search.candidate({}).cell)]
    notes = [footnotes.POOLING if h.ranked_by == fairness.POOLED else footnotes.NO_POOLING for h in unequal]
    return list(dict.fromkeys([*notes, *footnotes.unequal_tasks(cells)]))


def _counts(halving: Halving) -> str:
    troubles = [standing.trouble for standing in halving.standings]
    counts = [formatting.plural(len(troubles), "candidate")]
    if len(troubles) < halving.samples and halving.winner:
        counts.append("which is the whole space")
    counts += [f"{troubles.count(kind)} {kind}" for kind in ("diverged", "failed") if kind in troubles]
    return ", ".join(counts) + "." + f" The best {SHOWN}:" * (len(troubles) > SHOWN)


def _ranking(halving: Halving) -> str:
    keys, defaults = halving.search.space, halving.search.candidate({}).cell.id
    rows, column = [], halving.ranked_by
    for standing in halving.ranking[:SHOWN]:
        cell = standing.candidate.cell
        accuracies = [] if standing.trouble else [row[column] for row in standing.rows]
        notes = ["winner"] * (standing is halving.winner) + ["defaults"] * (cell.id == defaults)
        note = ", ".join(filter(None, [*notes, standing.trouble]))
        accuracy = mean_and_spread(accuracies)
        rows.append([*map(cell.settings.get, keys), accuracy, len(standing.rows), note])
    return formatting.table([*keys, f"validation {heading(column)}", "seeds", "note"], rows)


def _verdict(halving: Halving) -> list[str]:
    both, outcome = tested(halving), Outcome.of(halving)
    shown = shown_settings(
        [runs.cell for runs in both], list(halving.search.space), halving.search.entry.given
    )
    labels = [
        [name, *map(runs.settings.get, shown.columns)]
        for name, runs in zip(("winner", "defaults"), both, strict=True)
    ]
    table = text.scores_table(both, ["on fresh seeds", *shown.columns], labels, split="test")
    return [
        "\n".join([table, *footnotes.in_every_row(shown)]),
        "\n".join([_difference(halving, outcome), *_edges(halving, outcome)]),
    ]


def _edges(halving: Halving, outcome: Outcome) -> list[str]:
    lines = []
    for key, edge in outcome.edges.items():
        line = f"The winner lies on the {edge} edge of the space in {key}"
        if can_widen(halving, key, edge):
            lines.append(f"{line}, so a wider space may hold a better value.")
        else:
            lines.append(f"{line}, but the setting itself goes no further.")
    return lines


def _difference(halving: Halving, outcome: Outcome) -> str:
    if halving.best.id == halving.search.entry.cell.id:
        return "The defaults won: no candidate beat them on the validation split."
    if not (found := outcome.gain):
        return "Winner minus defaults: unknown, since there is no fresh seed on which both are done."
    score = str(outcome.tested_by).replace("_", " ")
    line = f"Winner minus defaults: {100 * found.mean:+.1f} points of test {score}"
    if found.half_width is None:
        return f"{line}, on one seed, which gives no interval."
    low, high = (100 * (found.mean + sign * found.half_width) for sign in (-1, 1))
    line += f" ({LEVEL:.0%} interval {low:+.1f} to {high:+.1f}, paired over {found.n} seeds)."
    if left_out := len(halving.search.fresh_seeds) - found.n:
        line += f" That leaves out {formatting.plural(left_out, 'seed')} on which a run diverged or failed."
    return line + " The interval includes 0, so this may be chance." * (low <= 0 <= high)
