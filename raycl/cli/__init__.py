"""The command line. Commands import what they need, so that planning loads neither torch nor Ray."""

from raycl.cli import sweeps, report, search, jobs, check, data  # noqa: F401, I001
from raycl.cli.app import app, launch


def main() -> None:
    launch(app, "raycl")
