"""analysis/store, and what the repository shows of it."""

import csv
import importlib
import io

import pytest
from helpers import ROOT

import raycl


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


def test_the_committed_tables_are_what_the_store_gives(script):
    """Pictures differ between versions of Matplotlib, so the numbers that they draw are compared."""
    files, page = script.regenerated()
    committed = {f.relative_to(script.RESULTS).as_posix(): f.read_bytes() for f in script.RESULTS.glob("*/*")}
    assert page == script.PAGE.read_text("utf-8")
    assert files.keys() == committed.keys()
    for name, content in files.items():
        if name.endswith(".csv"):
            assert values(content) == pytest.approx(values(committed[name])), name
        elif name.endswith((".md", ".tex")):
            assert content == committed[name], name


def test_every_permuted_mnist_cell_has_five_full_seeds_of_the_present_code(script):
    rows = raycl.results("per-all", store=script.STORE, where={"stream": "permuted-mnist"})
    assert rows["status"].to_pylist() == ["done"] * 61 * 5
    assert not any(rows["reduced"].to_pylist())
    assert not any(raycl.results(store=script.STORE)["outdated"].to_pylist())
