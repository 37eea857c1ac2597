"""Finished rows on their way to a store that may be slow, full or out of reach."""

import logging
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from raycl.files import home
from raycl.hashing import digest
from raycl.record import Row
from raycl.store.store import Store, StoreError

MERGE_EVERY = 200  # files, so that a sweep that is under way, or was killed, is still quick to read
RETRY_EVERY = 2.0  # seconds
PATIENCE = 60.0  # seconds that the end of a sweep waits for its store

_log = logging.getLogger("raycl")


class Outbox:
    """A thread writes each row as it comes, so that trials never wait for the store.

    What the store will not take is held under RAYCL_HOME, or failing that in memory. The next outbox of
    that store delivers it, if this one cannot.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: Store | None = None
        with suppress(StoreError):  # RAYCL_HOME may be unusable, and it is not needed yet
            self._held = Store(home() / "held" / digest(store.uri))
        self._thread = ThreadPoolExecutor(1)
        self._rows: deque[Row] = deque()
        self._files: list[str] = []
        self._trouble: StoreError | None = None
        self._next_try = 0.0
        self._latest: Future[None] | None = None

    def put(self, row: Row) -> None:
        if self._latest and self._latest.done():
            self._latest.result()  # a fault in the thread must not pass unseen
        self._rows.append(row)
        self._latest = self._thread.submit(self._deliver)

    def flush(self, patience: float | None = None) -> None:
        """Return once every row is in the store, held ones too; or raise."""
        deadline = time.monotonic() + (PATIENCE if patience is None else patience)
        while True:
            self._next_try = 0.0
            self._thread.submit(self._deliver, everything=True).result()
            if not self._trouble:
                return
            if time.monotonic() >= deadline:
                break
            time.sleep(RETRY_EVERY)
        if self._rows:
            raise StoreError(
                f"{self._trouble}. {len(self._rows):,} finished runs are lost, and must run again"
            )
        raise StoreError(f"{self._trouble}. Finished runs are held in {home()}: the same command stores them")

    def _deliver(self, everything: bool = False) -> None:
        if time.monotonic() >= self._next_try:
            try:
                self._send(self._store, self._files)
                if self._held and (everything or self._trouble):
                    self._held.move_to(self._store)
                self._trouble = None
            except StoreError as error:
                if not self._trouble:
                    _log.warning("%s. Results are held until it can.", error)
                self._trouble, self._next_try = error, time.monotonic() + RETRY_EVERY
        with suppress(StoreError):
            if self._trouble and self._held:
                self._send(self._held, [])
            elif len(self._files) >= MERGE_EVERY:
                files, self._files = self._files, []
                self._store.merge(files)

    def _send(self, store: Store, files: list[str]) -> None:
        if rows := [self._rows[number] for number in range(len(self._rows))]:
            files += store.add(rows)
            for _ in rows:
                self._rows.popleft()
