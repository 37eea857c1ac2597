"""analysis/store, and what the repository shows of it."""

import csv
import importlib
import io
import json
import re

import pytest
from helpers import ROOT

import raycl
from raycl.searching.definition import load_searches
from raycl.searching.history import History
from raycl.store import Store


@pytest.fixture(scope="module")
def script():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "analysis")
        return importlib.import_module("regenerate")


def values(content):
    def value(text):
        try:
            return float(text)
        except ValueError:
            return text

    return [value(text) for row in csv.reader(io.StringIO(content.decode())) for text in row]


def test_the_committed_tables_are_what_the_store_gives(script, monkeypatch, listed_code):
    """Pictures differ between versions of Matplotlib, so the numbers that they draw are compared."""
    monkeypatch.setattr("raycl.report.formats.charts.pictures", lambda figure: {"png": b"", "pdf": b""})
    monkeypatch.setattr("raycl.searching.plot.draw_space", lambda halvings: b"")
    files, pages = script.regenerated()
    committed = {f.relative_to(script.RESULTS).as_posix(): f.read_bytes() for f in script.RESULTS.glob("*/*")}
    assert pages == {page: page.read_text("utf-8") for page in script.PAGES}
    assert files.keys() == committed.keys()
    for name, content in files.items():
        if name.endswith(".csv"):
            assert values(content) == pytest.approx(values(committed[name])), name
        elif name.endswith((".md", ".tex")):
            assert content == committed[name], name


def test_every_permuted_mnist_cell_has_five_full_seeds_of_the_present_code(script, listed_code):
    rows = raycl.results("per-all", store=script.STORE, where={"stream": "permuted-mnist"})
    assert rows["status"].to_pylist() == ["done"] * 61 * 5
    assert not any(rows["reduced"].to_pylist())
    assert not any(raycl.results(store=script.STORE)["outdated"].to_pylist())


def test_the_store_holds_only_rows_of_listed_code(script):
    """An unlisted edit or a plug-in leaves a digest in place of a revision's number."""
    texts = set(Store(script.STORE).table()["revisions"].to_pylist())
    assert {type(revision) for text in texts for revision in json.loads(text).values()} == {int}


def test_the_pages_links_lead_to_files(script):
    links = re.findall(r"\]\((\.\./[^)#]+)", "".join(page.read_text("utf-8") for page in script.PAGES))
    assert len(links) > 5 and all((ROOT / "docs" / link).exists() for link in links)


def test_a_search_is_shown_once_it_is_finished(script, row_of):
    [shown] = (shown for shown in script.SEARCHES if shown.selection.set)
    command = "raycl search cr-search --set stream=cifar10-features --set epochs=1"
    (store := Store("store")).prepare()
    [search] = load_searches(shown.sweep, shown.selection)
    history = History.read(store, search, 3, rows := {})
    for step in history.halving.steps():
        history.write()
        assert f"Not run: `{command}`" in script.search_block(shown, script.finished(store, shown))
        rows |= (new := {run.id: row_of(run) for run in step.runs if run.id not in rows})
        store.add(list(new.values()))
    block = script.search_block(shown, script.finished(store, shown))
    assert "(reduced)" in block and f"`{command} --samples 3`" in block and "3 candidates" in block
