"""A real S3 server on loopback: SeaweedFS, from PATH or RAYCL_TEST_WEED."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid

import pytest
from pyarrow import fs

KEY, SECRET = "AKIDTESTONLY0001", "s3cret/0nly+for/the-tests"
LIMITED = "AKIDTESTONLY0002:only-below-team-mine@"  # keys that reach results/team/mine/ and nothing else


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [opened.getsockname()[1] for opened in sockets]
    for opened in sockets:
        opened.close()
    return ports


class Bucket:
    def __init__(self, weed, folder):
        limited = [f"{action}:results/team/mine/*" for action in ("Read", "Write", "List")]
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
            for key, secret, actions in ((KEY, SECRET, ["Admin"]), (*LIMITED[:-1].split(":"), limited))
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        names = [
            f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")
        ]
        ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.port, self._folder = ports["s3.port"], folder
        self._sockets = tempfile.mkdtemp()
        self._command = [
            *(weed, "server", "-ip=127.0.0.1", f"-dir={folder}", "-s3", f"-s3.config={folder}/s3.json"),
            *(
                "-master.peers=none",
                "-master.telemetry=false",
                "-master.volumeSizeLimitMB=64",
                "-volume.max=50",
            ),
            *("-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items())),
            *(f"-{part}.localSocket={self._sockets}/{part}" for part in ("s3", "filer")),
        ]
        self.environment = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        self.system = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{self.port}",
            allow_bucket_creation=True,
        )

    def uri(self, keys="", bucket="results", folder=None):
        query = f"endpoint_override=127.0.0.1:{self.port}&scheme=http&region=us-east-1"
        return f"s3://{keys}{bucket}/{folder or uuid.uuid4().hex}?{query}"

    def start(self):
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(self._command, cwd=self._folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while True:
            try:
                self.system.create_dir("results")
                with self.system.open_output_stream("results/ready") as file:
                    return file.write(b"ready")
            except OSError:
                if time.monotonic() > deadline or self._process.poll() is not None:
                    raise
                time.sleep(0.5)

    def stop(self):
        self._process.kill()
        self._process.wait()


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    weed = os.environ.get("RAYCL_TEST_WEED") or shutil.which("weed")
    if not weed:
        pytest.skip("SeaweedFS is not installed: put `weed` on PATH, or name it in RAYCL_TEST_WEED")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = Bucket(weed, tmp_path_factory.mktemp("weed"))
        try:
            server.start()
            yield server
        finally:
            server.stop()
            shutil.rmtree(server._sockets)
