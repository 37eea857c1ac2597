"""A report as a folder of files."""

import os
from pathlib import Path

from raycl.errors import InputError
from raycl.files import stem
from raycl.report.document import Figure, Report, Table
from raycl.report.formats import charts, html, latex, markdown
from raycl.report.formatting import as_csv

DEFAULT_PARENT = "raycl-report"
# The names of the files that raycl wrote in a folder. It replaces or removes those, and no others.
OURS = ".raycl-files"


def default_folder(name: str) -> Path:
    return Path(DEFAULT_PARENT, stem(name))


def write(report: Report, out: str | os.PathLike[str]) -> Path:
    """Write every file of a report, and return the path of its page."""
    folder = Path(out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        listing = folder / OURS
        earlier = set(listing.read_text("utf-8").split()) if listing.exists() else set()
        present = {file.name for file in folder.iterdir()}
        files = _files(report)
        if foreign := [name for name in files if name not in earlier and (folder / name).exists()]:
            raise InputError(
                f"--out: {folder / foreign[0]} is not from a report, and would be replaced. "
                "Move it, or name another folder"
            )
        for name in earlier & present - files.keys():  # a stale figure would pass for one of this report's
            (folder / name).unlink()
        listing.write_text("\n".join(files) + "\n", "utf-8")
        for name, content in files.items():
            (folder / name).write_bytes(content)
    except FileExistsError:
        raise InputError(f"--out: {folder} is a file, not a folder") from None
    except OSError as error:
        raise InputError(f"--out: cannot write to {folder}: {error.strerror}") from None
    return folder / "index.html"


def _files(report: Report) -> dict[str, bytes]:
    files = {"report.md": markdown.document(report).encode(), "report.tex": latex.document(report).encode()}
    for item in report.items:
        files |= item_files(item)
    return files | {"index.html": html.document(report, files).encode()}


def item_files(item: Table | Figure) -> dict[str, bytes]:
    files = charts.pictures(item) if isinstance(item, Figure) else {"md": markdown.item(item).encode()}
    files["tex"] = latex.item(item).encode()
    if item.records:
        files["csv"] = _csv(item).encode()
    return {f"{item.name}.{kind}": content for kind, content in files.items()}


def _csv(item: Table | Figure) -> str:
    columns = list(dict.fromkeys(key for record in item.records for key in record))
    caveats = {"caveats": " ".join(item.caveats)} if item.caveats else {}
    return as_csv([*columns, *caveats], ([*map(r.get, columns), *caveats.values()] for r in item.records))
