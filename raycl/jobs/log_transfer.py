"""Bytes through a job's log, which is the only way back that Ray's Jobs API has."""

import base64
import hashlib
import re
from collections.abc import Iterator

LINE = 48 * 1024  # bytes


def framed(data: bytes) -> Iterator[str]:
    """Lines that can be told from whatever else Ray writes between them."""
    for start in range(0, len(data), LINE):
        yield f"raycl-data<{base64.b64encode(data[start : start + LINE]).decode()}>"
    yield f"raycl-sha256<{hashlib.sha256(data).hexdigest()}>"


def unframed(log: str) -> bytes | None:
    """None if anything is missing or changed."""
    lines = re.findall(r"raycl-data<([A-Za-z0-9+/]*={0,2})>", log)
    if any(len(line) % 4 for line in lines):
        return None
    data = b"".join(map(base64.b64decode, lines))
    return data if f"raycl-sha256<{hashlib.sha256(data).hexdigest()}>" in log else None
