"""Which packs Tune runs, and what becomes of those that a dead worker leaves undone."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import ray

from raycl.data.features import Shards
from raycl.errors import InputError
from raycl.notices import Notices
from raycl.orchestration import session
from raycl.orchestration.backend import Advance
from raycl.orchestration.cache import CacheAddress
from raycl.orchestration.capacity import Capacity, capacity
from raycl.orchestration.experiment import Experiment, Slot
from raycl.record import Row, record
from raycl.spec import RunSpec
from raycl.sweep.packs import cpu_packs, divided, gpu_packs

ATTEMPTS = 3  # a run whose worker dies this often, with no other run to blame, has failed

_log = logging.getLogger("raycl")


class Tuned(ExitStack):
    """Runs specs through Tune: on the Ray that is up, on the one at an address, or on one of its own."""

    def __init__(self, address: str | None, device: str) -> None:
        """A cluster is checked now. A Ray of our own starts only when there is work."""
        super().__init__()
        self.device, self._notify = device, Notices()
        self._borrowed = ray.is_initialized()  # it is the caller's, and outlives the sweep
        self._cache: CacheAddress | None = None
        address = None if self._borrowed and not address else session.cluster_address(address)
        if not (self._borrowed or address):
            self._gpus, self._capacity = session.embedded_gpus(device), None
            return
        with ExitStack() as connection:
            if address and self._borrowed:
                session.check_connected_to(address)
            elif address:
                connection.enter_context(session.joined(address))
            self._capacity = capacity(device)
            self.push(connection.pop_all())

    def extract(self, shards: Shards, tick: Callable[[], None]) -> None:
        cache, room = self._connected()
        cache.extract(shards, gpu=room.gpus > 0, tick=tick)

    def run(self, specs: Sequence[RunSpec], finished: Callable[[Row], None], advance: Advance) -> None:
        """What a dead worker leaves undone runs again in two halves, until the run to blame stands alone."""
        cache, room = self._connected()
        slots = _slots(specs, room)
        deaths: Counter[str] = Counter()
        barren = 0  # experiments in a row that came to nothing
        while slots:
            # A last attempt has the machine to itself, in case it was memory that ran out.
            last = [slot for slot in slots if deaths[slot.pack[0].id] == ATTEMPTS - 1]
            later = [slot for slot in slots if deaths[slot.pack[0].id] < ATTEMPTS - 1]
            slots, later = (later, last) if later else (last, [])
            experiment = Experiment(slots, finished, advance, self._notify)
            experiment.fit(cache, self.device == "cuda", one_at_a_time=slots is last, borrowed=self._borrowed)
            barren = 0 if experiment.arrived or experiment.ended else barren + 1
            if barren == ATTEMPTS:
                why = experiment.breakdown.strip().rpartition("\n")[2]
                raise InputError(f"Ray could not start a trial in {ATTEMPTS} tries: {why}")
            for number, slot in enumerate(slots):
                left = [spec for spec in slot.pack if spec.id not in experiment.arrived]
                if not left:
                    continue
                cause = experiment.ended.get(number)
                if cause is None:  # it never started, or Tune broke down: no fault of these runs
                    later.append(slot._replace(pack=left))
                    continue
                if number in experiment.lost_gpu:  # the user has been told, or a run has its failed row
                    later.append(Slot(left, slot.gpu, batched=False))
                    continue
                if len(left) == 1:
                    deaths[left[0].id] += 1
                if deaths[left[0].id] == ATTEMPTS:
                    finished(record(left[0], "failed", error=cause))
                    continue
                _log.warning(
                    "A worker died or ran out of memory. Its %d unfinished runs go again.", len(left)
                )
                halves = left[: len(left) // 2], left[len(left) // 2 :]
                batched = slot.batched and len(left) > 1  # a run has failed only if the plain way fails
                later += [Slot(half, float(slot.gpu > 0), batched) for half in halves if half]
            slots = later

    def _connected(self) -> tuple[CacheAddress, Capacity]:
        if self._capacity is None:
            self.enter_context(session.embedded(self._gpus))
            self._capacity = capacity(self.device)
        if self._cache is None:
            self._cache = CacheAddress.here()
            self._actor = self._cache.actor()  # it lives as long as this handle
            self.callback(delattr, self, "_actor")
        return self._cache, self._capacity


def _slots(specs: Sequence[RunSpec], room: Capacity) -> list[Slot]:
    """GPU packs come first, so that they get the cores of their nodes. Workers are reused among equals."""
    for_gpus, for_cores = divided(specs, room.gpus, room.cores)
    batches = gpu_packs(for_gpus, room.gpus)
    # Two trials on a card keep it busy while one of them is in Python.
    share = 0.5 if len(batches) > room.gpus else 1.0
    plain = cpu_packs(for_cores, room.cores) if for_cores else []
    return [Slot(pack, share) for pack in batches] + [Slot(pack, 0.0) for pack in plain]
