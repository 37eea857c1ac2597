"""Parts and settings that are each valid, and do not go together."""

from raycl.spec import Cell
from raycl.streams.base import shares_classes

MAX_WEIGHTS = 10**9


def mismatch(cell: Cell) -> str | None:
    """The key at fault, and the cause."""
    return _of_network(cell) or _of_method(cell) or _of_writer(cell) or _of_recipe(cell)


def _of_network(cell: Cell) -> str | None:
    network, shape = cell.network, cell.source.shape
    if not network.flat and len(shape) != 3:
        return f"network: {network.name} needs images, and this data has rows of shape {shape}"
    if network.name == "resnet18" and max(shape[:2]) <= 8:
        return "network: resnet18 needs images over 8 pixels wide, or BatchNorm fails on a batch of one row"
    if (weights := network.size(shape, cell.outputs)[0]) > MAX_WEIGHTS:
        return (
            f"network: on rows of shape {shape} it would have {weights:,} weights, and the limit is "
            f"{MAX_WEIGHTS:,}. Make it narrower, or images smaller with dataset: PATH@64"
        )
    return None


def _of_method(cell: Cell) -> str | None:
    stream = cell.stream
    cause = cell.method.mismatch_with(
        cell.network,
        unit_inputs=cell.source.unit_range and not (stream.centered or stream.normalizes),
        new_classes=not shares_classes(stream, cell.source),
        augmented=not cell.augment.does_nothing,
    )
    return cause and f"method: {cell.method.name} {cause}"


def _of_writer(cell: Cell) -> str | None:
    if not (cell.writer and cell.writes_every_step):
        return None
    latest = next(vars(base) for base in type(cell.writer).__mro__ if {"write", "place"} & vars(base).keys())
    if "place" in latest:
        return None
    return f"write_after: after every step, {cell.writer.name}'s own `write` would never run. Set it to task"


def _of_recipe(cell: Cell) -> str | None:
    training, shape = cell.training, cell.source.shape
    if cause := cell.augment.mismatch_with(shape):
        return f"augment: {cell.augment.name} {cause}"
    if training.schedule != "steps":
        return None
    epochs, _ = cell.method.task_passes(training.epochs, 0, 0)
    if not training.milestone_epochs:
        return "milestones: schedule: steps needs the epochs after which the rate falls, such as 35x45"
    if (last := max(training.milestone_epochs)) >= epochs:
        return (
            f"milestones: the rate would fall after epoch {last}, and a task has only {epochs}. "
            "Give earlier ones, or set schedule: constant"
        )
    return None
