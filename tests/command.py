"""The command line in this process: its parsing, messages and exit statuses, without a process to start."""

import contextlib
import io
import shlex
import sys
from typing import NamedTuple
from unittest.mock import patch

from raycl.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def raycl(line):
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["raycl", *shlex.split(line)]),
        patch("logging.Logger.addHandler"),  # or each call would leave one, on a stream that is gone
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            return Outcome(stop.code or 0, out.getvalue(), err.getvalue())
    return Outcome(0, out.getvalue(), err.getvalue())


def refusal(line):
    """The one message of a command that must exit with 2."""
    status, out, err = raycl(line)
    assert (status, out) == (2, ""), err
    assert err.startswith("raycl: ") and err.count("\n") == 1, err
    return err
