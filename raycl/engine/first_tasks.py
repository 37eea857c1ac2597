"""Of runs that differ only in what comes after the first task, one trains that task and the rest copy it."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from raycl.engine.contract import ShortcutError
from raycl.engine.rules import unproven
from raycl.engine.run import Learned, Run
from raycl.grouping import groups
from raycl.methods import Method
from raycl.spec import RunSpec


class FirstTasks:
    """For the runs of a pack. A family is the runs that have one `first_task_id`."""

    def __init__(self, specs: Iterable[RunSpec]) -> None:
        families = groups(specs, lambda spec: spec.first_task_id)
        self._waiting = {family[0].first_task_id: {s.id: s for s in family} for family in families}
        self._trained: dict[Hashable, tuple[Learned, int]] = {}

    def method_for(self, spec: RunSpec) -> Method:
        """A plug-in that may lead its family is watched, to see that it reads no setting that varies."""
        method, family = spec.cell.method, self._family(spec)
        if spec.first_task_id in self._trained or method not in unproven(spec.cell):
            return method
        keys = {field.name for field in dataclasses.fields(method)}
        varied = {key for key in keys if len({getattr(other.cell.method, key) for other in family}) > 1}
        return _watched(method, varied) if varied else method

    def leaders(self, runs: Sequence[Run]) -> list[Run]:
        """Those of some runs, all at one stage, that must take its steps themselves."""
        if runs[0].stage:
            return list(runs)
        families = groups(runs, lambda run: run.spec.first_task_id if self._family(run.spec) else run)
        return [run for run, *_ in families if not (self._family(run.spec) and self._has(run))]

    def pass_on(self, leaders: Sequence[Run], runs: Sequence[Run]) -> None:
        """Once the leaders have taken their steps: give the other runs what they learned."""
        if runs[0].stage:
            return
        for run in leaders:
            if len(self._family(run.spec)) > 1:
                run.check()
                run.rules.enforce()
                if read := getattr(run.method, "_settings_read", None):
                    reason = f"it reads `{min(read)}` in the first task, though that is marked `later`"
                    raise ShortcutError([run.cell.method], reason, may_batch=True)
                self._trained[run.spec.first_task_id] = run.learned(), run.batch_runs
        for run in runs:
            if run not in leaders:
                learned, run.batch_runs = self._trained[run.spec.first_task_id]
                run.adopt(learned)

    def leave(self, specs: Iterable[RunSpec]) -> None:
        """These runs have ended, or are to train their own first task."""
        for spec in specs:
            family = self._waiting[spec.first_task_id]
            family.pop(spec.id, None)
            if not family:
                self._trained.pop(spec.first_task_id, None)

    def forget(self) -> None:
        self._trained.clear()

    def _family(self, spec: RunSpec) -> list[RunSpec]:
        family = self._waiting[spec.first_task_id]
        return list(family.values()) if spec.id in family else []

    def _has(self, run: Run) -> bool:
        return run.spec.first_task_id in self._trained


def _watched(method: Method, keys: set[str]) -> Method:
    """The same method, but it notes in `_settings_read` which of some settings it has read."""
    read: set[str] = set()

    def __getattribute__(self: Method, name: str) -> Any:
        read.update(keys if name == "__dict__" else keys & {name})
        return read if name == "_settings_read" else object.__getattribute__(self, name)

    kind = type(method)
    watched = type(
        kind.__name__, (kind,), {"__module__": kind.__module__, "__getattribute__": __getattribute__}
    )
    return method.with_settings({}, watched)
