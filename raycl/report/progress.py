"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from raycl.report.formatting import duration

LOG_EVERY = 15.0  # seconds


class Meter:
    """Counts items of unequal cost, which may be partly done. The time left follows from the cost left."""

    def __init__(self, bar: Progress, title: str, unit: str, costs: Mapping[str, float]) -> None:
        self._bar, self._title, self._unit, self._costs = bar, title, unit, costs
        self._total = sum(costs.values()) or 1.0
        self._shares: dict[str, float] = {}
        self._done = 0.0
        self._finished: set[str] = set()
        self._first: tuple[float, float] | None = (
            None  # time and cost at the first news; start-up is left out
        )
        self._logged = time.monotonic()
        self._task = bar.add_task(title, total=self._total, text=f"0/{len(costs):,} {unit}, starting")
        self._log(f"{len(costs):,} {unit} to do")

    def advance(self, shares: Mapping[str, float]) -> None:
        for key, share in shares.items():
            self._done += (share - self._shares.get(key, 0)) * self._costs[key]
            self._shares[key] = share
        now = time.monotonic()
        start, done_then = self._first = self._first or (now, self._done)
        text = f"{len(self._finished):,}/{len(self._costs):,} {self._unit}"
        if now - start > 1 and self._done > done_then:
            left = (self._total - self._done) * (now - start) / (self._done - done_then)
            text += f", about {duration(max(left, 0))} left"
        self._bar.update(self._task, completed=self._done, text=text)
        if now - self._logged > LOG_EVERY:
            self._logged = now
            self._log(text)

    def finish(self, key: str) -> None:
        self._finished.add(key)
        self.advance({key: 1})

    def _log(self, text: str) -> None:
        if self._bar.disable:
            self._bar.console.print(f"{self._title}: {text}", markup=False, highlight=False, soft_wrap=True)


@contextmanager
def meter(title: str, unit: str, costs: Mapping[str, float], show: bool) -> Iterator[Meter]:
    console = Console(stderr=True, quiet=not show)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        "{task.fields[text]}",
    )
    live = show and (console.is_terminal or console.is_jupyter)
    bar = Progress(*columns, console=console, transient=True, disable=not live, redirect_stdout=False)
    bar.start()
    try:
        yield Meter(bar, title, unit, costs)
    finally:
        if live:
            bar.stop()
