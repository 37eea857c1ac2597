"""raycl report, and the command line of the papers' scripts."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from raycl.cli.app import Seeds, Set, StoreUri, SweepName, Where, app, pairs, selection
from raycl.errors import InputError
from raycl.files import DEFAULT_STORE

if TYPE_CHECKING:
    import pyarrow as pa

    from raycl.report.document import Report

Out = Annotated[str | None, Option(metavar="DIR", help="Where the files go. [default: raycl-report/NAME]")]
Baseline = Annotated[
    list[str] | None,
    Option(metavar="KEY=V", help="Compare the other cells with those that have this setting."),
]


@app.command()
def report(
    sweep: SweepName,
    store: StoreUri = DEFAULT_STORE,
    out: Out = None,
    seeds: Seeds = None,
    where: Where = None,
    overrides: Set = None,
    baseline: Baseline = None,
) -> None:
    """Write a sweep's tables, paired tests and figures, and one page that holds them all."""
    from raycl.report import sweep_report
    from raycl.sweep import Selection, load

    loaded = load(sweep, Selection(**selection(seeds, where, overrides)))
    _write(sweep_report.build(loaded, _stored(store), pairs("--baseline", baseline)), out, loaded.name)


def script(build: Callable[["pa.Table", int | None], "Report"], name: str, help: str | None) -> None:
    """Run a paper's script, which builds a report from a store's rows."""
    own = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @own.command(help=help)
    def command(store: StoreUri = DEFAULT_STORE, out: Out = None, seeds: Seeds = None) -> None:
        built = build(_stored(store), seeds)
        for item in built.items:
            print(item.heading, *(f"  {warning}" for warning in item.warnings), sep="\n")
        _write(built, out, name)

    try:
        own()
    except InputError as error:
        print(f"raycl: {error}", file=sys.stderr)
        sys.exit(2)


def _stored(uri: str) -> "pa.Table":
    from raycl.store import Store

    store = Store(uri)
    if not store.exists:
        raise InputError(f"--store: there is no store at {store.name}")
    return store.table()


def _write(built: "Report", out: str | None, name: str) -> None:
    from raycl.report import folder

    page = folder.write(built, out or folder.default_folder(name))
    print(built.lead[0], f"Open {page}. The tables and figures are beside it.", sep="\n")
