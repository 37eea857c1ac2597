"""Ray Tune runs the packs. Its own state is thrown away: the store says what is done."""

import logging
import os
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback

from raycl.data.features import Shards
from raycl.errors import InputError
from raycl.orchestration import session
from raycl.orchestration.cache import CacheAddress
from raycl.orchestration.parcel import wrapped
from raycl.orchestration.runner import Advance
from raycl.orchestration.trial import run_trial
from raycl.record import Row, record
from raycl.spec import RunSpec
from raycl.sweep.packs import Pack, cpu_packs, gpu_packs

ATTEMPTS = 3  # a run whose worker dies this often, with no other run to blame, has failed
TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would look like success
}


class Tuned(ExitStack):
    """Runs specs through Tune: on the Ray that is up, on the one at an address, or on one of its own."""

    def __init__(self, address: str | None, device: str) -> None:
        super().__init__()
        self.device = device
        self.address = session.cluster_address(address)
        self._gpus = 0 if self.address or ray.is_initialized() else session.embedded_gpus(device)
        self._cache: CacheAddress | None = None

    def connect(self) -> CacheAddress:
        if self._cache is None:
            if not ray.is_initialized():
                self.enter_context(
                    session.joined(self.address) if self.address else session.embedded(self._gpus)
                )
            self._cache = CacheAddress.here()
            self._actor = self._cache.actor()  # it lives as long as this handle
        return self._cache

    def extract(self, shards: Shards, tick: Callable[[], None]) -> None:
        self.connect().extract(shards, gpu=self._resources()[1] > 0, tick=tick)

    def run(self, specs: Sequence[RunSpec], finished: Callable[[Row], None], advance: Advance) -> None:
        """What a dead worker leaves undone runs again in two halves, until the run to blame stands alone."""
        cpus, gpus = self._resources()
        packs = gpu_packs(specs, gpus) if gpus else cpu_packs(specs, cpus)
        # Two trials on a card keep it busy while one of them is in Python.
        share = 0.0 if not gpus else 0.5 if len(packs) > gpus else 1.0
        deaths: Counter[str] = Counter()
        while packs:
            listener = _Listener(finished, advance)
            self._fit(packs, share, listener)
            retries: list[Pack] = []
            for number, pack in enumerate(packs):
                left = [spec for spec in pack if spec.id not in listener.arrived]
                if len(left) == 1:
                    deaths[left[0].id] += 1
                    if deaths[left[0].id] == ATTEMPTS:
                        cause = listener.errors.get(number, "Its worker died.")
                        finished(record(left.pop(), "failed", error=cause))
                retries += filter(None, (left[: len(left) // 2], left[len(left) // 2 :]))
            packs = retries

    def _resources(self) -> tuple[int, int]:
        """The CPUs and the GPUs to use."""
        self.connect()
        resources = ray.cluster_resources()
        gpus = 0 if self.device == "cpu" else int(resources.get("GPU", 0))
        if self.device == "cuda" and not gpus:
            raise InputError("--device: cuda was asked for, but this Ray cluster has no GPU")
        return max(1, int(resources.get("CPU", 1))), gpus

    def _fit(self, packs: list[Pack], share: float, listener: "_Listener") -> None:
        trainable = tune.with_parameters(
            run_trial,
            packs=[wrapped(pack) for pack in packs],
            cache=self._cache,
            needs_gpu=self.device == "cuda",
        )
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, _quiet_tune():
            tune.Tuner(
                tune.with_resources(trainable, {"cpu": 1, "gpu": share}),
                param_space={"pack": tune.grid_search(range(len(packs))), "gpu": share},
                tune_config=tune.TuneConfig(reuse_actors=True),
                run_config=tune.RunConfig(name="raycl", storage_path=folder, verbose=0, callbacks=[listener]),
            ).fit()


class _Listener(TrialProgressCallback):
    """Passes on what trials report, in the driver. It takes the place of Tune's own, which would print."""

    def __init__(self, finished: Callable[[Row], None], advance: Advance) -> None:
        self.finished, self.advance = finished, advance
        self.arrived: set[str] = set()
        self.errors: dict[int, str] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that never comes

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any
    ) -> None:
        # Popped, or Tune would keep each payload in its state.
        self.advance(result.pop("shares", {}))
        if (row := result.pop("row", None)) and row["run_id"] not in self.arrived:
            self.arrived.add(row["run_id"])
            self.finished(row)

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        pass

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        if error := trial.get_error():
            self.errors[trial.config["pack"]] = str(error)


@contextmanager
def _quiet_tune() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray.tune", "ray.air", "ray.train")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with patch.dict(os.environ, TUNE_ENVIRONMENT), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="ray")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
