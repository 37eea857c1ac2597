"""The checks. Each gives None if it holds, and else what is wrong and what to change."""

import io
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from raycl import plugins
from raycl.conformance.tiny_runs import TinyRuns, difference, held, outcome
from raycl.engine.contract import ShortcutError
from raycl.engine.evaluation import count_hits
from raycl.engine.group import Group
from raycl.engine.loop import train_task
from raycl.grouping import groups
from raycl.spec import RunSpec

TOLERANCE = 1e-7  # between float64 runs that add in different orders
KEEP_STATE = (
    "Keep all that outlasts a step in `state`, the network or `memory.notes`, not in globals or on `self`"
)

CHECKS: dict[str, Callable[[TinyRuns], str | None]] = {}


class Skipped(Exception):
    """The check does not apply, for the reason given."""


def check(name: str) -> Callable[[Callable[[TinyRuns], str | None]], Callable[[TinyRuns], str | None]]:
    return lambda function: CHECKS.setdefault(name, function)


@check("capacity respected")
def capacity(tiny: TinyRuns) -> str | None:
    """The engine refuses a memory that is too full, so it is enough to run the awkward sizes."""
    if not tiny.cell.writer:
        raise Skipped("it has no memory")
    sizes = [{"per_class": 1}, {"per_class": 50}]  # the second has more slots than there are rows
    if not tiny.cell.writer.divides:
        sizes += [{"buffer_size": 1}, {"buffer_size": 5}]
    for size in sizes if tiny.kind == "writer" else sizes[1:3]:
        if not len(tiny.alone(tiny.spec(size))["the memory"]):
            return f"with {size}, the memory stays empty. Return the samples to keep from `write`"
    return None


@check("same seed, same result")
def repeatable(tiny: TinyRuns) -> str | None:
    first = tiny.reference
    other_seed = tiny.alone(tiny.spec(seed=1))
    random.random(), np.random.random(), torch.rand(1)
    if name := difference(first, tiny.alone(tiny.spec())):
        return (
            f"a second run differs in {name}. Take random numbers from the `rng` that raycl gives you or "
            "from torch, and keep nothing in globals or on the class"
        )
    if tiny.cell.method.trains and not difference(first, other_seed):
        return "another seed gives the same result. Take random numbers from the `rng` that raycl gives you"
    return None


@check("scoring changes nothing")
def scoring(tiny: TinyRuns) -> str | None:
    run = tiny.plainly(tiny.spec())
    before, tasks = held(run), range(len(run.tasks))
    first, second = count_hits(Group(run), tasks), count_hits(Group(run), tasks)
    if name := difference(before, held(run)) or (first != second and "the accuracies"):
        return f"testing changes {name}. `predict` and the network in eval mode must only read"
    return None


@check("every setting has an effect")
def settings(tiny: TinyRuns) -> str | None:
    tried = {field.name: tiny.other_values(field.name) for field in tiny.fields}
    if not any(tried.values()):
        raise Skipped("it has no numbers, flags or choices to set")
    for key, values in tried.items():
        outcomes = (tiny.alone(tiny.spec({key: value})) for value in values)
        if values and not any(difference(tiny.reference, other) for other in outcomes):
            return f"{key} gives the default's result at each of {values}. Use `self.{key}`, or remove it"
    return None


@check("later settings spare the first task")
def later(tiny: TinyRuns) -> str | None:
    """Runs that differ only in such settings train their first task once."""
    keys = [field.name for field in tiny.fields if field.metadata.get("later")]
    if not keys:
        raise Skipped("it marks none")
    for key in keys:
        for spec in (tiny.spec({key: value}) for value in tiny.other_values(key)[:1]):
            try:
                if spec.first_task_id == tiny.spec().first_task_id:
                    tiny.with_shortcuts([tiny.spec(), spec], batched=False)
            except ShortcutError as error:
                return f"{error}. Remove its `later=True`" if error.may_batch else f"{error}. {KEEP_STATE}"
    return None


@check("batched equals alone")
def batched(tiny: TinyRuns) -> str | None:
    """Runs that differ in all that a batch allows. Some share their first task."""
    if not tiny.cell.packable:
        raise Skipped("packable is off, so it always runs alone")
    specs = [tiny.spec(), tiny.spec({"lr": tiny.cell.training.lr / 2}, seed=1)]
    if tiny.cell.writer:
        specs += [
            tiny.spec({"per_class": 7}),
            tiny.spec({"writer": "mof-reservoir", "per_class": 3}, seed=1),
        ]
    for key in tiny.cell.method.real_settings() if tiny.kind == "method" else ():
        specs += [tiny.spec({key: value}) for value in tiny.other_values(key)[:1]]
    advice = (
        "Within a step, take random numbers from `draw_random`, keep what changes in `state`, and let no "
        "shape or `if` depend on a tensor's value or on a float setting: use torch.where. "
        "Or set `packable = False`"
    )
    distinct: list[RunSpec] = list({spec.id: spec for spec in specs}.values())
    for group in groups(distinct, lambda spec: spec.cell.batch_id):
        expected = [tiny.reference if spec.id == specs[0].id else tiny.alone(spec) for spec in group]
        try:
            runs = tiny.with_shortcuts(group, batched=True)
        except ShortcutError as error:
            if error.may_batch:
                raise Skipped("its `later` settings are wrong") from None
            where = f"{plugins.place(error.__cause__, Path(tiny.part.origin()))}: " if error.__cause__ else ""
            return f"{where}{error}. {advice}"
        for run, wanted in zip(runs, expected, strict=True):
            if name := difference(wanted, outcome(run), TOLERANCE):
                return f"in a batch, a run differs in {name}. {advice}"
    return None


@check("resumed equals undisturbed")
def resumed(tiny: TinyRuns) -> str | None:
    """Another run comes between each checkpoint and its use, as in a worker that is reused."""
    spec = tiny.spec()
    run, other = tiny.start(spec), tiny.start(tiny.spec(seed=1))
    while True:
        train_task([run])
        if run.finished:
            break
        torch.save(run.checkpoint(), file := io.BytesIO())
        if not other.finished:
            train_task([other])
        run = tiny.start(spec)
        run.resume(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    if name := difference(tiny.reference, outcome(run)):
        return f"a resumed run differs in {name}. {KEEP_STATE}"
    return None
