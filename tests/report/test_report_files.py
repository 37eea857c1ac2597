"""The files of `raycl report`, read by what people read them with."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest
from helpers import ROOT, cli
from markdown_it import MarkdownIt
from PIL import Image

from raycl.errors import InputError
from raycl.report.document import Entry, Note, Report, Section, Table
from raycl.report.formats import folder, latex, markdown

TITLE = r"</title><script>document.body.remove()</script> $\oops$ & 100%"
NAMES = ["50%", "a_b", "=1+1", "<b>", r"_$\x$"]
AWKWARD = [*NAMES, "[x](y)", "*a*", "a|b", "`c`", "{#~^&}", "--set", '"q"', "\\input{x}", "é ñ λ 数"]


def table(texts):
    rows = [[Entry(text), Entry("1.0", "0.5")] for text in texts]
    return Table(
        name="names",
        title="<script> & 100%",
        caption=texts[0],
        align="lr",
        header=[[Entry(texts[0]), Entry("x")]],
        sections=[Section(rows)],
        notes=[Note(texts[-1], "a")],
    )


@pytest.fixture(scope="module")
def out(tmp_path_factory, home, rows_of, store_of):
    """The command's report of a sweep whose data sets have awkward names."""
    work = tmp_path_factory.mktemp("awkward")
    with np.load(home / "tiny.npz") as tiny:
        for number, name in enumerate(NAMES):
            np.savez(work / f"{name}.npz", **{key: array[number:] for key, array in tiny.items()})
    base = {"stream": "split", "dataset": [f"{name}.npz" for name in NAMES], "method": ["finetune", "er"]}
    sweep = work / "sweep.json"
    sweep.write_text(json.dumps({"name": TITLE, "seeds": 3, "base": base}))
    store = store_of(
        rows_of(sweep, lambda settings, seed: "done" if seed or "writer" in settings else "failed")
    )
    done = cli("report", sweep, "--store", store, "--out", work / "out", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0, done.stderr[-2000:]
    assert str(work / "out" / "index.html") in done.stdout
    assert not re.search(r"\| +(torch|ray)$", done.stderr, re.MULTILINE)
    return work / "out"


def test_every_item_comes_in_each_of_its_formats(out):
    for name in ("results", "unfinished", "differences"):
        assert all((out / f"{name}.{kind}").stat().st_size for kind in ("md", "tex", "csv"))
    for name in ("over-tasks", "bytes", "matrices"):
        assert (out / f"{name}.csv").stat().st_size and (out / f"{name}.tex").stat().st_size
        assert b"/Type3" not in (out / f"{name}.pdf").read_bytes()
        with Image.open(out / f"{name}.png") as picture:
            assert len(picture.getcolors(10**6)) > 100


def test_names_stay_text_in_csv(out):
    with (out / "results.csv").open(encoding="utf-8", newline="") as file:
        names = [line["dataset"] for line in csv.DictReader(file)]
    assert names[::2] == ["50%.npz", "a_b.npz", "'=1+1.npz", "<b>.npz", r"_$\x$.npz"]
    assert not any(
        re.search(r"(^|,)\"?=", file.read_text("utf-8"), re.MULTILINE) for file in out.glob("*.csv")
    )


def test_names_stay_text_in_markdown():
    page = MarkdownIt().enable(["table", "strikethrough"]).render(markdown.item(table(AWKWARD)))
    assert [unescape(cell) for cell in re.findall(r"<tr>\n<td>([^<]*)</td>", page)] == AWKWARD
    assert "<script" not in page


def test_the_whole_report_compiles(out, typeset):
    text = typeset(out / "report.tex")
    assert all(f"{name}.npz" in text for name in ("50%", "=1+1", "<b>"))
    assert "Paired differences" in text and "Accuracy matrices" in text


def test_names_stay_text_in_a_two_column_paper(tmp_path, typeset):
    (tmp_path / "names.tex").write_text(latex.item(table(AWKWARD)), "utf-8")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(
        preamble + r"\begin{document}\sloppy Text.\input{names}\end{document}"
    )
    text = typeset(tmp_path / "paper.tex")
    assert len(re.findall(r"1\.0\s*±\s*0\.5", text)) == len(AWKWARD)
    for name in ("50%", "=1+1", "<b>", "[x](y)", "*a*", "a|b", "--set", '"q"', "\\input{x}", "λ [U+6570]"):
        assert name in text


def test_a_long_table_loses_no_row(tmp_path, typeset):
    names = [f"row{number}" for number in range(130)]
    folder.write(Report("long", [], [table(names)]), tmp_path)
    text = typeset(tmp_path / "report.tex")
    assert set(re.findall(r"row\d+", text)) == set(names) and text.count("Table 1:") == 4


# The page allows no script of its own, so one beside it looks in through a frame.
INSPECTOR = """<iframe src="alone.html" width="400" onload="
const page = this.contentDocument, all = what => [...page.querySelectorAll(what)];
document.querySelector('pre').textContent = JSON.stringify({
  title: page.title,
  heading: page.querySelector('h1').innerText,
  cells: all('#results td').map(cell => cell.innerText),
  injected: all('b, script').length,
  pictures: all('img').map(image => image.naturalWidth),
  links: all('nav a').map(link => page.querySelector(link.hash) !== null),
  outside: all('[src], [href]').filter(tag => !/^(data:|#)/.test(tag.src || tag.getAttribute('href'))).length,
  overhang: page.documentElement.scrollWidth - page.documentElement.clientWidth,
})"></iframe>"""


def test_the_page_in_a_browser(out, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("chromium is not installed")
    shutil.copy(out / "index.html", tmp_path / "alone.html")
    (tmp_path / "inspector.html").write_text(f'<!doctype html><meta charset="utf-8"><pre></pre>{INSPECTOR}')
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    address = (tmp_path / "inspector.html").as_uri()
    command = [browser, *flags.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}", address]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    seen = json.loads(unescape(re.search(r"<pre>(.*?)</pre>", dom, re.DOTALL)[1]))
    assert seen["title"] == seen["heading"] == TITLE
    assert {f"{name}.npz" for name in NAMES} | {"1 failed"} <= set(seen["cells"])
    assert len(seen["pictures"]) == len(list(out.glob("*.png"))) and min(seen["pictures"]) > 500
    assert seen["links"] and all(seen["links"])
    assert seen["injected"] == seen["outside"] == seen["overhang"] == 0


def test_a_new_report_replaces_only_an_earlier_ones_files(tmp_path):
    first = table(["a"])
    folder.write(Report("first", [], [first]), tmp_path)
    (tmp_path / "notes.md").write_text("mine")
    first.name = "other"
    folder.write(Report("second", [], [first]), tmp_path)
    assert {file.name for file in tmp_path.glob("*.md")} == {"notes.md", "other.md", "report.md"}
    assert "second" in (tmp_path / "report.md").read_text("utf-8")


def test_a_users_own_file_is_never_replaced(tmp_path):
    (tmp_path / "report.tex").write_text("my thesis")
    with pytest.raises(InputError, match=r"--out: .*report.tex is not from a report"):
        folder.write(Report("new", [], []), tmp_path)
    with pytest.raises(InputError, match="is a file, not a folder"):
        folder.write(Report("new", [], []), tmp_path / "report.tex")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["my thesis"]


def test_a_sweeps_name_cannot_lead_out_of_the_default_folder():
    assert folder.default_folder("../../a b").as_posix() == "raycl-report/a-b"
    assert folder.default_folder("..").as_posix() == "raycl-report/sweep"


def test_no_store(tmp_path):
    done = cli("report", "quickstart")
    assert (done.returncode, done.stderr) == (2, "raycl: --store: there is no store at raycl-results\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_manuals_example_on_real_runs(tmp_path, typeset):
    manual = (ROOT / "docs" / "reports.md").read_text("utf-8")
    run, *reports = (
        shlex.split(line)[1:] for line in re.findall(r"^raycl \w+ quickstart.*", manual, re.MULTILINE)
    )
    assert cli(*run, "--address", "none").returncode == 0
    assert reports and all(cli(*arguments).returncode == 0 for arguments in reports)
    (tmp_path / "paper.tex").write_text(re.search(r"```latex\n(.*?)```", manual, re.DOTALL)[1])
    assert re.search(r"Fine-tuning +(– +)+\d+\.\d\s*±", typeset(tmp_path / "paper.tex"))
