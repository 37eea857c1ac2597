"""The course of a search: propose in batches, drop the weak by seeds, then test the winner once.

It runs nothing itself. It yields the runs that it needs next, and goes on when their rows are there. Every
choice follows from the rows of runs that it has asked for, so a search that starts again takes the same path.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from raycl.record import Row
from raycl.report.fairness import leading_score
from raycl.searching.definition import Candidate, Search
from raycl.spec import Cell, RunSpec

KEEP = 1 / 3  # the share of a rung that goes on to the next
LOST = -1.0  # what Optuna is told of a candidate whose run diverged or failed: less than any accuracy


class Step(NamedTuple):
    title: str
    runs: list[RunSpec]


@dataclass(eq=False)
class Standing:
    candidate: Candidate
    rows: list[Row] = field(default_factory=list)  # one for each seed of the highest rung that it reached

    @property
    def trouble(self) -> str | None:
        """Either "diverged" or "failed", if any of its runs did."""
        return next((row["status"] for row in self.rows if row["status"] != "done"), None)

    def score(self, column: str, seeds: int | None = None) -> float:
        """The mean of a validation accuracy over its first seeds."""
        rows = self.rows[:seeds]
        return fmean(row[column] for row in rows) if all(r["status"] == "done" for r in rows) else LOST


@dataclass
class Halving:
    search: Search
    samples: int
    tried: list[Candidate]  # in the order proposed
    rows: Mapping[str, Row]  # by run id; the caller fills it between steps
    standings: list[Standing] = field(default_factory=list)  # in the order proposed
    winner: Standing | None = None

    def steps(self) -> Iterator[Step]:
        yield from self._explore()
        while not self.winner and (alive := [s for s in self.standings if not s.trouble]):
            yield from self._halve(alive)  # again, among the others, if every finalist diverges
        if self.winner:
            cells = self.best, self.search.entry.cell
            yield Step("test", [RunSpec(cell, seed) for cell in cells for seed in self.search.fresh_seeds])

    @cached_property
    def best(self) -> Cell:
        """The winner, on the test set."""
        assert self.winner
        return self.search.on_test(self.winner.candidate.point)

    @property
    def ranked_by(self) -> str:
        """The column that scores all candidates. The test set has no say in it."""
        rows = (row for standing in self.standings for row in standing.rows)
        return leading_score([self.search.candidate({}).cell], rows)

    @property
    def ranking(self) -> list[Standing]:
        """The winner first, then by rung and score. Of equals the earlier leads, so the defaults win ties."""
        column = self.ranked_by
        return sorted(
            self.standings,
            key=lambda s: (s is not self.winner, bool(s.trouble), -len(s.rows), -s.score(column)),
        )

    def _explore(self) -> Iterator[Step]:
        """Score every candidate on the first seed. One seed for all makes their scores comparable."""
        for start in range(0, self.samples, self.search.batch):
            end = min(start + self.search.batch, self.samples)
            if len(self.tried) < end:
                from raycl.searching.proposals import propose  # Optuna is slow to import

                column = self.ranked_by
                scores = [standing.score(column) for standing in self.standings]
                self.tried += propose(self.search, self.tried, scores, end - len(self.tried))
            batch = [Standing(candidate) for candidate in self.tried[start:end]]
            self.standings += batch
            title = f"candidates {start + 1} to {start + len(batch)} of {self.samples}"
            yield from self._score(title, batch, self.search.rungs[0])
            exhausted = len(self.tried) < end
            broken = len(self.standings) > 1 and all(s.trouble == "failed" for s in self.standings)
            if exhausted or broken:
                return

    def _halve(self, alive: list[Standing]) -> Iterator[Step]:
        for number, seeds in enumerate(self.search.rungs):
            if number:
                alive = alive[: max(2, math.ceil(KEEP * len(alive)))]
                yield from self._score(f"the best {len(alive)} on {len(seeds)} seeds", alive, seeds)
            alive = [s for s in self.standings if s in alive and not s.trouble]
            column = self.ranked_by
            alive.sort(key=lambda standing: -standing.score(column, len(seeds)))
        self.winner = next(iter(alive), None)

    def _score(self, title: str, standings: list[Standing], seeds: Sequence[int]) -> Iterator[Step]:
        yield Step(title, [run for standing in standings for run in standing.candidate.runs(seeds)])
        for standing in standings:
            if len(standing.rows) < len(seeds):
                standing.rows = [self.rows[run.id] for run in standing.candidate.runs(seeds)]
