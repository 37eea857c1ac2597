"""Rewrite analysis/results and the tables of docs/results*.md from analysis/store. It trains nothing.

python analysis/regenerate.py
"""

import dataclasses
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import combined_replay
import dark_experience
import prioritized_replay

from raycl.report.cells import spelt
from raycl.report.document import Figure, Report, Table
from raycl.report.formats import folder, markdown
from raycl.report.sweep import assembly
from raycl.searching import plot, summary
from raycl.searching.definition import load_searches
from raycl.searching.halving import Halving
from raycl.searching.history import History
from raycl.store import Store
from raycl.sweep import Plan, Selection, load


class ShownSearch(NamedTuple):
    folder: str  # in the results
    title: str
    sweep: str
    selection: Selection = Selection()


ROOT = Path(__file__).resolve().parents[1]
STORE, RESULTS = ROOT / "analysis" / "store", ROOT / "analysis" / "results"
PAGES = [ROOT / "docs" / "results.md", ROOT / "docs" / "results-der.md"]
# The part of beyond-the-papers that the store has.
QUICK_METHODS = "ncm,ridge,finetune,ewc,mas,rwalk,er,agem,mer,derpp,er-ace,gdumb"
BEYOND = Selection(
    where={"method": QUICK_METHODS.split(","), "buffer_size": ["none", 200]}, set={"resize": 64}
)
SEARCHES = [
    ShownSearch("cr-search", "Noise and reinjections on MNIST", "cr-search"),
    ShownSearch("cr-search-wide", "A wider space on MNIST", "cr-search-wide"),
    ShownSearch(
        "cr-search-cifar10",
        "Noise and reinjections on CIFAR-10",
        "cr-search",
        Selection(set={"stream": "cifar10-features", "epochs": 1}),
    ),
]
LINKS = f"../{RESULTS.relative_to(ROOT).as_posix()}"  # from a page
# What a page has between a pair of these comments is replaced.
BLOCK = re.compile(r"(?P<start><!-- (?P<name>\S+/\S+) -->\n).*?(?P<end><!-- end -->)", re.DOTALL)


def reports(store: Store) -> dict[str, Report]:
    stored = store.table()
    return {
        "prioritized-replay": prioritized_replay.build(stored),
        "combined-replay": combined_replay.build(stored),
        "dark-experience": dark_experience.build(stored),
        "beyond-the-papers": assembly.build(load("beyond-the-papers", BEYOND), stored, {"method": "er"}),
    }


def finished(store: Store, shown: ShownSearch) -> Halving | None:
    """A search, if the store has its history and every run that it asks for."""
    [search] = load_searches(shown.sweep, shown.selection)
    rows = {row["run_id"]: row for row in store.table().to_pylist()}
    halving = History.read(store, search, None, rows).halving
    if not halving.tried or any(Plan(step.runs, rows, []).to_run for step in halving.steps()):
        return None
    return halving


def search_block(shown: ShownSearch, halving: Halving | None) -> str:
    overrides = shown.selection.set
    command = " ".join(
        ["raycl search", shown.sweep, *(f"--set {spelt(overrides, [key])}" for key in overrides)]
    )
    if not halving:
        return f"#### {shown.title}\n\nNot run: `{command}`.\n"
    title = shown.title + " (reduced)" * bool(halving.search.entry.cell.departures)
    if halving.samples != halving.search.samples:
        command += f" --samples {halving.samples}"
    picture = f"![Validation accuracy over the space]({LINKS}/{shown.folder}/space.png)"
    return f"#### {title}\n\n`{command}`\n\n```\n{summary.as_text([halving])}\n```\n\n{picture}\n"


def has_runs(item: Table | Figure) -> bool:
    return any(record.get("n", 1) for record in item.records)


def regenerated() -> tuple[dict[str, bytes], dict[Path, str]]:
    """The files of the results folder, and the pages."""
    store, blocks = Store.existing(STORE), {}
    files: dict[str, bytes] = {}
    for name, report in reports(store).items():
        for item in report.items:
            path = f"{name}/{item.name}"
            if has_runs(item):
                blocks[path] = f"#{markdown.item(dataclasses.replace(item, name=f'{LINKS}/{path}'))}"
                files |= {f"{name}/{file}": content for file, content in folder.item_files(item).items()}
            else:
                blocks[path] = f"### {markdown.escaped(item.heading)}\n\nNot run.\n"
    searches = {shown.folder: finished(store, shown) for shown in SEARCHES}
    files |= {f"{name}/space.png": plot.draw_space([found]) for name, found in searches.items() if found}
    blocks["combined-replay/searches"] = "\n".join(search_block(s, searches[s.folder]) for s in SEARCHES)
    return files, {
        page: BLOCK.sub(lambda m: f"{m['start']}{blocks[m['name']]}{m['end']}", page.read_text("utf-8"))
        for page in PAGES
    }


def main() -> None:
    files, pages = regenerated()
    shutil.rmtree(RESULTS, ignore_errors=True)
    for name, content in files.items():
        (RESULTS / name).parent.mkdir(parents=True, exist_ok=True)
        (RESULTS / name).write_bytes(content)
    for page, text in pages.items():
        page.write_text(text, "utf-8")
    names = ", ".join(str(page.relative_to(ROOT)) for page in pages)
    print(f"Wrote {names}, and {len(files)} files in {RESULTS.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
