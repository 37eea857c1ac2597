"""The checks of `raycl check --device cuda`: each way of training on the card, against the CPU."""

import functools
from collections.abc import Callable, Mapping

import torch

from raycl.component import Component, Scalar
from raycl.conformance.checks import Skipped
from raycl.conformance.tiny_runs import Outcome, TinyRuns, difference, outcome
from raycl.engine.run import Run
from raycl.errors import InputError
from raycl.spec import RunSpec

# Five steps of one shape a task, so that a graph is captured and then replayed, and a short last step.
SETTINGS: Mapping[str, Scalar] = {
    "tasks": 2,
    "train_rows": 22,
    "batch_size": 4,
    "replay_batch": 2,
    "per_class": 8,
    "memory_epochs": 2,
    "fisher_every": 3,
}
ON_RESNET: dict[str, Scalar] = {"network": "resnet18", "lr": 1e-4}
FLOAT64_TOLERANCE = 1e-6
# In float32, the card's weights may be this much further from float64's than the CPU's are, plus a share
# of the distance that training moved them.
FLOAT32_FACTOR, FLOAT32_SHARE = 10, 0.05


def checks(
    kind: str, part: type[Component], settings: Mapping[str, Scalar]
) -> dict[str, Callable[[], str | None]]:
    """A method is tried on the ResNet too, if it can be."""
    found: dict[str, Callable[[], str | None]] = {}
    own = {key: value for key, value in SETTINGS.items() if kind != "stream" or key != "tasks"}
    variants = [own | ON_RESNET if part.name == "resnet18" else own]
    for extra in variants + [own | ON_RESNET] * (kind == "method" and "network" not in settings):
        try:
            card = _Card(TinyRuns(kind, part, extra | dict(settings)))
        except InputError:
            if extra is variants[0]:
                raise
            continue
        network = card.tiny.cell.settings.get("network")
        if found and not network:
            continue
        on = f", on {network}" if network else ""
        found[f"the plain way in float32{on}"] = functools.partial(card.check, 0, "float32")
        for runs, precision in ((1, "float32"), (2, "float32"), (2, "float64")):
            found[f"a batch of {runs} in {precision}{on}"] = functools.partial(card.check, runs, precision)
    return found


class _Card:
    def __init__(self, tiny: TinyRuns) -> None:
        self.tiny = tiny
        self._on_cpu = functools.cache(tiny.alone)

    def check(self, batch: int, precision: str) -> str | None:
        """A batch of 0 is the plain way."""
        tiny = self.tiny
        if batch and not (tiny.cell.packable and tiny.cell.method.trains):
            raise Skipped("it is never batched")
        specs = [tiny.spec({"precision": precision}, seed) for seed in range(max(batch, 1))]
        runs = tiny.with_shortcuts(specs, True, "cuda") if batch else [tiny.plainly(specs[0], "cuda")]
        return next(filter(None, map(self._fault, runs)), None)

    def _fault(self, run: Run) -> str | None:
        found, exact = outcome(run), self._on_cpu(self.tiny.spec({"precision": "float64"}, run.spec.seed))
        if run.feed.dtype == torch.float64:
            name = difference(found, exact, FLOAT64_TOLERANCE)
        else:
            name = self._beyond_rounding(found, exact, run.spec)
        return name and f"the card and the CPU differ in {name}"

    def _beyond_rounding(self, found: Outcome, exact: Outcome, spec: RunSpec) -> str | None:
        rounded, start = self._on_cpu(spec), outcome(self.tiny.start(spec), predict=False)
        for name in ("the network's weights", "the predictions"):
            if name not in found or name not in exact:  # it has diverged
                return name
            there, here, true = (each[name].cpu().double() for each in (found, rounded, exact))
            shown = true > -1e20  # not the masked classes
            moved = true - start[name] if name in start and start[name].shape == true.shape else true
            allowed = FLOAT32_FACTOR * (here - true)[shown].norm() + FLOAT32_SHARE * moved[shown].norm()
            if not (there - true)[shown].norm() <= allowed:
                return name
        return None
