"""A report as LaTeX that pdflatex compiles with booktabs and graphicx alone."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from raycl.report.document import Entry, Figure, Item, Note, Report, Section, Table, placed
from raycl.report.formats.charts import printed_in_full

ROWS_A_PAGE = 40
ONE_COLUMN = 60  # letters that fit across one column of a two-column paper

_GAP = r"@{\hspace{14pt}}"
_SYMBOLS = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    # After the \\ that ends a row, these would be read as its options.
    **{"[": "{[}", "]": "{]}", "*": "{*}", "`": r"\`{}"},
    **{"−": "$-$", "–": "--", "—": "---", "±": r"$\pm$", "×": r"$\times$", "…": r"\dots{}", "’": "'"},
    **{letter: letter for letter in "ßæÆœŒøØłŁ"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"


def escaped(text: str) -> str:
    letters = unicodedata.normalize("NFC", " ".join(text.split()))
    # The lookahead keeps `--set` from becoming a dash.
    return re.sub(r"[^\w .,:;=+()/'!?@-]|[^\x00-\x7f]|_|-(?=-)", lambda found: _letter(found[0]), letters)


def _letter(letter: str) -> str:
    if letter == "-":
        return "-{}"
    if letter in _SYMBOLS:
        return _SYMBOLS[letter]
    if letter in _GREEK:
        name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        return f"$\\{name.title() if letter.isupper() else name}$"
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if base.isascii() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{base}}}"
    # pdflatex stops at a letter that its fonts lack, so such a one is shown by its number.
    return f"{{[}}U+{ord(letter):04X}{{]}}"


def document(report: Report) -> str:
    """A whole document, which inputs each item's own file."""
    lines = [
        r"\documentclass{article}",
        r"\usepackage[a4paper,margin=18mm]{geometry}",
        r"\usepackage{booktabs,graphicx}",
        r"\makeatletter\setlength{\@fptop}{0pt}\makeatother",
        r"\begin{document}\sloppy",
        rf"\section*{{{escaped(report.title)}}}",
        *(rf"\noindent {escaped(line)}\par\smallskip" for line in report.lead),
    ]
    for shown in report.items:
        if shown.number:
            lines.append(rf"\setcounter{{{shown.kind}}}{{{shown.number - 1}}}")
        lines.append(rf"\input{{{shown.name}.tex}}")
    return "\n".join([*lines, r"\end{document}", ""])


def item(shown: Table | Figure) -> str:
    """A float, to be input into a paper."""
    body = _table(shown) if isinstance(shown, Table) else _figure(shown)
    return "\n".join([r"% Written by raycl. It needs \usepackage{booktabs,graphicx}.", *body, ""])


def _fitted(*content: str) -> list[str]:
    """At its own size, unless that is wider than the text."""
    return [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *content, "}"]


def _caption(shown: Item) -> str:
    return rf"\caption{{{escaped(shown.title)}. {escaped(shown.caption)}}}\label{{{shown.kind}:{shown.name}}}"


def _notes(shown: Iterable[Note]) -> list[str]:
    notes = [rf"\textsuperscript{{{mark}}}\," * bool(mark) + rf"{escaped(text)}\par" for text, mark in shown]
    return notes and [r"\par\smallskip{\scriptsize\raggedright", *notes, "}"]


def _figure(figure: Figure) -> list[str]:
    kind = "figure*" if len(figure.panels or figure.heatmaps) > 1 else "figure"
    notes = [note for note in figure.notes if note.text not in printed_in_full(figure)]
    height = r"\ifdim\height>.8\textheight.8\textheight\else\height\fi"  # the caption needs the rest
    picture = _fitted(rf"\resizebox{{!}}{{{height}}}{{\includegraphics{{{figure.name}.pdf}}}}%")
    return [
        rf"\begin{{{kind}}}[!htbp]\centering",
        *picture,
        _caption(figure),
        *_notes(notes),
        rf"\end{{{kind}}}",
    ]


def _table(table: Table) -> Iterator[str]:
    spreads = table.spreads()
    columns = ["r@{}l" if two else side for side, two in zip(table.align, spreads, strict=True)]
    for column, entry in placed(table.header[0]):
        if entry.span > 1:  # groups of columns stand apart
            columns[column] = _GAP + columns[column]
    rows = (row for section in table.sections for row in (*table.header, *section.rows))
    letters = max((sum(len(e.text) + len(e.spread) + 2 for e in row) for row in rows), default=0)
    kind = "table*" if letters > ONE_COLUMN else "table"
    pages = _pages(table.sections)
    for number, sections in enumerate(pages):
        if number:
            yield r"\clearpage\addtocounter{table}{-1}"
        yield rf"\begin{{{kind}}}[!htbp]\centering"
        continued = f"{table.title}, continued." + f" {table.caption}" * any(spreads)  # it says what ± is
        yield rf"\caption{{{escaped(continued)}}}" if number else _caption(table)
        yield r"\medskip\small\setlength{\tabcolsep}{4pt}"
        lines = [rf"\begin{{tabular}}{{{''.join(columns)}}}", r"\toprule", *_header(table, spreads)]
        for section in sections:
            lines.append(r"\midrule")
            if section.title:
                title = rf"\textbf{{{escaped(section.title)}}}"
                lines.append(rf"\multicolumn{{{len(spreads) + sum(spreads)}}}{{l}}{{{title}}} \\")
            lines += (_row(row, spreads) for row in section.rows)
        yield from _fitted(*lines, r"\bottomrule", r"\end{tabular}%")
        yield from _notes(table.notes) if number == len(pages) - 1 else ()
        yield rf"\end{{{kind}}}"


def _pages(sections: Sequence[Section]) -> list[list[Section]]:
    """A float cannot break across pages, so a long table becomes several."""
    pages: list[list[Section]] = [[]]
    room = ROWS_A_PAGE
    for rows, title in sections:
        if title and not rows:
            pages[-1].append(Section(rows, title))
        while rows:
            if room < min(3, len(rows)):
                pages.append([])
                room = ROWS_A_PAGE
            pages[-1].append(Section(rows[:room], title))
            rows, room = rows[room:], room - len(rows[:room]) - 1
    return pages


def _header(table: Table, spreads: list[bool]) -> Iterator[str]:
    for row in table.header:
        cells, rules = [], []
        for column, entry in placed(row):
            first, width = column + sum(spreads[:column]) + 1, _width(column, entry, spreads)
            # The gap before a group is part of the column to its left.
            gap = entry.span > 1 and column + entry.span < len(spreads)
            cells.append(
                rf"\multicolumn{{{width}}}{{c{_GAP * gap}}}{{{_text(entry)}}}" if width > 1 else _text(entry)
            )
            if entry.span > 1:
                rules.append(rf"\cmidrule(r{{{14 if gap else 4}pt}}){{{first}-{first + width - 1}}}")
        yield " & ".join(cells) + r" \\" + "".join(rules)


def _row(row: Sequence[Entry], spreads: list[bool]) -> str:
    cells = []
    for column, entry in placed(row):
        marks = rf"\textsuperscript{{{entry.marks}}}" if entry.marks else ""
        if entry.span > 1:
            cells.append(rf"\multicolumn{{{_width(column, entry, spreads)}}}{{c}}{{{_text(entry)}{marks}}}")
        elif spreads[column]:
            cells += [
                _text(entry),
                (rf"{{\scriptsize\,$\pm$\,{entry.spread}}}" if entry.spread else "") + marks,
            ]
        else:  # marks hang into the margin, so that the digits stay in line
            cells.append(_text(entry) + (marks and rf"\rlap{{{marks}}}"))
    # A published row stays close to the row of ours that it belongs to.
    return " & ".join(cells) + (r" \\[2pt]" if row[-1].style == "quiet" else r" \\")


def _width(column: int, entry: Entry, spreads: list[bool]) -> int:
    return entry.span + sum(spreads[column : column + entry.span])


def _text(entry: Entry) -> str:
    command = {"plain": "", "quiet": "textsl", "strong": "textbf"}[entry.style]
    return rf"\{command}{{{escaped(entry.text)}}}" if command and entry.text else escaped(entry.text)
