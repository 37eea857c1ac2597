"""What a store keeps of a search."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version

from raycl.record import Row
from raycl.searching.definition import Search
from raycl.searching.halving import Halving
from raycl.store import Store

UNRECORDED = "unrecorded"  # the version of Optuna, in a history that is older than that key

_log = logging.getLogger("raycl")


@dataclass
class History:
    """A search's budget and candidates. It is written before they run, and their scores are stored runs."""

    store: Store
    halving: Halving
    written: bytes | None
    optuna_versions: list[str]  # those that have proposed candidates, in order
    proposed: int  # the number of candidates that those versions account for

    @staticmethod
    def path(search: Search) -> str:
        return f"searches/{search.id}.json"

    @classmethod
    def read(cls, store: Store, search: Search, samples: int | None, rows: Mapping[str, Row]) -> "History":
        """The budget is the last one asked for, by `--samples` or by an edit of the sweep's own."""
        budget, tried, versions = search.samples, [], []
        if (written := store.read_file(cls.path(search))) is not None:
            try:
                kept = json.loads(written)
                tried = [search.candidate(point) for point in kept["candidates"]]
                versions = list(map(str, kept.get("optuna_versions", [])))
                budget = int(kept["samples"]) if kept["sweep_samples"] == search.samples else budget
            except (ValueError, KeyError, TypeError, AttributeError):
                _log.warning("%s/%s is damaged, and is rebuilt from the runs.", store.name, cls.path(search))
        budget = samples or budget
        if budget < len(tried):
            _log.warning("This search already has %d candidates, and keeps them all.", len(tried))
        return cls(
            store, Halving(search, max(budget, len(tried)), tried, rows), written, versions, len(tried)
        )

    @classmethod
    def of_equals(
        cls, store: Store, searches: Sequence[Search], samples: int | None, rows: Mapping[str, Row]
    ) -> list["History"]:
        """Searches that are compared get one budget. None loses a candidate, so it is the largest."""
        histories = [cls.read(store, search, samples, rows) for search in searches]
        budgets = {history.halving.samples for history in histories}
        if len(budgets) > 1:
            _log.warning(
                "One of these searches has a budget of %d candidates, so all get that.", max(budgets)
            )
        for history in histories:
            history.halving.samples = max(budgets)
        return histories

    def write(self) -> None:
        search = self.halving.search
        if len(self.halving.tried) > self.proposed:
            self._record_optuna()
        kept = {
            "settings": search.entry.cell.settings,
            "samples": self.halving.samples,
            "sweep_samples": search.samples,
            **({"optuna_versions": self.optuna_versions} if self.optuna_versions else {}),
            "candidates": [candidate.point for candidate in self.halving.tried],
        }
        if (content := json.dumps(kept, indent=1).encode()) != self.written:
            self.store.write_file(self.path(search), content)
            self.written = content

    def _record_optuna(self) -> None:
        """Another version may propose other candidates from the same scores, so a change is announced."""
        now = version("optuna")
        if self.proposed and not self.optuna_versions:
            self.optuna_versions.append(UNRECORDED)
        if self.optuna_versions[-1:] != [now]:
            if self.optuna_versions:
                before = self.optuna_versions[-1]
                _log.warning(
                    "This search goes on under Optuna %s, and its last candidates came from %s. It keeps "
                    "them, but the next ones may differ from those of a search that one version made.",
                    now,
                    "a version that was not recorded" if before == UNRECORDED else f"Optuna {before}",
                )
            self.optuna_versions.append(now)
        self.proposed = len(self.halving.tried)
