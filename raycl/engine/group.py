"""Runs that are looked at together, between one task's steps and the next's."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from raycl.engine.feed import Feed
from raycl.engine.run import Run
from raycl.methods import Method, State
from raycl.models import Net


@dataclass(frozen=True)
class Learner:
    """What work that is written for one run can reach."""

    method: Method
    net: Net
    state: State
    feed: Feed


class Group:
    """The plain group is one run. `Lanes` is the other kind."""

    def __init__(self, run: Run) -> None:
        self.runs = [run]
        self.pass_rows = run.feed.pass_rows  # for each run, in one forward pass

    def map(self, work: Callable[..., Tensor], *inputs: Tensor) -> Any:
        """`work(learner, *inputs)` for each run. The inputs and the result have the runs on a first axis."""
        (run,) = self.runs
        return work(Learner(run.method, run.net, run.state, run.feed), *(each[0] for each in inputs))[None]


Grouping = Callable[[Sequence[Run]], Iterable[Group]]


def singly(runs: Sequence[Run]) -> Iterable[Group]:
    return map(Group, runs)
