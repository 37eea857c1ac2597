"""The checks. Each gives None if it holds, and else what is wrong and what to change."""

import io
import random
from collections.abc import Callable

import numpy as np
import torch

from raycl.conformance.bench import Bench, Outcome, difference, held, outcome
from raycl.engine.evaluation import accuracies
from raycl.engine.stages import Stages
from raycl.engine.training import Alone, train
from raycl.grouping import groups
from raycl.spec import RunSpec

TOLERANCE = 1e-7  # between float64 runs that add in different orders

CHECKS: dict[str, Callable[[Bench], str | None]] = {}


class Skipped(Exception):
    """The check does not apply, for the reason given."""


def check(name: str) -> Callable[[Callable[[Bench], str | None]], Callable[[Bench], str | None]]:
    return lambda function: CHECKS.setdefault(name, function)


@check("capacity respected")
def capacity(bench: Bench) -> str | None:
    """The engine refuses a memory that is too full, so it is enough to run the awkward sizes."""
    if not bench.cell.writer:
        raise Skipped("it has no memory")
    sizes = [{"per_class": 1}, {"per_class": 50}]  # the second has more slots than there are rows
    if not bench.cell.writer.divides:
        sizes += [{"buffer_size": 1}, {"buffer_size": 5}]
    for size in sizes if bench.kind == "writer" else sizes[1:3]:
        if not len(bench.alone(bench.spec(size))["the memory"]):
            return f"with {size}, the memory stays empty. Return the samples to keep from `write`"
    return None


@check("same seed, same result")
def repeatable(bench: Bench) -> str | None:
    first = bench.reference
    other_seed = bench.alone(bench.spec(seed=1))
    random.random(), np.random.random(), torch.rand(1)
    if name := difference(first, bench.alone(bench.spec())):
        return (
            f"a second run differs in {name}. Take random numbers from the `rng` that raycl gives you or "
            "from torch, and keep nothing in globals or on the class"
        )
    if bench.cell.method.trains and not difference(first, other_seed):
        return "another seed gives the same result. Take random numbers from the `rng` that raycl gives you"
    return None


@check("scoring changes nothing")
def scoring(bench: Bench) -> str | None:
    [run] = bench.finish([bench.start(bench.spec())])
    before, tasks = held(run), range(len(run.tasks))
    first, second = accuracies(run, tasks), accuracies(run, tasks)
    if name := difference(before, held(run)) or (first != second and "the accuracies"):
        return f"testing changes {name}. `predict` and the network in eval mode must only read"
    return None


@check("every setting has an effect")
def settings(bench: Bench) -> str | None:
    tried = {field.name: bench.other_values(field.name) for field in bench.fields}
    if not any(tried.values()):
        raise Skipped("it has no numbers, flags or choices to set")
    for key, values in tried.items():
        outcomes = (bench.alone(bench.spec({key: value})) for value in values)
        if values and not any(difference(bench.reference, other) for other in outcomes):
            return f"{key} gives the default's result at each of {values}. Use `self.{key}`, or remove it"
    return None


@check("later settings spare the first task")
def later(bench: Bench) -> str | None:
    """Runs that differ only in such settings train their first task once."""

    def first_task(spec: RunSpec) -> Outcome:
        run = bench.start(spec)
        train(Alone(run), [run.start_task()], lambda share: None)
        return held(run)

    keys = [field.name for field in bench.fields if field.metadata.get("later")]
    if not keys:
        raise Skipped("it marks none")
    for key in keys:
        for spec in (bench.spec({key: value}) for value in bench.other_values(key)[:1]):
            shares = spec.first_task_id == bench.spec().first_task_id
            if shares and (name := difference(first_task(bench.spec()), first_task(spec))):
                return f"{key} changes {name} in the first task. Remove its `later=True`"
    return None


@check("batched equals alone")
def batched(bench: Bench) -> str | None:
    """Runs that differ in all that a batch allows. Some share their first task."""
    if not bench.cell.packable:
        raise Skipped("packable is off, so it always runs alone")
    specs = [bench.spec(), bench.spec({"lr": bench.cell.training.lr / 2}, seed=1)]
    if bench.cell.writer:
        specs += [
            bench.spec({"per_class": 7}),
            bench.spec({"writer": "mof-reservoir", "per_class": 3}, seed=1),
        ]
    for key in bench.cell.method.real_settings() if bench.kind == "method" else ():
        specs += [bench.spec({key: value}) for value in bench.other_values(key)[:1]]
    advice = (
        "Within a step, draw no random numbers, keep what changes in `state`, and let no shape or `if` "
        "depend on a tensor's value or on a float setting: use torch.where. Or set `packable = False`"
    )
    distinct: list[RunSpec] = list({spec.id: spec for spec in specs}.values())
    for group in groups(distinct, lambda spec: spec.cell.batch_id):
        expected = [bench.reference if spec.id == specs[0].id else bench.alone(spec) for spec in group]
        try:
            runs = bench.finish([bench.start(spec) for spec in group], batched=True)
        except Exception as error:
            error.add_note(advice)
            raise
        for run, wanted in zip(runs, expected, strict=True):
            if name := difference(wanted, outcome(run), TOLERANCE):
                return f"in a batch, a run differs in {name}. {advice}"
    return None


@check("resumed equals undisturbed")
def resumed(bench: Bench) -> str | None:
    """Another run comes between each checkpoint and its use, as in a worker that is reused."""
    spec = bench.spec()
    run, other = bench.start(spec), bench.start(bench.spec(seed=1))
    while True:
        Stages([spec]).advance([run], batched=False)
        if run.finished:
            break
        torch.save(run.checkpoint(), file := io.BytesIO())
        if not other.finished:
            Stages([other.spec]).advance([other], batched=False)
        run = bench.start(spec)
        run.resume(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    if name := difference(bench.reference, outcome(run)):
        return (
            f"a resumed run differs in {name}. Keep all that outlasts a task in `state`, "
            "the network or `memory.notes`, and nothing in globals or on `self`"
        )
    return None
