"""A store's rows with their settings as columns."""

import functools
import json
import re
from typing import Any

import pyarrow as pa

from raycl.component import fold
from raycl.record import Row
from raycl.spec import Training, revisions_of
from raycl.store.schema import SCHEMA
from raycl.sweep import Plan, Sweep
from raycl.sweep.settings import REGISTRIES

# Columns of a results table that are not settings.
OUTCOMES = frozenset({*SCHEMA.names, "outdated"})


def plan(sweep: Sweep, stored: pa.Table) -> Plan:
    rows = stored.select(["run_id", "status", "accuracy", "error"]).to_pylist()
    return Plan.of(sweep, {row["run_id"]: row for row in rows})


def of_plan(plan: Plan, stored: pa.Table) -> pa.Table:
    """The stored runs of a sweep, in its order and under its names for their data."""
    place = {run_id: number for number, run_id in enumerate(stored["run_id"].to_pylist())}
    specs = [spec for spec in plan.specs if spec.id in place]
    rows = stored.take(pa.array([place[spec.id] for spec in specs], pa.int64()))
    return _expanded(rows, [spec.cell.settings for spec in specs], [False] * len(specs))


def of_store(stored: pa.Table) -> pa.Table:
    rows = stored.sort_by([("settings", "ascending"), ("seed", "ascending")])
    texts = rows["settings"].to_pylist()
    outdated = map(functools.cache(is_outdated), texts, rows["revisions"].to_pylist())
    return _expanded(rows, list(map(functools.cache(json.loads), texts)), list(outdated))


def is_outdated(settings: str, revisions: str) -> bool:
    """Whether a part of the run that is known here has been revised since."""
    names, then = json.loads(settings), json.loads(revisions)
    parts: dict[str, Any] = {"training": Training}
    for kind in then.keys() & REGISTRIES.keys():
        built_in = _is_built_in(then[kind])
        part = (
            REGISTRIES[kind].built_in.get(fold(names[kind]))
            if built_in
            else REGISTRIES[kind].get(names[kind])
        )
        if part and part.is_built_in() == built_in:
            parts[kind] = part
    return any(then.get(kind, revision) != revision for kind, revision in revisions_of(parts).items())


def replaced_parts(settings: Row, revisions: str) -> list[tuple[str, str]]:
    """The kind and the name of each plug-in of a stored run that has a built-in's name."""
    return [
        (kind, settings[kind])
        for kind, revision in json.loads(revisions).items()
        if kind in REGISTRIES
        and not _is_built_in(revision)
        and fold(settings[kind]) in REGISTRIES[kind].built_in
    ]


def _is_built_in(revision: int | str) -> bool:
    """A plug-in may have a built-in's name. Its revision is a digest, and a built-in's a small number."""
    return bool(re.fullmatch(r"\d{1,4}([+.].*)?", str(revision)))


def _expanded(rows: pa.Table, settings: list[Row], outdated: list[bool]) -> pa.Table:
    keys = dict.fromkeys(key for cell in {id(cell): cell for cell in settings}.values() for key in cell)
    columns = {name: rows[name] for name in ("run_id", "status", "seed")}
    columns |= {key: _column([cell.get(key) for cell in settings]) for key in keys}
    columns |= {name: rows[name] for name in rows.column_names if name != "settings"}
    return pa.table(columns | {"outdated": pa.array(outdated, pa.bool_())})


def _column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # two methods give one key different types
        return pa.array([None if value is None else str(value) for value in values])
