"""The command line of the papers' scripts."""

from collections.abc import Callable

import pyarrow as pa
import typer

from raycl.cli.app import PLAIN, Seeds, StoreUri, launch
from raycl.cli.report import Out, write
from raycl.files import DEFAULT_STORE
from raycl.report.document import Report
from raycl.store import Store


def run_script(build: Callable[[pa.Table, int | None], Report], name: str, help: str | None) -> None:
    """Run a paper's script, which builds a report from a store's rows."""
    own = typer.Typer(**PLAIN)

    @own.command(help=help)
    def command(store: StoreUri = DEFAULT_STORE, out: Out = None, seeds: Seeds = None) -> None:
        built = build(Store.existing(store).table(), seeds)
        for item in built.items:
            print(item.heading, *(f"  {warning}" for warning in item.warnings), sep="\n")
        write(built, out, name)

    launch(own)
