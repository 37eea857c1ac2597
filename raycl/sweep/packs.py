"""Which runs go to a trial together."""

import math
from collections.abc import Sequence

from raycl.grouping import groups
from raycl.spec import RunSpec
from raycl.sweep.cost import cost, total_seconds

Pack = list[RunSpec]

MAX_SECONDS = 15 * 60  # what a lost node should cost at most, where runs allow
PACKS_A_CORE = 8  # small packs, longest first, end together though the estimates are rough
WORTH_SHARING = 0.1  # runs stay together if their common first task is this share of a run
MAX_BATCH = 128  # runs in a GPU's pack; the engine halves a batch that does not fit
CORES_A_GPU = 50  # an assumption, not a measurement: the cores whose work one GPU does


def divided(specs: Sequence[RunSpec], gpus: int, cores: int) -> tuple[Pack, Pack]:
    """The runs for some GPUs, and the short ones that cores elsewhere can finish in the same time."""
    if not gpus:
        return [], list(specs)
    span = total_seconds(specs) / (cores + gpus * CORES_A_GPU)
    room, short = cores * span, set()
    for spec in sorted(specs, key=lambda spec: cost(spec.cell).total):
        seconds = cost(spec.cell).total
        if seconds > min(span, room):
            break
        room -= seconds
        short.add(spec.id)
    return [spec for spec in specs if spec.id not in short], [spec for spec in specs if spec.id in short]


def cpu_packs(specs: Sequence[RunSpec], cores: int) -> list[Pack]:
    """Packs whose runs go one after another, longest first."""
    total = total_seconds(specs)
    target = min(MAX_SECONDS, total / cores / PACKS_A_CORE)
    packs: list[Pack] = []
    for alike in groups(specs, lambda spec: spec.cell.source):
        units = [
            unit
            for family in groups(alike, lambda s: s.first_task_id)
            for unit in _units(family, total / cores)
        ]
        room = 0.0
        for seconds, unit in sorted(
            ((total_seconds(unit), unit) for unit in units), key=lambda pair: -pair[0]
        ):
            if seconds > room:
                packs.append([])
                room = target
            packs[-1] += unit
            room -= seconds
    return _longest_first(packs)


def gpu_packs(specs: Sequence[RunSpec], gpus: int) -> list[Pack]:
    """Packs whose runs train as one batch, longest first. Batches are split only to give each GPU one."""
    batches = groups(specs, lambda spec: spec.cell.batch_id if spec.cell.packable else spec.id)
    packs = []
    for batch in batches:
        by_family = [spec for family in groups(batch, lambda spec: spec.first_task_id) for spec in family]
        packs += _split(by_family, max(math.ceil(len(batch) / MAX_BATCH), gpus // len(batches)))
    return _longest_first(packs)


def _units(family: Pack, seconds_a_core: float) -> list[Pack]:
    """Runs with one first task stay together if that saves much, unless other cores would stand idle."""
    first_task, total = cost(family[0].cell)
    if first_task < WORTH_SHARING * total:
        return [[spec] for spec in family]
    return _split(family, math.ceil(total_seconds(family) / seconds_a_core - 0.01))


def _split(specs: Pack, parts: int) -> list[Pack]:
    parts = max(1, min(parts, len(specs)))
    return [specs[len(specs) * i // parts : len(specs) * (i + 1) // parts] for i in range(parts)]


def _longest_first(packs: list[Pack]) -> list[Pack]:
    return sorted(packs, key=total_seconds, reverse=True)
