"""A cluster as a laptop sees it: through Ray's Jobs API."""

import json
import re
import secrets
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pyarrow.compute as pc
import ray
import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus

from raycl.errors import InputError
from raycl.files import scratch
from raycl.jobs import bundle, log_transfer
from raycl.jobs.archive import packed, unpack
from raycl.orchestration import ray_internals
from raycl.orchestration.environment import environment
from raycl.orchestration.runner import KEPT_IN
from raycl.orchestration.session import TOKEN_HELP
from raycl.store import Store
from raycl.store.location import public

RESULTS = "-- results --\n"  # in a job's log, what follows is its standard output
REQUEST = "request.json"  # of a job that sends results home
EXECUTE, EXPORT = "python -m raycl job execute", "python -m raycl job export"
PATIENCE = 30  # tries, two seconds apart, before a watcher gives up on a connection
_RAYS_OWN = re.compile(r"Running entrypoint for job|Runtime env is setting up")


class Unreachable(InputError):
    """No answer came from the address."""


class Ending(NamedTuple):
    status: int  # as raycl's exit status
    output: str


class Cluster:
    def __init__(self, address: str) -> None:
        address = address if "://" in address else f"http://{address}"
        self.address = public(address)
        if not re.fullmatch(r"https?://\S+:\d+/?|https?://\S+\.\S+", address):
            raise InputError(
                f"--address: expected the dashboard's, such as http://HEAD:8265, not {self.address}"
            )
        # Ray lets either variable override the address that it is given.
        with self._asking(), environment({"RAY_API_SERVER_ADDRESS": address}):
            self._client = ray_internals.job_client(address)

    def check_ray(self) -> None:
        """The job runs this machine's raycl, which needs its own version of Ray. Python's may differ."""
        with self._asking():
            theirs = ray_internals.ray_version(self._client)
        if theirs.split(".")[:2] != ray.__version__.split(".")[:2]:
            raise InputError(
                f"--address: the cluster has Ray {theirs}, and this machine has {ray.__version__}. "
                "Use the same minor version on both"
            )

    def jobs(self) -> list[JobDetails]:
        """raycl's, oldest first."""
        with self._asking():
            found = self._client.list_jobs()
        ours = (job for job in found if job.submission_id and "raycl" in job.entrypoint)
        return sorted((job for job in ours if job.entrypoint != EXPORT), key=lambda job: job.start_time or 0)

    def running(self, submission: str) -> str | None:
        """The job that is at work on this very submission."""
        live = (job for job in self.jobs() if not job.status.is_terminal())
        return next(
            (j.submission_id for j in live if (j.metadata or {}).get("submission") == submission), None
        )

    def start(self, archive: bytes, entrypoint: str = EXECUTE, **metadata: str) -> str:
        """No text of the user's goes through the head's shell: it is all in the archive."""
        with scratch() as folder, self._asking():
            (file := folder / "raycl.zip").write_bytes(archive)
            return self._client.submit_job(
                entrypoint=entrypoint,
                submission_id=f"raycl-{secrets.token_hex(4)}",
                runtime_env={"working_dir": str(file)},
                metadata=metadata,
            )

    def info(self, job: str) -> JobDetails:
        with self._asking(job):
            return self._client.get_job_info(quote(job, safe="") or "-")

    def stop(self, job: str) -> bool:
        """Whether it was running."""
        if self.info(job).status.is_terminal():
            return False
        with self._asking(job):
            self._client.stop_job(quote(job, safe=""))
        self._await(job)
        return True

    def follow(self, job: str) -> Ending:
        """Show a job's progress until it ends. Asking again and again outlives a nap or a broken tunnel."""
        shown = misses = 0
        while True:
            try:
                info, (progress, _, output) = self.info(job), self._log(job).partition(RESULTS)
                misses = 0
            except Unreachable as error:
                if (misses := misses + 1) == PATIENCE:
                    raise InputError(
                        f"{error}. Job {job} is not stopped: `raycl job attach` finds it"
                    ) from None
                time.sleep(2)
                continue
            lines = progress.split("\n")[:-1]
            for line in lines[shown:]:
                if not _RAYS_OWN.search(line):
                    print(public(line), file=sys.stderr, flush=True)
            shown = len(lines)
            if info.status.is_terminal():
                return Ending(self._status(info, progress), output)
            time.sleep(1 if len(progress) < 10**4 else 5)

    def fetch(self, job: str, store: Store) -> int:
        """Merge what a job's store has into another, whether or not it has ended. Returns the new runs."""
        self.info(job)
        kept = re.search(f"^{KEPT_IN}(.+)$", self._log(job), re.MULTILINE)
        if not kept or (store.is_bucket and kept[1] == store.uri):
            return 0
        stored = store.table()
        have = stored.filter(pc.field("status") != "failed")["run_id"].to_pylist()
        archive = bundle.archive({REQUEST: json.dumps({"store": kept[1], "have": have}).encode()})
        for _ in range(3):
            sender = self.start(archive, EXPORT)
            info, log = self._await(sender), self._log(sender)
            if info.status != JobStatus.SUCCEEDED:
                cause = (log.strip() or str(info.message)).splitlines()[-1][:500]
                raise InputError(f"the head could not send the results of {job}: {cause}")
            if (data := log_transfer.unframed(log)) is not None:
                return unpack(data, store)
        raise InputError(f"the results of {job} came damaged three times. They are still on the cluster")

    def _status(self, info: JobDetails, log: str) -> int:
        if info.status == JobStatus.STOPPED:
            print(f"Job {info.submission_id} was stopped.", file=sys.stderr)
            return 130
        if lacking := re.search(r"^ModuleNotFoundError: .*|python: (command )?not found", log, re.MULTILINE):
            raise InputError(f"the head's `python` cannot run raycl ({lacking[0]}). Install raycl there")
        if info.driver_exit_code in (0, 1, 2):
            return info.driver_exit_code
        cause = str(info.message).strip().splitlines()[0].partition(", last available logs")[0]
        print(f"Job {info.submission_id} broke off: {cause}", file=sys.stderr)
        return 1

    def _await(self, job: str) -> JobDetails:
        while not (info := self.info(job)).status.is_terminal():
            time.sleep(0.3)
        return info

    def _log(self, job: str) -> str:
        with self._asking(job):
            return self._client.get_job_logs(quote(job, safe=""))

    @contextmanager
    def _asking(self, job: str | None = None) -> Iterator[None]:
        try:
            yield
        except AuthenticationError:
            raise InputError(
                f"--address: the token for {self.address} is missing or wrong. {TOKEN_HELP}"
            ) from None
        except (ConnectionError, requests.ConnectionError, requests.Timeout):
            raise Unreachable(
                f"--address: no Ray cluster answers at {self.address}. "
                "It is the dashboard's address, which `ray dashboard cluster.yaml` tunnels to"
            ) from None
        except (RuntimeError, requests.RequestException, ValueError, KeyError, TypeError) as error:
            if job is not None and "status code 404" in str(error):
                raise InputError(
                    f"{self.address} has no job {job!r}. `raycl job list` shows its jobs"
                ) from None
            cause = public(str(error).strip().splitlines()[-1][:300])
            raise InputError(
                f"--address: {self.address} does not answer as Ray's Jobs API does: {cause}"
            ) from None


def export() -> Iterator[str]:
    """On the head: the lines that carry home what the laptop lacks."""
    request = json.loads(Path(REQUEST).read_bytes())
    store = Store(request["store"])
    stored = store.table()
    rows = stored.filter(~pc.field("run_id").isin(request["have"])) if request["have"] else stored
    return log_transfer.framed(packed(store, rows, store.file_names("searches")))
