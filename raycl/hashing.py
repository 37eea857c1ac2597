"""The short digest behind every id."""

import hashlib
import json


def digest(value: object) -> str:
    """Twenty hex digits for anything that JSON can hold. The order of a mapping's keys does not matter."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
