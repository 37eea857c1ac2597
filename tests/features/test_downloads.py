"""Downloads from a server on loopback that answers well, wrongly or not at all."""

import hashlib
import http.server
import shutil
import socket
import threading
import time
from pathlib import Path

import pytest
from helpers import specs
from huggingface_hub import constants, file_download
from torchvision import datasets

from raycl.data import hub, official
from raycl.errors import InputError

WEIGHTS = b"the weights" * 100
FILE = hub.RESNET50._replace(sha256=hashlib.sha256(WEIGHTS).hexdigest())


class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked += 1
        if self.server.fault == "silent":
            self.server.over.wait()
            return
        if self.server.fault == "no safetensors" and self.path.endswith(".safetensors"):
            self.send_response(404)
            self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            return
        self.send_response(503 if self.server.fault == "503" else 200)
        self.send_header("Content-Length", str(len(WEIGHTS)))
        self.send_header("ETag", FILE.sha256)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("Content-Encoding", "gzip" if self.server.fault == "not gzip" else "identity")
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        if self.server.fault == "stalls":
            self.server.over.wait()
        elif self.server.fault != "silent":
            self.wfile.write(WEIGHTS.upper() if self.server.fault == "other bytes" else WEIGHTS)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """It takes the place of the hub and of the data sets' hosts."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.fault, served.asked, served.over = None, 0, threading.Event()
        url = f"http://127.0.0.1:{served.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        for name, value in {
            "ENDPOINT": url,
            "HUGGINGFACE_CO_URL_TEMPLATE": template,
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_ETAG_TIMEOUT": 2,
        }.items():
            monkeypatch.setattr(constants, name, value)
        # Older versions of the hub keep a copy of it here.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(datasets.MNIST, "mirrors", [f"{url}/"])
        monkeypatch.setattr(datasets.CIFAR10, "url", f"{url}/cifar.tar.gz")
        monkeypatch.setitem(datasets.SVHN.split_list, "train", [f"{url}/train.mat", "train.mat", "0" * 32])
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.over.set()
        served.shutdown()


def test_the_weights_are_downloaded_once_and_again_if_damaged(server):
    file = hub.fetched(FILE)
    asked = server.asked
    assert (hub.fetched(FILE).read_bytes(), server.asked) == (WEIGHTS, asked)
    file.write_bytes(WEIGHTS[::-1])
    server.fault = "503"
    with pytest.raises(InputError, match="is damaged, and"):
        hub.fetched(FILE)
    server.fault = None
    assert hub.fetched(FILE).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("silent", "Timeout"), ("503", "503"), ("not gzip", "decompressing"), ("other bytes", "wrong SHA-256")],
)
def test_a_bad_download_of_the_weights_ends_in_one_message(server, fault, cause, caplog):
    server.fault, start = fault, time.monotonic()
    with pytest.raises(InputError, match=f"^features: .*{cause}.*set weights: PATH$"):
        hub.fetched(FILE)
    assert time.monotonic() - start < 30
    assert not caplog.records
    server.fault = None
    assert hub.fetched(FILE).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("fault", "name"), [(None, "model.safetensors"), ("no safetensors", "pytorch_model.bin")]
)
def test_a_timm_model_is_pinned_to_the_hubs_file_once(server, monkeypatch, tmp_path, fault, name):
    def features():
        sweep = {"stream": "split", "dataset": "digits", "method": "ncm", "features": "timm/test_resnet"}
        return specs(**sweep)[0].cell.source.features

    monkeypatch.setenv("RAYCL_HOME", str(tmp_path / "home"))
    for server.fault, cause in (("503", "could not be fetched"), ("other bytes", "wrong SHA-256")):
        with pytest.raises(InputError, match=f"features: .*{cause}.*set weights: PATH$"):
            features()
    server.fault = fault
    shutil.rmtree(tmp_path / "hub")
    assert features().hub_file == ("timm/test_resnet.r160_in1k", name, FILE.sha256)
    server.fault, asked = "503", server.asked
    assert (features().weights, features().read_weights()) == (FILE.sha256[:20], WEIGHTS)
    assert server.asked == asked


@pytest.mark.parametrize("name", ["mnist", "cifar10", "svhn"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [("silent", "timed out"), ("stalls", "timed out"), ("503", "503"), (None, "corrupted")],
)
def test_a_bad_download_of_a_data_set_ends_in_one_message(server, monkeypatch, name, fault, cause):
    server.fault = fault
    monkeypatch.setattr(official, "DOWNLOAD_PATIENCE", 0.2 if cause == "timed out" else 30)
    with pytest.raises(InputError, match=f"^dataset: {name} .*{cause}.*raycl data import {name} PATH$"):
        official.fetch(name, Path("downloads"))
    assert socket.getdefaulttimeout() is None
