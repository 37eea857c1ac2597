"""What a submission sends, and what is refused before any cluster is asked."""

import http.server
import io
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cluster.rig import GUARDS, outcomes
from helpers import cli
from store.bucket_server import free_ports

import raycl
from raycl import InputError
from raycl.jobs import bundle, log_transfer
from raycl.jobs.bundle import Order, Submission
from raycl.store import Store, rows
from raycl.sweep import Selection, load

PLUGIN = """
import raycl
from helpers_of_mine.scale import SCALE


@raycl.method("scaled")
class Scaled(raycl.Method):
    def loss(self, net, new, old, state):
        return SCALE * super().loss(net, new, old, state)
"""
WITHOUT_RAY = """
from raycl.cli import main, sweeps

completed = sweeps.completed
sweeps.completed = lambda sweep, chosen, store, _, device: completed(sweep, chosen, store, "none", device)
main()
"""


@pytest.fixture
def project(tmp_path, home):
    """A sweep whose plug-in and data lie outside its folder, among things that must not be sent."""
    for folder in ("sweeps", "code/helpers_of_mine", "data"):
        Path(folder).mkdir(parents=True)
    Path("code/mine.py").write_text(PLUGIN)
    Path("code/helpers_of_mine/__init__.py").touch()
    Path("code/helpers_of_mine/scale.py").write_text("SCALE = 0.5")
    for private in ("code/unused.py", "sweeps/.env", "data/notes.txt"):
        Path(private).write_text("private")
    with np.load(home / "tiny.npz") as tiny:
        np.savez("data/own.npz", x_train=255 - tiny["x_train"], y_train=tiny["y_train"])
    Path("sweeps/my sweep; $x.yaml").write_text(
        f"plugins: [{tmp_path}/code/mine.py]\nseeds: 2\n"
        "base: {stream: split, method: scaled, hidden: 8, dataset: [../data/own.npz, tiny, digits]}\n"
    )
    yield "sweeps/my sweep; $x.yaml"
    raycl.plugins.unload(tmp_path / "code/mine.py")


def submission(sweep, with_data=True, **selection):
    return Submission(sweep, Order(False, Selection(**selection), "auto", None), Store("store"), with_data)


def executed(archive, folder):
    """Do what a head does with an archive, but without Ray, and in a home that has nothing."""
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder / "job")
    environment = {
        "HOME": str(folder),
        "RAYCL_HOME": str(folder / "cache"),
        "RAY_JOB_CONFIG_JSON_ENV_VAR": "{}",
    }
    command = [sys.executable, "-c", WITHOUT_RAY, "job", "execute"]
    return subprocess.run(
        command, cwd=folder / "job", env=os.environ | environment, capture_output=True, text=True
    )


def test_a_submission_holds_what_the_sweep_needs_and_runs_without_the_laptop(project, tmp_path):
    raycl.run(
        "quickstart", store="store", address="none", seeds=1, where={"method": "finetune"}, progress=False
    )
    raycl.run(project, store="store", address="none", seeds=1, progress=False)
    raycl.run(project, store="local", address="none", progress=False)
    archive = submission(project).archive()
    assert archive == submission(project).archive()

    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        names = [name for name in opened.namelist() if not name.startswith("raycl/")]
        known = rows.decoded(zipfile.ZipFile(io.BytesIO(opened.read("known.zip"))).read("runs.parquet"))
    assert len([name for name in names if name.startswith("data/")]) == 2
    assert sorted(Path(name).name for name in names if not name.startswith("data/")) == sorted(
        ["order.pickle", "known.zip", Path(project).name, "mine.py", "__init__.py", "scale.py"]
    )
    assert known["seed"].to_pylist() == [0, 0, 0]

    for folder in ("sweeps", "code", "data"):
        shutil.rmtree(folder)
    done = executed(archive, tmp_path / "head")
    assert done.returncode == 0, done.stderr
    assert "3 runs to do" in done.stderr
    assert outcomes(*tmp_path.glob("head/raycl-twins/*")) == outcomes("local")


def test_data_of_runs_that_are_not_selected_stays_home(project):
    assert not [name for name in submission(project, where={"dataset": "digits"}).files if "data/" in name]


def test_weights_go_with_the_sweep(project, tmp_path, monkeypatch):
    Path("data/weights.pt").write_bytes(b"mine")
    chosen = {"where": {"dataset": "tiny"}, "set": {"features": "resnet50", "weights": "data/weights.pt"}}
    zipfile.ZipFile(io.BytesIO(submission(project, **chosen).archive())).extractall("job")
    shutil.rmtree("data")
    raycl.plugins.unload(tmp_path / "code/mine.py")
    monkeypatch.chdir("job")
    order = bundle.received()
    loaded = load(order.sweep, order.selection)
    raycl.plugins.unload(*loaded.plugins)
    (entry,) = loaded.entries
    assert entry.cell.source.features.weights_file().read_bytes() == b"mine"
    assert entry.cell.settings["weights"] == "data/weights.pt"


def test_without_its_data_the_head_says_what_it_lacks(project, tmp_path):
    done = executed(
        submission(project, with_data=False, where={"dataset": "tiny"}).archive(), tmp_path / "head"
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "the head lacks" in done.stderr
    assert "tiny.npz" in done.stderr


def test_a_plugin_whose_id_depends_on_its_path_is_refused(project, tmp_path):
    Path("code/helpers_of_mine/scale.py").write_text("SCALE = 1 / len(__file__)")
    done = executed(submission(project).archive(), tmp_path / "head")
    assert done.returncode == 2
    assert "other ids on the cluster" in done.stderr


def test_an_upload_past_the_limit_names_its_files(project, monkeypatch):
    from ray._private.ray_constants import DASHBOARD_CLIENT_MAX_SIZE

    assert bundle.LIMIT == DASHBOARD_CLIENT_MAX_SIZE
    monkeypatch.setattr(bundle, "LIMIT", 2 * 2**20)
    noise = np.random.default_rng(0).integers(0, 256, (200, 20_000), np.uint8)
    np.savez("data/own.npz", x_train=noise, y_train=np.arange(200) % 4)
    with pytest.raises(InputError, match=r"because of \S+/data/own.npz \(4.0 MB\)\. Copy"):
        submission(project).archive()
    assert submission(project, with_data=False).archive()


def test_frames_outlive_rays_own_lines_and_show_any_damage():
    data = np.random.default_rng(0).bytes(3 * log_transfer.LINE + 1)
    lines = list(log_transfer.framed(data))
    assert log_transfer.unframed("\nINFO something of Ray's\n".join(lines)) == data
    assert log_transfer.unframed("\n".join(lines[1:])) is None
    assert log_transfer.unframed("\n".join(lines[:-1])) is None
    assert log_transfer.unframed("\n".join([lines[0][:99] + "INFO x\n" + lines[0][99:], *lines[1:]])) is None


def test_a_dry_run_lists_what_would_go_and_asks_no_cluster(project):
    done = cli("submit", project, "--address", "http://127.0.0.1:9", "--dry-run")
    assert done.returncode == 0
    assert all(name in done.stdout for name in ("6 missing", "code/mine.py", "data/own.npz", "tiny.npz"))
    assert not Path("store").exists()


@pytest.fixture
def not_ray():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield f"127.0.0.1:{server.server_port}"
    server.shutdown()


def test_an_address_with_no_ray_is_refused_with_the_store_untouched(not_ray):
    dead = f"http://me:hunter2@127.0.0.1:{free_ports(1)[0]}"
    for address, cause in (
        (dead, "no Ray cluster answers"),
        (not_ray, "Jobs API"),
        ("auto", "http://HEAD:8265"),
    ):
        done = cli("submit", "quickstart", "--address", address, env=GUARDS | {"RAY_AUTH_TOKEN": "any"})
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
        assert cause in done.stderr
        assert "hunter2" not in done.stderr
    assert not Path("raycl-results").exists()
