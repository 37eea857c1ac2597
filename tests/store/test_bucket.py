"""Stores in a bucket, on a real S3 server."""

import json
import subprocess
import sys
import time
from urllib.parse import quote

import pyarrow.parquet as pq
import pytest
from helpers import cli
from pyarrow import fs
from store.bucket_server import KEY, LIMITED, SECRET, free_ports

import raycl
from raycl.store import Store, StoreError, location

TINY = ("quickstart", "--address", "none", "--set", "dataset=tiny", "--set", "hidden=8")


@pytest.mark.parametrize("secret", [SECRET, quote(SECRET, safe="")])
def test_a_uri_is_shown_without_its_keys(secret):
    uri = f"s3://{KEY}:{secret}@bucket/results?region=eu-west-1"
    assert location.public(uri) == "s3://bucket/results?region=eu-west-1"
    assert location.scrubbed(f"Cannot parse {uri}; key {KEY}, {SECRET}", uri).endswith("west-1; key ***, ***")
    assert location.public("gs://anonymous@bucket/a@b") == "gs://anonymous@bucket/a@b"


@pytest.mark.slow
def test_two_drivers_fill_one_bucket_and_no_key_is_kept(bucket):
    uri = bucket.uri(keys=f"{KEY}:{SECRET}@", folder="two")
    command = [sys.executable, "-m", "raycl", "run", *TINY, "--store", uri, "--seeds"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    drivers = [subprocess.Popen([*command, seeds], **pipes) for seeds in ("12", "15")]
    logs = [driver.communicate(timeout=400)[0] for driver in drivers]
    assert [driver.returncode for driver in drivers] == [0, 0], logs

    assert cli("run", *TINY, "--seeds", 15, "--store", "local").returncode == 0
    plain, local = pq.read_table("results/two/runs", filesystem=bucket.system), pq.read_table("local/runs")
    columns = ["run_id", "accuracy_matrix"]
    assert len(plain) == 60
    assert plain.select(columns).sort_by("run_id") == local.select(columns).sort_by("run_id")
    shown = cli("results", "--store", bucket.uri(folder="two"), "--format", "json", env=bucket.environment)
    assert len(json.loads(shown.stdout)) == 60
    assert not [text for text in (*logs, shown.stdout) if KEY in text or SECRET in text]


@pytest.mark.slow
def test_an_object_that_goes_between_its_opening_and_its_reading_is_gone(bucket):
    store = Store(bucket.uri(keys=f"{KEY}:{SECRET}@", folder="gone"))
    store.write_file("searches/a.json", b"{}")

    class Raced:
        get_file_info = staticmethod(bucket.system.get_file_info)

        def open_input_stream(self, path):
            opened = bucket.system.open_input_stream(path)
            bucket.system.delete_file(path)
            return opened

    store._fs = Raced()
    assert store.read_file("searches/a.json") is None


@pytest.mark.slow
def test_a_damaged_object_is_set_aside(bucket):
    store = Store(bucket.uri(keys=f"{KEY}:{SECRET}@", folder="cut"))
    name = f"run-{'0' * 32}.parquet"
    store.write_file(f"runs/{name}", b"PAR1")
    store.prepare()
    assert store.read_file(f"damaged/{name}") == b"PAR1"
    assert bucket.system.get_file_info(f"results/cut/runs/{name}").type == fs.FileType.NotFound


@pytest.mark.slow
def test_keys_that_are_limited_to_the_stores_prefix_are_enough(bucket):
    uri = bucket.uri(keys=LIMITED, folder="team/mine")
    system, root = location.opened(uri)
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        system.create_dir(f"{root}/runs")
    with pytest.raises(StoreError, match="ACCESS_DENIED"):
        Store(bucket.uri(keys=LIMITED, folder="team/theirs")).prepare()

    with pytest.raises(raycl.InputError, match="there is no store"):
        raycl.results(store=uri)
    Store(uri).prepare()
    assert len(raycl.results(store=uri)) == 0
    Store(uri).write_file(f"runs/run-{'0' * 32}.parquet", b"PAR1")
    for seeds in (1, 2):
        raycl.run("quickstart", store=uri, address="none", seeds=seeds, set={"dataset": "tiny", "hidden": 8})
    assert raycl.results(store=uri)["status"].to_pylist() == ["done"] * 8
    assert [len(Store(uri).file_names(folder)) for folder in ("runs", "damaged", "searches")] == [1, 1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["wrong key", "no bucket", "no server", "bad option"])
def test_a_bad_bucket_is_refused_without_showing_its_keys(bucket, fault):
    uri = bucket.uri(keys=f"{KEY}:{SECRET}@")
    uri = {
        "wrong key": uri.replace(SECRET, SECRET + "x"),
        "no bucket": uri.replace("@results", "@absent"),
        "no server": uri.replace(str(bucket.port), str(free_ports(1)[0])),
        "bad option": uri + "&colour=red",
    }[fault]
    done = cli("run", *TINY, "--store", uri, timeout=120)
    [message] = [line for line in done.stderr.splitlines() if "training and" not in line]
    assert done.returncode == 2 and message.startswith("raycl: --store: cannot")
    assert KEY not in done.stderr
    assert SECRET not in done.stderr


def test_a_google_bucket_that_does_not_answer_is_given_up_on(monkeypatch):
    monkeypatch.setattr(location, "GCS_PATIENCE", 1)
    start = time.monotonic()
    with pytest.raises(StoreError, match="cannot open gs://"):
        Store(f"gs://anonymous@bucket/results?endpoint_override=127.0.0.1:{free_ports(1)[0]}&scheme=http")
    assert time.monotonic() - start < 60


@pytest.mark.slow
def test_a_sweep_resumes_from_a_google_bucket():
    emulator = pytest.importorskip("gcp_storage_emulator.server")
    (port,) = free_ports(1)
    uri = f"gs://anonymous@results/mine?endpoint_override=127.0.0.1:{port}&scheme=http"
    with emulator.create_server("127.0.0.1", port, in_memory=True, default_bucket="results"):
        assert cli("run", *TINY, "--seeds", 1, "--store", uri).returncode == 0
        assert "4 runs to do" in cli("run", *TINY, "--seeds", 2, "--store", uri).stderr
        shown = cli("results", "--store", uri, "--format", "json")
    assert [row["status"] for row in json.loads(shown.stdout)] == ["done"] * 8
