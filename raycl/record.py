"""The row that a finished run leaves in a store."""

import json
import platform
from datetime import UTC, datetime
from typing import Any, Literal

from raycl import __version__
from raycl.hashing import digest
from raycl.revisions import built_in
from raycl.spec import Cell, RunSpec

Row = dict[str, Any]
Status = Literal["done", "diverged", "failed"]


def record(spec: RunSpec, status: Status, **outcome: Any) -> Row:
    cell = spec.cell
    return {
        "run_id": spec.id,
        "status": status,
        "seed": spec.seed,
        "settings": json.dumps(cell.active_settings),
        "reduced": bool(cell.departures),
        "departures": ", ".join(cell.departures) or None,
        "data": cell.source.data,
        "revisions": json.dumps(cell.revisions),
        "code": _code(cell),
        "raycl_version": __version__,
        "python_version": platform.python_version(),
        "finished_at": datetime.now(UTC),
        **outcome,
    }


def _code(cell: Cell) -> str:
    """Unlike the revisions, it changes with a release that only refactors."""
    modules = frozenset(name for part in cell.parts.values() for name in part.built_in_modules())
    plugins = [cell.revisions[kind] for kind, part in cell.parts.items() if not part.is_built_in()]
    return digest([built_in.code(modules), plugins])
