"""The commands that take a sweep."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from raycl.cli.app import Address, Device, Seeds, Set, StoreUri, SweepName, Where, app, selection
from raycl.files import DEFAULT_STORE

if TYPE_CHECKING:
    from raycl.sweep import Selection


@app.command()
def run(
    sweep: SweepName,
    store: StoreUri = DEFAULT_STORE,
    address: Address = None,
    seeds: Seeds = None,
    where: Where = None,
    overrides: Set = None,
    device: Device = "auto",
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only list what is done, missing, and its cost.")
    ] = False,
) -> None:
    """Run what the store lacks of a sweep, then print its table."""
    if dry_run:
        return status(sweep, store, seeds, where, overrides)
    from raycl.sweep import Selection

    summary, failures = completed(
        sweep, Selection(**selection(seeds, where, overrides)), store, address, device
    )
    print(summary)
    if failures:
        print(*failures, sep="\n", file=sys.stderr)
        raise typer.Exit(1)
    return None


def completed(
    sweep: str, chosen: "Selection", store: str, address: str | None, device: str
) -> tuple[str, list[str]]:
    """Run a sweep, and return its table and its failures."""
    from raycl.orchestration import Runner
    from raycl.report import cells, results, text
    from raycl.store import Store
    from raycl.sweep import load

    loaded = load(sweep, chosen)
    try:
        with Runner(Store(store), address, device, show_progress=True) as runner:
            runner.complete(loaded)
    except KeyboardInterrupt:
        print(
            "Interrupted. Finished runs are stored, and the same command goes on from there.", file=sys.stderr
        )
        raise
    stored = runner.store.table().drop_columns("accuracy_matrix")
    plan = results.plan(loaded, stored)
    return text.summary(cells.cells(plan, stored)), text.failures(plan)


@app.command()
def status(
    sweep: SweepName,
    store: StoreUri = DEFAULT_STORE,
    seeds: Seeds = None,
    where: Where = None,
    overrides: Set = None,
) -> None:
    """Count a sweep's done, missing, failed and diverged runs."""
    from raycl.report import cells, results, text
    from raycl.store import Store
    from raycl.sweep import Selection, load

    loaded = load(sweep, Selection(**selection(seeds, where, overrides)))
    stored = Store(store).table().drop_columns("accuracy_matrix")
    plan = results.plan(loaded, stored)
    print(text.status(loaded.name, plan, cells.cells(plan, stored)))


@app.command()
def results(
    sweep: Annotated[str | None, Argument(metavar="[SWEEP]", help="Without one, the whole store.")] = None,
    store: StoreUri = DEFAULT_STORE,
    seeds: Seeds = None,
    where: Where = None,
    overrides: Set = None,
    format: Literal["table", "csv", "json"] = "table",
) -> None:
    """Print stored results, one row a run."""
    from raycl import api
    from raycl.report import formatting, text

    table = api.results(sweep, store=store, **selection(seeds, where, overrides))
    if format == "csv":
        print(formatting.as_csv(table.column_names, map(dict.values, table.to_pylist())), end="")
    else:
        print(text.as_json(table) if format == "json" else text.runs_table(table))


@app.command("list")
def list_parts() -> None:
    """List the shipped sweeps, and the streams, methods and writers with their settings."""
    from raycl.report.listing import listing

    print(listing())
