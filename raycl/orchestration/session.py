"""Starting a private Ray, or joining one."""

import json
import logging
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

import raycl
from raycl.errors import InputError
from raycl.files import scratch
from raycl.orchestration import ray_internals
from raycl.orchestration.backend import local_gpus
from raycl.orchestration.cores import allowed_cores
from raycl.orchestration.environment import environment
from raycl.store.location import public

# Read by the processes that Ray starts.
EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # take 127.0.0.1 as the node's address, and listen only there
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_worker_niceness": "0",  # Ray would lower their priority, and they would starve on a busy machine
}
TOKEN_HELP = (
    "Put the cluster's token (`ray get-auth-token` on its head) in ~/.ray/auth_token or RAY_AUTH_TOKEN. "
    "If the cluster has none, set RAY_AUTH_MODE=disabled"
)
CONNECT_SECONDS = 10
# A socket's path has at most 103 bytes on macOS and 107 on Linux, and Ray adds up to 64 to its folder's.
LONGEST_FOLDER = 39


def cluster_address(address: str | None) -> str | None:
    """The running Ray to use, if any. A job's driver is told of its cluster by RAY_ADDRESS."""
    origin = "--address" if address else "RAY_ADDRESS"
    address = address or os.environ.get("RAY_ADDRESS")
    if address and "://" in address:
        raise InputError(
            f"{origin}: expected auto, or HOST:PORT of a cluster that this machine is part of, not "
            f"{public(address)}. From outside a cluster, use `raycl submit`"
        )
    return None if address == "local" else address


def embedded_gpus(device: str) -> int:
    """Importing torch takes seconds, so it is asked only if there is a GPU or one is required."""
    if device == "auto" and not ray_internals.has_nvidia_gpu():
        return 0
    return local_gpus(device)


@contextmanager
def embedded(gpus: int) -> Iterator[None]:
    """A Ray of our own that listens on loopback, calls nothing outside, and has a token that dies with it."""
    with ExitStack() as session:
        folder = ray_internals.in_folder(session.enter_context(_ray_folder()))
        ray_internals.forget_token()
        session.callback(ray_internals.forget_token)
        session.callback(ray.shutdown, wait_for_processes=True)  # or they would write to the folder again
        with (
            environment(EMBEDDED_ENVIRONMENT | {"RAY_AUTH_TOKEN": secrets.token_hex(32)}),
            ray_internals.offline_start(),
        ):
            _init(address="local", num_cpus=allowed_cores(), num_gpus=gpus, include_dashboard=False, **folder)
        yield


@contextmanager
def _ray_folder() -> Iterator[str]:
    """A place for Ray's logs and sockets. If its path is too long for a socket's, Ray gets a link in /tmp."""
    with ExitStack() as folders:
        # One level down, because Ray opens its own folder to every user.
        folder = folders.enter_context(scratch(os.environ.get("RAY_TMPDIR"))) / "ray"
        folder.mkdir()
        if len(os.fsencode(folder)) > LONGEST_FOLDER:
            link = folders.enter_context(scratch("/tmp")) / "ray"
            link.symlink_to(folder)
            folder = link
        try:
            yield str(folder)
        except Exception as error:
            if not isinstance(error, InputError):
                error.add_note(f"Ray's logs are in {folder.resolve()} until raycl next starts Ray.")
            raise


@contextmanager
def joined(address: str) -> Iterator[None]:
    try:
        _join(address)
        yield
    finally:
        ray.shutdown()


def check_connected_to(address: str) -> None:
    """A process has one Ray, so another address could only be ignored."""
    own = ray.get_runtime_context().gcs_address
    if address not in ("auto", own) and ray_internals.canonical_address(_answering(address)) != own:
        raise InputError(f"--address: this process already uses the Ray at {own}. Call ray.shutdown() first")


def _join(address: str) -> None:
    address = _answering(address)
    try:
        with ray_internals.few_retries(), _no_stderr():
            _init(address=address, runtime_env=_own_code())
    except AuthenticationError:
        raise InputError(f"--address: the token for {address} is missing or wrong. {TOKEN_HELP}") from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        if "Version mismatch" not in cause:
            cause = f"{cause[:200]} (from outside a cluster, give its dashboard's address to `raycl submit`)"
        raise InputError(f"--address: cannot join a Ray cluster at {address}: {cause}") from None


def _init(**options: Any) -> None:
    debugger = {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}  # Ray would leave its own there
    with environment(debugger), ray_internals.quiet_start():
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)


@contextmanager
def _no_stderr() -> Iterator[None]:
    """Until Ray has a log folder, its C++ writes each failed attempt straight to the terminal."""
    kept = os.dup(2)
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(kept, 2)
        os.close(kept)


def _answering(address: str) -> str:
    """HOST:PORT, once Ray is seen to listen there. Ray would try a wrong address for minutes."""
    try:
        found = ray_internals.canonical_address(address) if address == "auto" else address
        place = urlsplit(f"//{found}")
        if not (place.hostname and place.port):
            raise ValueError("expected HOST:PORT, auto, or none")
        with socket.create_connection((place.hostname, place.port), CONNECT_SECONDS) as connection:
            if not os.environ.get("RAY_USE_TLS"):
                # Ray speaks gRPC, so it answers HTTP/2's greeting with a frame of type 4.
                connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
                if connection.recv(9)[3:4] != b"\x04":
                    raise ValueError("something else does. A dashboard's address is for `raycl submit`")
    except (OSError, ValueError) as error:
        raise InputError(f"--address: no Ray cluster answers at {address}: {error}") from None
    return found


def _own_code() -> dict[str, list[str]] | None:
    """Run ids describe the driver's raycl, so that is the one that workers run. A job may have sent it."""
    package = Path(raycl.__file__).parent
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")).get("runtime_env", {})
    sent = "py_modules" in job or ("working_dir" in job and package.parent == Path.cwd())
    return None if sent else {"py_modules": [str(package)]}
