"""Running searches side by side, with their history in the store."""

import itertools
from collections.abc import Sequence

from raycl.orchestration import data
from raycl.orchestration.runner import Runner
from raycl.record import Row
from raycl.searching.definition import Search
from raycl.searching.halving import Halving
from raycl.searching.history import History
from raycl.spec import RunSpec
from raycl.store import StoreError
from raycl.sweep import Plan


class Searcher(Runner):
    def search(self, searches: Sequence[Search], samples: int | None) -> tuple[list[Halving], Plan]:
        """Take some searches to their end, and return them with every run that they rest on.

        They advance in step, so that their runs fill a cluster together. A failed run is tried once a call.
        """
        rows = self._rows()
        histories = History.of_equals(self.store, searches, samples, rows)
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
            data.checked((spec.cell.source for spec in specs), self.show_progress)
            self.store.prepare()

    def _rows(self) -> dict[str, Row]:
        columns = ["run_id", "status", "accuracy", "pooled_accuracy", "forgetting", "error"]
        return {row["run_id"]: row for row in self.store.table().select(columns).to_pylist()}
