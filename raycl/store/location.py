"""Where a store is, and how to name it without its keys."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from pyarrow import fs

# Up to the last @ before the query, since a secret key may hold a slash that its owner did not escape.
_KEYS = re.compile(r"(?<=://)([^:/?]*):([^?]*)@")
GCS_PATIENCE = 15  # seconds; Arrow would otherwise try a failing request for 15 minutes


def in_job() -> bool:
    """Whether Ray's Jobs API started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def is_bucket(uri: str) -> bool:
    return "://" in uri and not uri.startswith("file:")


def public(uri: str) -> str:
    """A URI without its `KEY:SECRET@`."""
    return _KEYS.sub("", uri, count=1)


def scrubbed(text: str, uri: str) -> str:
    """Another library's message about a URI, without that URI's keys."""
    if keys := _KEYS.search(uri):
        text = text.replace(keys[0], "")
        for key in filter(None, {*keys.groups(), *map(unquote, keys.groups())}):
            text = text.replace(key, "***")
    return text


def opened(uri: str) -> tuple[fs.FileSystem, str]:
    """A store's file system, and its root there."""
    if "://" not in uri:
        # A job's working folder is a copy that Ray replaces whenever a file in it is edited.
        path = (Path.home() if in_job() else Path()) / os.path.expanduser(uri)  # noqa: PTH111 (never raises)
        return fs.LocalFileSystem(), path.resolve().as_posix()
    uri = _KEYS.sub(lambda keys: keys[0].replace("/", "%2F"), uri, count=1)
    if uri.startswith(("gs:", "gcs:")) and "retry_limit_seconds" not in uri:
        uri += f"{'&' if '?' in uri else '?'}retry_limit_seconds={GCS_PATIENCE}"
    system, root = fs.FileSystem.from_uri(uri)
    return system, root.rstrip("/")
