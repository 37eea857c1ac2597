"""What a reader must be told of a paper's cells: which are reduced, missing or told the task."""

from collections.abc import Sequence
from string import ascii_lowercase

from raycl.analysis.paper import PaperCell
from raycl.grouping import groups
from raycl.report.cells import GAPS
from raycl.report.document import Note
from raycl.report.fairness import is_told_unlike_others

_MISSING = "Missing"
_TOLD = "Told the task of each test row, which the other methods are not."


def footnotes(cell: PaperCell) -> list[str]:
    seeds, missing = len(cell.rows), cell.count("missing")
    if missing == seeds:
        return [_MISSING]
    found = [f"Reduced ({cell.reduction})"] if cell.reduction else []
    if missing:
        found.append(f"Only {seeds - missing} of {seeds} seeds run")
    for status in ("failed", "diverged"):
        if count := cell.count(status):
            found.append(
                f"{count} of {seeds} seeds {status}" + ", and left out of the mean" * bool(cell.done)
            )
    return found


def gap(cell: PaperCell) -> str:
    """Why a cell has no score."""
    return next(status for status in reversed(GAPS) if cell.count(status))


class Footnotes:
    """The notes of one table or figure. A remark that holds for only some cells with a score gets a mark."""

    def __init__(self, cells: Sequence[PaperCell], marked: bool) -> None:
        having: dict[str, list[PaperCell]] = {}
        for cell in cells:
            for remark in footnotes(cell):
                having.setdefault(remark, []).append(cell)
        self.notes: list[Note] = []
        self._marks: dict[str, str] = {}
        for remark, some in sorted(having.items(), key=lambda pair: not pair[0].startswith("Reduced")):
            if len(some) == len(cells):
                self._add(remark, f"{remark}: every cell.", marked=False)
            elif remark != _MISSING and len(some) == len(cells) - len(having.get(_MISSING, ())):
                self._add(remark, f"{remark}: every cell that has runs.", marked=False)
            else:
                self._add(remark, f"{remark}: {_names(some, cells)}.", marked and any(c.done for c in some))
        self.warnings = [note.text for note in self.notes]
        if marked and any(is_told_unlike_others(cell.cell) for cell in cells):
            self._add(_TOLD, _TOLD, marked)  # a figure's legend says it
        for reason in dict.fromkeys(cell.poor_target for cell in cells if cell.poor_target and marked):
            self._add(reason, f"A poor target. {reason}", marked)

    def of_ours(self, cell: PaperCell) -> str:
        remarks = footnotes(cell) + [_TOLD] * is_told_unlike_others(cell.cell)
        return ",".join(sorted(self._marks[remark] for remark in remarks if remark in self._marks))

    def of_published(self, cell: PaperCell) -> str:
        return self._marks.get(cell.poor_target, "")

    def _add(self, key: str, text: str, marked: bool) -> None:
        if marked:
            repeats, letter = divmod(len(self._marks), len(ascii_lowercase))
            self._marks[key] = ascii_lowercase[letter] * (repeats + 1)
        self.notes.append(Note(text, self._marks.get(key, "")))


def _names(some: Sequence[PaperCell], among: Sequence[PaperCell], depth: int = 0) -> str:
    """Such as "ER (Ring, Reservoir), MER", where MER stands for all of its cells."""
    parts = []
    for whole in groups(among, lambda cell: cell.name[depth]):
        word = whole[0].name[depth]
        if alike := [cell for cell in some if cell.name[depth] == word]:
            parts.append(word if len(alike) == len(whole) else f"{word} ({_names(alike, whole, depth + 1)})")
    return ", ".join(parts)
