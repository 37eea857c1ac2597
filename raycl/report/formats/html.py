"""A report as one page that needs no other file, no network and no script."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from raycl.report.document import Entry, Figure, Report, Table, placed
from raycl.report.formats.charts import width

PIXELS_AN_INCH = 135

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2127; background: #fff; max-width: 70rem;
       margin: 0 auto; padding: 1.5rem 1.25rem 4rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; margin: 0 0 .5rem }
h2 { font-size: 1.15rem; margin: 0 0 .25rem }
p { margin: .3rem 0; max-width: 56rem }
a { color: #0060a0 }
nav { display: flex; flex-wrap: wrap; gap: .2rem 1.25rem; margin-top: 1rem }
section { margin-top: 2rem; padding-top: 1.25rem; border-top: 1px solid #dde1e6 }
img { display: block; max-width: 100%; margin: .75rem 0 }
.frame { overflow: auto; max-height: 90vh; width: fit-content; max-width: 100%; margin: .75rem 0;
         border-block: 2px solid #1c2127 }
table { border-spacing: 0; font-size: 14px; font-variant-numeric: tabular-nums; white-space: nowrap }
thead { position: sticky; top: 0; background: #fff }
th, td { padding: .15rem .6rem; text-align: left }
thead tr:last-child th, tbody:not(:last-child) tr:last-child td { border-bottom: 1px solid #8a929c }
tbody tr:hover { background: #f1f5f9 }
sup { font-size: 10px; line-height: 0; font-style: normal; color: #a33d00 }
.r sup { display: inline-block; width: 0 }
.r, .mean { text-align: right }
.c { text-align: center }
.mean { padding-right: 0 }
.spread { padding-left: 0; font-size: 12px; color: #59626d }
.quiet { font-style: italic; color: #59626d; padding-top: 0; padding-bottom: .4rem }
.strong { font-weight: 700 }
.note, .files { font-size: 13px; color: #59626d }
@media print { .frame { max-height: none } nav, .files { display: none } }
</style>"""


def document(report: Report, files: Mapping[str, bytes]) -> str:
    """`files` are the report's others, of which the PNGs go into the page."""
    lines = [_HEAD, f"<title>{escape(report.title)}</title>", f"<h1>{escape(report.title)}</h1>"]
    lines += (f"<p>{escape(line)}</p>" for line in report.lead)
    lines += [
        "<nav>",
        *(f'<a href="#{item.name}">{escape(item.heading)}</a>' for item in report.items),
        "</nav>",
    ]
    for item in report.items:
        lines += [
            f'<section id="{item.name}">',
            f"<h2>{escape(item.heading)}</h2>",
            f"<p>{escape(item.caption)}</p>",
        ]
        lines += _table(item) if isinstance(item, Table) else [_image(item, files[f"{item.name}.png"])]
        lines += (f'<p class="note">{_marks(mark)} {escape(text)}</p>' for text, mark in item.notes)
        names = ", ".join(name for name in files if name.rpartition(".")[0] == item.name)
        lines += [f'<p class="files">Files: {names}</p>', "</section>"]
    return "\n".join([*lines, "</html>", ""])


def _image(figure: Figure, png: bytes) -> str:
    source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
    return f'<img alt="{escape(figure.heading)}" width="{width(figure) * PIXELS_AN_INCH:.0f}" src="{source}">'


def _table(table: Table) -> Iterator[str]:
    spreads = table.spreads()
    yield '<div class="frame" tabindex="0"><table><thead>'
    yield from (_row(row, "th", table.align, spreads) for row in table.header)
    yield "</thead>"
    for rows, title in table.sections:
        yield "<tbody>"
        if title:
            yield f'<tr><th colspan="{len(spreads) + sum(spreads)}">{escape(title)}</th></tr>'
        yield from (_row(row, "td", table.align, spreads) for row in rows)
        yield "</tbody>"
    yield "</table></div>"


def _row(row: Sequence[Entry], tag: str, align: str, spreads: list[bool]) -> str:
    cells = []
    for column, entry in placed(row):
        text, marks = escape(entry.text), _marks(entry.marks)
        span = entry.span + sum(spreads[column : column + entry.span])
        if span == 1:
            cells.append(f'<{tag} class="{align[column]} {entry.style}">{text}{marks}</{tag}>')
        elif tag == "th" or entry.span > 1:
            cells.append(f'<{tag} class="c {entry.style}" colspan="{span}">{text}{marks}</{tag}>')
        else:
            spread = f"&nbsp;± {entry.spread}" if entry.spread else ""
            cells.append(f'<td class="mean {entry.style}">{text}</td><td class="spread">{spread}{marks}</td>')
    return f"<tr>{''.join(cells)}</tr>"


def _marks(marks: str) -> str:
    return f"<sup>{marks}</sup>" if marks else ""
