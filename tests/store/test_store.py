import json
import logging
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import ROOT, cli

import raycl
from raycl.jobs.archive import packed, unpack
from raycl.store import Store, StoreError, outbox
from raycl.store import store as module
from raycl.store.outbox import Outbox
from raycl.store.schema import SCHEMA

START = datetime(2025, 1, 1, tzinfo=UTC)


def row(name, status="done", minute=0, **more):
    return {"run_id": str(name), "status": status, "finished_at": START + timedelta(minutes=minute), **more}


def ids(table):
    return sorted(table["run_id"].to_pylist())


def files():
    return sorted(Path("store/runs").glob("*.parquet"))


@pytest.fixture
def store():
    (made := Store("store")).prepare()
    return made


def test_reading_creates_nothing():
    assert len(Store("absent").table()) == 0
    assert not Path("absent").exists()


def test_a_run_keeps_its_first_result_or_else_its_last_failure(store):
    store.add([row("a", "failed", 0), row("b", "failed", 0, error="old"), row("c", "diverged", 0)])
    store.add([row("a", "done", 2, accuracy=0.2), row("b", "failed", 1, error="new"), row("c", "failed", 1)])
    store.add([row("a", "done", 1, accuracy=0.1)])
    before = store.table().sort_by("run_id")
    assert before.select(["status", "accuracy", "error"]).to_pydict() == {
        "status": ["done", "failed", "diverged"],
        "accuracy": [0.1, None, None],
        "error": [None, "new", None],
    }
    store.compact()
    assert len(files()) == 1
    assert pq.read_table("store/runs").sort_by("run_id") == before


def test_no_text_keeps_rows_out_of_the_store(store):
    frames = '  File "mine.py", line 3, in loss\n' * 10**5
    errors = {
        "bytes": "OSError: no caf\udce9.png or \ud800, but café\0",
        "long": f"Traceback\n{frames}ValueError: too big: {'x' * 10**7}!\n",
        "usual": f"ValueError: {'x' * 5000}",
    }
    settings = json.dumps({"note": "x" * 10**5})
    box = Outbox(store)
    for name, error in errors.items():
        box.put(row(name, "failed", error=error, hardware="\udcff", settings=settings))
    box.flush(patience=0)
    found = {stored["run_id"]: stored for stored in store.table().to_pylist()}
    assert found["bytes"]["error"] == "OSError: no caf\\udce9.png or \\ud800, but café\0"
    assert found["usual"]["error"] == errors["usual"]
    lines = found["long"]["error"].splitlines()
    assert len(found["long"]["error"]) <= 20_000
    assert (lines[0], lines[-1][:22], lines[-1][-2:]) == ("Traceback", "ValueError: too big: x", "x!")
    assert {(stored["hardware"], stored["settings"]) for stored in found.values()} == {("\\udcff", settings)}


def test_a_path_that_is_not_utf8_is_bad_input():
    with pytest.raises(StoreError, match="cannot open"):
        Store("caf\udce9")


def test_compaction_leaves_full_files_and_other_peoples_alone(store, monkeypatch):
    monkeypatch.setattr(module, "FULL_FILE", 3)
    store.add([row(n) for n in range(3)])
    (full,) = files()
    for n in range(3, 8):
        store.add([row(n)])
    Path("store/runs/_notes.txt").write_text("mine")
    store.compact()
    assert sorted(len(pq.read_table(file)) for file in files()) == [2, 3, 3]
    assert full.exists()
    assert Path("store/runs/_notes.txt").read_text() == "mine"


def test_a_row_is_never_dropped_for_its_twin_in_a_file_that_stays(store, monkeypatch):
    """Another writer, choosing the other twin, could be deleting that file."""
    monkeypatch.setattr(module, "FULL_FILE", 2)
    store.add([row("a"), row("b")])
    store.add([row("a"), row("b")])
    before = files()
    store.compact()
    assert not set(files()) & set(before)
    assert ids(pq.read_table("store/runs")) == ["a", "b"]


def test_writers_that_compact_at_once_lose_nothing_and_readers_never_go_back(store, monkeypatch):
    monkeypatch.setattr(module, "FULL_FILE", 8)

    def write(name):
        mine = Store("store")
        for n in range(24):
            mine.add([row(f"{name}{n}")])
            if n % 6 == 5:
                mine.compact()

    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, name) for name in "abc"]
        seen = set()
        while not all(writer.done() for writer in writers):
            now = ids(Store("store").table())
            assert len(now) == len(set(now))
            assert seen <= (seen := set(now))
    assert [writer.result() for writer in writers] == [None] * 3
    assert ids(store.table()) == sorted(f"{name}{n}" for name in "abc" for n in range(24))


def cut(data):
    return data[: len(data) // 2]


def flipped(data):
    start = data.index(b"precious")
    return data[:start] + b"q" + data[start + 1 :]


@pytest.mark.parametrize("damage", [cut, flipped, lambda data: b""])
def test_a_damaged_file_is_named_and_set_aside(store, caplog, damage):
    store.add([row("a")])
    (name,) = store.add([row("b", error=None, settings="precious")])
    data = Path("store", name).read_bytes()
    Path("store", name).write_bytes(damage(data))
    with caplog.at_level(logging.WARNING):
        assert ids(store.table()) == ids(store.table()) == ["a"]
    assert caplog.text.count(name) == 1
    assert Path("store", name).exists()  # reading changes nothing
    store.prepare()
    assert Path("store/damaged", Path(name).name).read_bytes() == damage(data)
    assert ids(pq.read_table("store/runs")) == ["a"]


def test_run_redoes_a_damaged_file_and_mends_the_marker():
    sweep = {"base": {"stream": "split", "dataset": "tiny", "method": "finetune", "hidden": "8"}, "seeds": 2}
    first = raycl.run(sweep, store="store", address="none", progress=False)
    for file in (*files(), Path("store/raycl.json")):
        file.write_bytes(cut(file.read_bytes()))
    again = raycl.run(sweep, store="store", address="none", progress=False)
    assert again["accuracy_matrix"] == first["accuracy_matrix"]
    assert len(list(Path("store/damaged").iterdir())) == 2
    assert json.loads(Path("store/raycl.json").read_text()) == {"format": 1}

    shutil.copy(files()[0], f"store/runs/merged-{'0' * 32}.parquet")  # as a kill during compaction leaves it
    assert raycl.run(sweep, store="store", address="none", progress=False) == again
    assert len(pq.read_table("store/runs")) == 2


def test_a_newer_format_is_refused_untouched(store):
    Path("store/raycl.json").write_text('{"format": 2}')
    done = cli("run", "quickstart", "--store", "store")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "has format 2" in done.stderr
    assert Path("store/raycl.json").read_text() == '{"format": 2}'


def test_a_file_with_other_columns_is_refused_not_set_aside(store):
    pq.write_table(pa.table({"run_id": ["a"]}), f"store/runs/run-{'0' * 32}.parquet")
    with pytest.raises(StoreError, match="other columns"):
        store.prepare()
    assert len(files()) == 1


def test_older_rows_lack_new_columns_and_a_newer_raycls_columns_are_kept(monkeypatch):
    monkeypatch.setattr(module, "FULL_FILE", 4)  # the old file is full, so only its columns get it rewritten
    shutil.copytree(ROOT / "tests/store/version-1", "store")
    store = Store("store")
    assert store.table().schema == SCHEMA and not store.untidy
    store.add([row("ours", batch_runs=3)])
    newer = pa.Table.from_pylist([row("theirs")], SCHEMA).append_column("novelty", [[1.5]])
    pq.write_table(newer, f"store/runs/run-{'0' * 32}.parquet")
    store.compact()
    frame = pytest.importorskip("pandas").read_parquet("store/runs")
    query = pytest.importorskip("duckdb").sql("select * from 'store/runs/*.parquet'").df()
    for read in (store.table().to_pandas(), frame, query):
        assert len(read) == 6
        assert (list(read["batch_runs"].dropna()), list(read["novelty"].dropna())) == ([3], [1.5])


@pytest.mark.parametrize(
    ("uri", "cause"),
    [("file", "is a file"), ("file/below", "Not a directory"), ("", "empty"), ("ftp://x/y", "ftp")],
)
def test_an_unusable_store_is_bad_input(uri, cause):
    Path("file").touch()
    with pytest.raises(raycl.InputError, match=cause):
        raycl.run("quickstart", store=uri, address="none")


def test_the_version_1_store_is_read_by_raycl_pandas_and_duckdb():
    fixture = ROOT / "tests/store/version-1"
    ours = raycl.results(store=fixture).to_pylist()
    assert [(r["method"], r["seed"], r["status"]) for r in ours] == [
        (method, seed, "done") for method in ("er", "finetune") for seed in (0, 1)
    ]
    assert all(r["accuracy"] == pytest.approx(sum(r["accuracy_matrix"][-1]) / 5) for r in ours)
    expected = sorted((r["run_id"], r["accuracy"]) for r in ours)
    frame = pytest.importorskip("pandas").read_parquet(fixture / "runs")
    assert sorted(zip(frame["run_id"], frame["accuracy"], strict=True)) == expected
    query = "select run_id, accuracy from read_parquet(?) order by run_id"
    assert pytest.importorskip("duckdb").execute(query, [f"{fixture}/runs/*.parquet"]).fetchall() == expected


def test_the_docs_list_every_column_and_their_examples_run():
    page = (ROOT / "docs/store.md").read_text()
    cells = re.findall(r"^\| (`.*?) \|", page.partition("## Columns")[2].partition("\n## ")[0], re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(SCHEMA.names)
    pytest.importorskip("duckdb")
    shutil.copytree(ROOT / "tests/store/version-1", "raycl-results")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert len(names["frame"]) == 4
    assert sorted(names["means"]["method"]) == ["er", "finetune"]


def test_in_a_job_a_relative_store_is_under_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert Store("results").uri == Store("results").name == str(tmp_path / "home/results")
    assert Store(tmp_path / "absolute").uri == str(tmp_path / "absolute")


def test_a_transfer_adds_only_what_is_new_and_keeps_the_longer_history(store):
    (other := Store("other")).prepare()
    other.add([row("both"), row("retried", minute=1), row("theirs"), row("mine", "failed", 1)])
    store.add([row("both"), row("retried", "failed"), row("mine")])
    for name, ours, theirs in (
        ("searches/a.json", b"[1]", b"[1, 2]"),
        ("searches/b.json", b"[1, 2]", b"[1]"),
    ):
        store.write_file(name, ours)
        other.write_file(name, theirs)
    archive = packed(other, other.table(), other.file_names("searches"))
    assert [unpack(archive, store), unpack(archive, store)] == [2, 0]
    assert pq.read_table("store/runs")["status"].to_pylist() == ["done"] * 4
    assert {store.read_file(name) for name in store.file_names("searches")} == {b"[1, 2]"}


def test_a_long_sweep_keeps_its_files_few(store, monkeypatch):
    monkeypatch.setattr(outbox, "MERGE_EVERY", 10)
    box = Outbox(store)
    for n in range(55):
        box.put(row(n))
        box.flush()
    assert (len(files()), len(store.table())) == (10, 55)


def test_rows_that_the_store_never_takes_go_in_with_the_next_command(store):
    box = Outbox(store)
    Path("store").rename("away")
    Path("store").touch()
    box.put(row("a"))
    with pytest.raises(StoreError, match="Finished runs are held"):
        box.flush(patience=0)
    Path("store").unlink()
    Path("away").rename("store")
    Outbox(Store("store")).flush()
    assert ids(store.table()) == ["a"]


FULL = """
import resource, signal
from datetime import UTC, datetime
from raycl.store import Store, StoreError
from raycl.store.outbox import Outbox

(store := Store("store")).prepare()
box = Outbox(store)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
for name in "abc":
    box.put({"run_id": name, "status": "done", "finished_at": datetime.now(UTC)})
try:
    box.flush(patience=0)
except StoreError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
box.flush()
"""


def test_while_every_disk_is_full_rows_wait_in_memory():
    done = subprocess.run([sys.executable, "-c", FULL], capture_output=True, text=True, check=True)
    assert "File too large" in done.stdout
    assert done.stderr.count("Results are held") == 1
    assert [file.suffix for file in Path("store/runs").iterdir()] == [".parquet"]
    assert ids(pq.read_table("store/runs")) == ["a", "b", "c"]
