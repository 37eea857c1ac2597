"""Running searches side by side, with their history in the store."""

import itertools
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from raycl.orchestration import data
from raycl.orchestration.runner import Runner
from raycl.record import Row
from raycl.searching.definition import Search
from raycl.searching.halving import Halving
from raycl.spec import RunSpec
from raycl.store import Store, StoreError
from raycl.sweep import Plan

_log = logging.getLogger("raycl")


class Searcher(Runner):
    def search(self, searches: Sequence[Search], samples: int | None) -> tuple[list[Halving], Plan]:
        """Take some searches to their end, and return them with every run that they rest on.

        They advance in step, so that their runs fill a cluster together. A failed run is tried once a call.
        """
        rows = self._rows()
        histories = [History.read(self.store, search, samples, rows) for search in searches]
        halvings = [history.halving for history in histories]
        asked: dict[str, RunSpec] = {}
        for turn in itertools.zip_longest(*(halving.steps() for halving in halvings)):
            steps = [step for step in turn if step]
            new = {run.id: run for step in steps for run in step.runs if run.id not in asked}
            asked |= new
            if specs := Plan(list(new.values()), rows, []).to_run:
                self._check(specs)
                for history in histories:
                    history.write()
                self.run(specs, f"{searches[0].sweep.name}, {steps[0].title}")
                rows |= self._rows()
                if any(spec.id not in rows for spec in specs):
                    raise StoreError(f"--store: runs that were written to {self.store.name} are gone")
        for history in histories:
            history.write()
        return halvings, Plan(list(asked.values()), rows, [])

    def _check(self, specs: Sequence[RunSpec]) -> None:
        """Refuse a bad device, address or data set before a history goes into the store."""
        if not self._store_is_open:
            _ = self._backend
            data.checked(spec.cell.source for spec in specs)
            self.store.prepare()

    def _rows(self) -> dict[str, Row]:
        table = self.store.table().select(["run_id", "status", "accuracy", "forgetting", "error"])
        return {row["run_id"]: row for row in table.to_pylist()}


@dataclass
class History:
    """A search's budget and candidates. It is written before they run, and their scores are stored runs."""

    store: Store
    halving: Halving
    written: bytes | None

    @staticmethod
    def path(search: Search) -> str:
        return f"searches/{search.id}.json"

    @classmethod
    def read(cls, store: Store, search: Search, samples: int | None, rows: dict[str, Row]) -> "History":
        """The budget is the last one asked for, by `--samples` or by an edit of the sweep's own."""
        budget, tried = search.samples, []
        if (written := store.read_file(cls.path(search))) is not None:
            try:
                kept = json.loads(written)
                tried = [search.candidate(point) for point in kept["candidates"]]
                budget = int(kept["samples"]) if kept["sweep_samples"] == search.samples else budget
            except (ValueError, KeyError, TypeError, AttributeError):
                _log.warning("%s/%s is damaged, and is rebuilt from the runs.", store.name, cls.path(search))
        budget = samples or budget
        if budget < len(tried):
            _log.warning("This search already has %d candidates, and keeps them all.", len(tried))
        return cls(store, Halving(search, max(budget, len(tried)), tried, rows), written)

    def write(self) -> None:
        search = self.halving.search
        kept = {
            "settings": search.entry.cell.settings,
            "samples": self.halving.samples,
            "sweep_samples": search.samples,
            "candidates": [candidate.point for candidate in self.halving.tried],
        }
        if (content := json.dumps(kept, indent=1).encode()) != self.written:
            self.store.write_file(self.path(search), content)
            self.written = content
