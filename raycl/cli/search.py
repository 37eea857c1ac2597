"""raycl search."""

import sys
from typing import Annotated

import typer
from typer import Option

from raycl.cli.app import Address, Device, Set, StoreUri, SweepName, Where, app, selection
from raycl.files import DEFAULT_STORE

Samples = Annotated[
    int | None, Option(metavar="N", help="Candidates to try in all. Later calls keep this budget.")
]


@app.command()
def search(
    sweep: SweepName,
    store: StoreUri = DEFAULT_STORE,
    address: Address = None,
    samples: Samples = None,
    where: Where = None,
    overrides: Set = None,
    device: Device = "auto",
    out: Annotated[str, Option(metavar="DIR", help="Where the winner's sweep file and the plot go.")] = ".",
) -> None:
    """Search settings on a validation split, then test the winner against the defaults."""
    from raycl.searching import api

    chosen = selection(None, where, overrides)
    del chosen["seeds"]
    try:
        result = api.search(
            sweep, store=store, address=address, samples=samples, device=device, out=out, **chosen
        )
    except KeyboardInterrupt:
        print("Interrupted. The search is stored, and the same command goes on from there.", file=sys.stderr)
        raise
    print(result)
    if result.failures:
        print(*result.failures, sep="\n", file=sys.stderr)
        raise typer.Exit(1)
