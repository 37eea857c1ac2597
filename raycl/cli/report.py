"""raycl report."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from raycl.cli.app import Seeds, Set, StoreUri, SweepName, Where, app, pairs, selection
from raycl.files import DEFAULT_STORE

if TYPE_CHECKING:
    from raycl.report.document import Report

Out = Annotated[str | None, Option(metavar="DIR", help="Where the files go. [default: raycl-report/NAME]")]
Baseline = Annotated[
    list[str] | None,
    Option(metavar="KEY=V", help="Compare the other cells with those that have this setting."),
]
Columns = Annotated[
    str | None, Option(metavar="KEY", help="Put methods down the table, and this setting's values across.")
]
Spread = Annotated[
    str,
    Option(metavar="ci95|sd", help="What follows a mean's ±: its 95% interval, or the standard deviation."),
]
Scores = Annotated[
    str | None,
    Option(metavar="A,B", help="The scores that tables show, such as accuracy,task_il. CSV has them all."),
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
    columns: Columns = None,
    spread: Spread = "ci95",
    scores: Scores = None,
) -> None:
    """Write a sweep's tables, paired tests and figures, and one page that holds them all."""
    from raycl.report.sweep import assembly
    from raycl.store import Store
    from raycl.sweep import Selection, load

    loaded = load(sweep, Selection(**selection(seeds, where, overrides)))
    stored = Store.existing(store).table()
    built = assembly.build(loaded, stored, pairs("--baseline", baseline), columns, spread, scores)
    write(built, out, loaded.name)


def write(built: "Report", out: str | None, name: str) -> None:
    from raycl.report.formats import folder

    page = folder.write(built, out or folder.default_folder(name))
    print(built.lead[0], f"Open {page}. The tables and figures are beside it.", sep="\n")
