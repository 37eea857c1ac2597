"""The row that a finished run leaves in a store."""

import json
import platform
from datetime import UTC, datetime
from typing import Any, Literal

from raycl import __version__
from raycl.spec import RunSpec

Row = dict[str, Any]
Status = Literal["done", "diverged", "failed"]


def record(spec: RunSpec, status: Status, **outcome: Any) -> Row:
    cell = spec.cell
    return {
        "run_id": spec.id,
        "status": status,
        "seed": spec.seed,
        "settings": json.dumps(cell.settings),
        "reduced": bool(cell.departures),
        "departures": ", ".join(cell.departures) or None,
        "data": cell.source.data,
        "revisions": json.dumps(cell.revisions),
        "raycl_version": __version__,
        "python_version": platform.python_version(),
        "finished_at": datetime.now(UTC),
        **outcome,
    }
