"""What a reader must be told of a paper's cells: which are reduced, missing, failed or diverged."""

from collections.abc import Sequence
from string import ascii_lowercase

from raycl.analysis.paper import PaperCell
from raycl.grouping import groups
from raycl.report.cells import GAPS
from raycl.report.document import Note

_MISSING = "Missing"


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
        for reason in dict.fromkeys(cell.poor_target for cell in cells if cell.poor_target and marked):
            self._add(reason, f"A poor target. {reason}", marked)

    def of_ours(self, cell: PaperCell) -> str:
        return ",".join(sorted(self._marks[remark] for remark in footnotes(cell) if remark in self._marks))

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
