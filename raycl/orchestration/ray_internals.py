"""All of Ray's private names that raycl uses. They are those of the minor version that pyproject.toml pins.

Each is looked up only when it is needed, so a Ray that has moved one breaks only the command that uses it.
"""

import logging
import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import ray

from raycl.errors import InputError

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient


# A Ray of our own.


def has_nvidia_gpu() -> bool:
    manager = _find("ray._private.accelerators.nvidia_gpu.NvidiaGPUAcceleratorManager")
    return bool(manager.get_current_node_num_accelerators())


def forget_token() -> None:
    """Ray reads the token once a process."""
    _find("ray._raylet.AuthenticationTokenLoader").instance().reset_cache()


@contextmanager
def offline_start() -> Iterator[None]:
    """While Ray starts: it takes loopback for its address, and calls nothing outside.

    Ray has no switch for its probe of cloud metadata addresses. The probe and the usage report both live in
    the API server, which starts even with `include_dashboard=False`. The two monitors only cost time.
    """
    with ExitStack() as patches:
        patches.enter_context(_replaced("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        for name in ("start_api_server", "start_monitor", "start_log_monitor"):
            patches.enter_context(_replaced(f"ray._private.node.Node.{name}", lambda *_, **__: None))
        yield


def in_folder(folder: str) -> dict[str, str]:
    """The option of `ray.init` that says where its logs and sockets go."""
    return {"_temp_dir": folder}


# Any driver.


@contextmanager
def quiet_start() -> Iterator[None]:
    """Ray logs its driver's command line, where a store's URI may hold keys.

    It also prints each worker's death on stdout, among the results, whatever `log_to_driver` says.
    """
    with (
        _replaced("ray._private.utils.get_entrypoint_name", lambda: "raycl"),
        _replaced("ray._private.worker.listen_error_messages", lambda *_: None),
    ):
        yield


@contextmanager
def few_retries() -> Iterator[None]:
    """Ray's 20 tries to join a cluster take minutes."""
    with _replaced("ray._private.ray_constants.NUM_REDIS_GET_RETRIES", 3):
        yield


def canonical_address(address: str) -> str:
    """HOST:PORT as Ray writes it, or that of the running cluster for `auto`."""
    return str(_find("ray._private.services.canonicalize_bootstrap_address")(address))


# `raycl submit` and `raycl job`.


def job_client(address: str) -> "JobSubmissionClient":
    """A quiet client whose requests time out. Ray's own would wait for ever."""
    from ray.job_submission import JobSubmissionClient

    for name in ("ray.dashboard.modules.dashboard_sdk", "ray._private.runtime_env.packaging"):
        logging.getLogger(name).setLevel(logging.ERROR)
    seconds = 10  # for the first answer, which the constructor waits for

    class Client(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
            timeout = seconds if method == "GET" else 600
            return super()._do_request(method, endpoint, timeout=timeout, **options)

    client = Client(address)
    seconds = 120
    return client


def ray_version(client: "JobSubmissionClient") -> str:
    """The cluster's."""
    return str(client._do_request("GET", "/api/version").json()["ray_version"])


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        raise InputError(
            f"Ray {ray.__version__} has no {name}, which raycl needs. "
            "Install the Ray that raycl's requirements name, or use --address none"
        ) from None


def _replaced(name: str, value: object) -> Any:
    _find(name)
    return patch(name, value)
