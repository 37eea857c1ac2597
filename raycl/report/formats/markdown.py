"""A report as Markdown, in GitHub's dialect."""

import re
from collections.abc import Sequence

from raycl.report.document import Entry, Figure, Report, Table, placed

# An underscore inside a word is never markup.
_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])")


def escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))


def document(report: Report) -> str:
    parts = [f"# {escaped(report.title)}\n", *(f"{escaped(line)}\n" for line in report.lead)]
    return "\n".join([*parts, *map(item, report.items)])


def item(shown: Table | Figure) -> str:
    body = _table(shown) if isinstance(shown, Table) else f"![{escaped(shown.heading)}]({shown.name}.png)"
    notes = "\n".join(f"- {_marks(mark)}{' ' * bool(mark)}{escaped(text)}" for text, mark in shown.notes)
    return (
        "\n\n".join(filter(None, [f"## {escaped(shown.heading)}", escaped(shown.caption), body, notes]))
        + "\n"
    )


def _table(table: Table) -> str:
    # Markdown has one header row and no spans, so each column gets all the headings above it.
    header = [""] * len(table.align)
    for row in table.header:
        for first, entry in placed(row):
            for column in range(first, first + entry.span):
                header[column] = f"{header[column]} {escaped(entry.text)}".strip()
    rows = [header]
    for section in table.sections:
        titles = [[Entry(section.title, span=len(header), style="strong")]] if section.title else []
        rows += map(_row, [*titles, *section.rows])
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(
        1,
        ["-" * (n - 1) + (":" if side == "r" else "-") for n, side in zip(widths, table.align, strict=True)],
    )
    pads = [str.rjust if side == "r" else str.ljust for side in table.align]
    return "\n".join(
        f"| {' | '.join(pad(text, n) for text, pad, n in zip(row, pads, widths, strict=True))} |"
        for row in rows
    )


def _row(entries: Sequence[Entry]) -> list[str]:
    return [text for entry in entries for text in [_entry(entry), *[""] * (entry.span - 1)]]


def _entry(entry: Entry) -> str:
    text = escaped(entry.text) + (f" ± {entry.spread}" if entry.spread else "")
    stars = {"plain": "", "quiet": "*", "strong": "**"}[entry.style] if text else ""
    return f"{stars}{text}{stars}{_marks(entry.marks)}"


def _marks(marks: str) -> str:
    return f"<sup>{marks}</sup>" if marks else ""
