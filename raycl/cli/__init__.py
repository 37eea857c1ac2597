"""The command line. Commands import what they need, so that planning loads neither torch nor Ray."""

import io  # noqa: I001
import logging
import sys

from raycl.cli import sweeps, report, search, jobs, check, data  # noqa: F401
from raycl.cli.app import app
from raycl.errors import InputError


def main() -> None:
    """Exit with 0 if nothing failed, 1 if some runs did, 2 on bad input and 130 on Ctrl-C."""
    logging.getLogger("raycl").addHandler(logging.StreamHandler())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for ± and λ in an ASCII locale
    try:
        app(prog_name="raycl")
    except InputError as error:
        print(f"raycl: {error}", file=sys.stderr)
        sys.exit(2)
