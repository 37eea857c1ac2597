"""One call of Ray Tune, with a trial for each pack. Tune's own state is thrown away."""

import logging
import re
import shutil
import signal
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback

from raycl.errors import InputError
from raycl.files import scratch
from raycl.notices import Notices
from raycl.orchestration.backend import Advance
from raycl.orchestration.cache import CacheAddress
from raycl.orchestration.environment import environment
from raycl.orchestration.pickling import wrapped
from raycl.orchestration.trial import run_trial
from raycl.record import Row
from raycl.store.text import readable
from raycl.sweep.packs import Pack

TUNE_ENVIRONMENT = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # or Ctrl-C would look like success
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),  # nothing is ever restored from its snapshots
}
REMIND_EVERY = 60.0  # seconds, while no trial has a node


class Slot(NamedTuple):
    pack: Pack
    gpu: float  # its share of one
    batched: bool = True  # if it gets a GPU


class Experiment(TrialProgressCallback):
    """It is also the callback that hears the trials. It takes the place of Tune's own, which would print."""

    def __init__(
        self, slots: list[Slot], finished: Callable[[Row], None], advance: Advance, notify: Notices
    ) -> None:
        self._slots, self._finished, self._advance, self._notify = slots, finished, advance, notify
        self.arrived: set[str] = set()
        self.lost_gpu: set[int] = set()  # slots
        self.ended: dict[int, str] = {}  # by slot: what to blame for any run that has not arrived
        self.breakdown = ""  # the last failure that no run is to blame for: Tune's, or a worker's start
        self._started: set[int] = set()
        self._stop: BaseException | None = None
        self._busy = time.monotonic()
        self._staging: str | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its callbacks for a restore that never comes

    def fit(self, cache: CacheAddress, needs_gpu: bool, one_at_a_time: bool, borrowed: bool) -> None:
        packs = [wrapped(slot.pack) for slot in self._slots]
        trainable = tune.with_parameters(_trial, packs=packs, cache=cache, needs_gpu=needs_gpu)
        grid = [{"number": n, "gpu": slot.gpu, "batched": slot.batched} for n, slot in enumerate(self._slots)]
        with ExitStack() as stack:
            folder = stack.enter_context(scratch())
            stack.callback(self._remove_staging)
            stack.enter_context(_quiet_tune())
            if borrowed and threading.current_thread() is threading.main_thread():
                # Tune ends its trials after an Exception, but would leave them running after Ctrl-C.
                stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._interrupt))
            try:
                tune.Tuner(
                    tune.with_resources(trainable, _request),
                    param_space={"pack": tune.grid_search(grid)},
                    tune_config=tune.TuneConfig(
                        reuse_actors=True, max_concurrent_trials=one_at_a_time or None
                    ),
                    run_config=tune.RunConfig(
                        name=folder.stem, storage_path=str(folder), verbose=0, callbacks=[self]
                    ),
                ).fit()
            except Exception as error:
                self.breakdown = readable(f"{type(error).__name__}: {error}")
        if self._stop:
            raise self._stop

    def _remove_staging(self) -> None:
        if self._staging:  # on a cluster that stays up, these would pile up in Ray's session folder
            shutil.rmtree(self._staging, ignore_errors=True)

    def _interrupt(self, *_: object) -> None:
        if self._stop:
            raise KeyboardInterrupt
        self._stop = KeyboardInterrupt()

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if self._stop:
            raise tune.TuneError("raycl is stopping")
        if time.monotonic() - self._busy > REMIND_EVERY:
            self._busy = time.monotonic()
            if not any(trial.status == Trial.RUNNING for trial in trials):
                wanted = "GPU" if self._slots[0].gpu else "CPU"
                logging.getLogger("raycl").warning("Waiting for a node with a free %s.", wanted)

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any
    ) -> None:
        self._staging = trial.local_experiment_path.removesuffix("driver_artifacts")
        self._started.add(_number(trial))
        if refusal := result.get("refusal"):
            self._stop = InputError(readable(refusal))
        if notice := result.pop("notice", None):
            self._notify(notice._replace(text=readable(notice.text)))
        if result.get("lost_gpu"):
            self.lost_gpu.add(_number(trial))
        shares, rows = result.pop("news", ({}, []))  # popped, or Tune would keep it in its state
        try:
            self._advance(shares)
            for row in rows:
                if row["run_id"] not in self.arrived:
                    self.arrived.add(row["run_id"])
                    self._finished(row)
        except Exception as error:  # ours, so not to be taken for Tune's
            self._stop = error

    def on_trial_complete(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.ended[_number(trial)] = "The run ended its worker, as sys.exit() does."

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        blame = ""
        with suppress(OSError):
            blame = Path(trial.error_file).read_text(errors="backslashreplace")
        blame = readable(re.sub(r"\x1b\[\d+m", "", blame))
        if _number(trial) not in self._started:
            self.breakdown = blame
            return
        if "ray::" not in blame:  # which heads the traceback of anything that a trial raises
            blame += "Its worker died each time: it crashed, or was killed for want of memory."
        self.ended[_number(trial)] = blame


def _trial(config: dict[str, Any], **parameters: Any) -> None:
    """Ray and Tune fail on an error whose text is not valid UTF-8, and would pass on any length of it."""
    try:
        run_trial(config, **parameters)
    except Exception:
        raise RuntimeError(readable(traceback.format_exc())) from None


def _number(trial: Trial) -> int:
    return int(trial.config["pack"]["number"])


def _request(config: dict[str, Any]) -> tune.PlacementGroupFactory:
    return tune.PlacementGroupFactory([{"CPU": 1, "GPU": config["pack"]["gpu"]}])


@contextmanager
def _quiet_tune() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("ray.tune", "ray.air", "ray.train")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with environment(TUNE_ENVIRONMENT), warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="ray")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
