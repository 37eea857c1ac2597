"""Rewrite analysis/results and the tables of docs/results.md from analysis/store. It trains nothing.

python analysis/regenerate.py
"""

import dataclasses
import re
import shutil
import sys
from pathlib import Path

import combined_replay
import prioritized_replay

from raycl.report import folder, markdown, sweep_report
from raycl.report.document import Report
from raycl.searching import plot, summary
from raycl.searching.definition import load_searches
from raycl.searching.halving import Halving
from raycl.searching.runner import History
from raycl.store import Store
from raycl.sweep import Plan, Selection, load

ROOT = Path(__file__).resolve().parents[1]
STORE, RESULTS, PAGE = (
    ROOT / "analysis" / "store",
    ROOT / "analysis" / "results",
    ROOT / "docs" / "results.md",
)
# The part of beyond-the-papers that the store has.
QUICK_METHODS = "ncm,ridge,finetune,ewc,mas,rwalk,er,agem,mer,derpp,er-ace,gdumb"
BEYOND = Selection(
    where={"method": QUICK_METHODS.split(","), "buffer_size": ["none", 200]}, set={"resize": 64}
)
# What the page has between a pair of these comments is replaced.
BLOCK = re.compile(r"(?P<start><!-- (?P<name>\S+/\S+) -->\n).*?(?P<end><!-- end -->)", re.DOTALL)


def reports(store: Store) -> dict[str, Report]:
    stored = store.table()
    return {
        "prioritized-replay": prioritized_replay.build(stored),
        "combined-replay": combined_replay.build(stored),
        "beyond-the-papers": sweep_report.build(load("beyond-the-papers", BEYOND), stored, {"method": "er"}),
    }


def searched(store: Store) -> Halving:
    rows = {row["run_id"]: row for row in store.table().to_pylist()}
    [wanted] = load_searches("cr-search", Selection())
    halving = History.read(store, wanted, None, rows).halving
    if any(Plan(list(step.runs), rows, []).to_run for step in halving.steps()):
        sys.exit(f"cr-search is not finished in {store.name}")
    return halving


def regenerated() -> tuple[dict[str, bytes], str]:
    """The files of the results folder, and the page."""
    store, blocks = Store.existing(STORE), {}
    files: dict[str, bytes] = {}
    for name, report in reports(store).items():
        for item in report.items:
            path = f"{name}/{item.name}"
            linked = dataclasses.replace(item, name=f"../{RESULTS.relative_to(ROOT).as_posix()}/{path}")
            blocks[path] = f"#{markdown.item(linked)}"
            if any(record.get("n", 1) for record in item.records):
                files |= {f"{name}/{file}": content for file, content in folder.item_files(item).items()}
    halving = searched(store)
    files["cr-search/space.png"] = plot.plot([halving])
    blocks["cr-search/summary"] = f"```\n{summary.summary([halving])}\n```\n"
    page = BLOCK.sub(lambda m: f"{m['start']}{blocks[m['name']]}{m['end']}", PAGE.read_text("utf-8"))
    return files, page


def main() -> None:
    files, page = regenerated()
    shutil.rmtree(RESULTS, ignore_errors=True)
    for name, content in files.items():
        (RESULTS / name).parent.mkdir(parents=True, exist_ok=True)
        (RESULTS / name).write_bytes(content)
    PAGE.write_text(page, "utf-8")
    print(f"Wrote {PAGE.relative_to(ROOT)}, and {len(files)} files in {RESULTS.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
