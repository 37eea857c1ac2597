"""raycl submit, and raycl job ..."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from raycl.cli import search as search_command
from raycl.cli import sweeps
from raycl.cli.app import Device, Seeds, Set, StoreUri, SweepName, Where, app, selection
from raycl.errors import InputError
from raycl.files import DEFAULT_STORE, scratch

if TYPE_CHECKING:
    from raycl.jobs.client import Cluster, Ending
    from raycl.store import Store

job = typer.Typer(no_args_is_help=True, help="Jobs on a cluster.", rich_markup_mode=None)
app.add_typer(job, name="job")

Dashboard = Annotated[
    str,
    Option(metavar="URL", envvar="RAY_API_SERVER_ADDRESS", help="The head's dashboard: http://HEAD:8265."),
]
JobId = Annotated[str, Argument(metavar="ID")]


@app.command()
def submit(
    sweep: SweepName,
    address: Dashboard,
    store: StoreUri = DEFAULT_STORE,
    seeds: Seeds = None,
    where: Where = None,
    overrides: Set = None,
    device: Device = "auto",
    search: Annotated[bool, Option("--search", help="Do what `raycl search` does.")] = False,
    samples: search_command.Samples = None,
    out: Annotated[str, Option(metavar="DIR", help="Where a search's winner and plot go.")] = ".",
    detach: Annotated[bool, Option("--detach", help="Print the job's id, and leave it running.")] = False,
    data: Annotated[bool, Option(help="Send your own data. Without it, the head must have it.")] = True,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only list what is missing and what would go.")
    ] = False,
) -> None:
    """Run what the store lacks of a sweep on a cluster, and bring the results home."""
    from raycl.jobs.bundle import Order, Submission
    from raycl.report import results
    from raycl.searching.definition import checked_samples
    from raycl.store import Store
    from raycl.sweep import Selection

    if search and seeds is not None:
        raise InputError("--seeds: a search takes its seeds from the sweep")
    if not search and (samples is not None or out != "."):
        raise InputError("--samples and --out belong to a search: add --search")
    checked_samples(samples)
    opened = Store(store)
    order = Order(search, Selection(**selection(seeds, where, overrides)), device, samples)
    submission = Submission(sweep, order, opened, with_data=data)
    if dry_run:
        if not search:
            sweeps.status(sweep, store, seeds, where, overrides)
        return print("The job would get raycl, and:", *submission.labels.values(), sep="\n  ")
    if not search and not results.plan(submission.sweep, opened.table()).to_run:
        _say("The store has every run, so nothing is submitted.")
        return sweeps.run(sweep, store, "none", seeds, where, overrides)
    archive = submission.archive()

    from raycl.jobs.client import Cluster

    cluster = Cluster(address)
    cluster.check_ray()
    opened.prepare()
    if name := cluster.running(submission.id):
        _say(f"Job {name} is already at work on this.")
    else:
        name = cluster.start(archive, submission=submission.id, sweep=submission.sweep.name)
        _say(f"Job {name} is submitted.")
    if opened.is_bucket:
        _say(f"It writes to {opened.name} with the head's own credentials.")
    if detach:
        _say(f"To bring its results home: {_command('attach', name, cluster, opened)}")
        return print(name)
    ending = _attached(cluster, name, opened)
    if search and not ending.status:  # every run is here now, so this only writes the winner and the plot
        return search_command.search(sweep, store, "none", samples, where, overrides, out=out)
    print(ending.output, end="")
    raise typer.Exit(ending.status)


@job.command("list")
def list_jobs(address: Dashboard) -> None:
    """List a cluster's raycl jobs."""
    import time
    from datetime import datetime

    from raycl.jobs.client import Cluster
    from raycl.report.formatting import duration, table
    from raycl.store.location import public

    rows = []
    for found in Cluster(address).jobs():
        start, end = (found.start_time or 0) / 1000, (found.end_time or 0) / 1000 or time.time()
        started = f"{datetime.fromtimestamp(start):%Y-%m-%d %H:%M}"
        what = (found.metadata or {}).get("sweep") or public(found.entrypoint)
        rows.append(
            [found.submission_id, found.status.value.lower(), started, duration(max(end - start, 0)), what]
        )
    print(table(["id", "status", "started", "time", "sweep"], rows))


@job.command()
def attach(name: JobId, address: Dashboard, store: StoreUri = DEFAULT_STORE) -> None:
    """Follow a job to its end, and bring its results home."""
    from raycl.jobs.client import Cluster
    from raycl.store import Store

    opened = Store(store)
    ending = _attached(Cluster(address), name, opened)
    print(ending.output, end="")
    raise typer.Exit(ending.status)


@job.command()
def fetch(name: JobId, address: Dashboard, store: StoreUri = DEFAULT_STORE) -> None:
    """Bring home the runs that a job has finished so far."""
    from raycl.jobs.client import Cluster
    from raycl.store import Store

    opened, cluster = Store(store), Cluster(address)
    status = cluster.info(name).status
    _fetch(cluster, name, opened)
    if not status.is_terminal():
        _say(f"Job {name} has not ended, so there is more to come.")


@job.command()
def stop(name: JobId, address: Dashboard) -> None:
    """Stop a job. Its finished runs can still be fetched, and the same submission goes on from there."""
    from raycl.jobs.client import Cluster

    _say(f"Job {name} is stopped." if Cluster(address).stop(name) else f"Job {name} had already ended.")


@job.command(hidden=True)
def execute() -> None:
    """What a submitted job runs on the head."""
    from raycl.jobs import bundle
    from raycl.jobs.client import RESULTS
    from raycl.searching import api as searching
    from raycl.searching.definition import load_searches

    order = bundle.received()
    if order.search:
        searches = load_searches(order.sweep, order.selection)
        with scratch() as unwanted:
            found = searching.completed(
                searches, order.store, None, order.samples, order.device, unwanted, True
            )
        hint = "Once it is fetched, `raycl search` with the same options writes the winner's sweep and plot."
        output, failures = f"{found.summary}\n\n{hint}", found.failures
    else:
        output, failures = sweeps.completed(order.sweep, order.selection, order.store, None, order.device)
    _say(*failures)
    print(RESULTS + output)
    raise typer.Exit(int(bool(failures)))


@job.command(hidden=True)
def export() -> None:
    """What a fetch runs on the head."""
    from raycl.jobs import client

    for line in client.export():
        print(line)


def _attached(cluster: "Cluster", name: str, store: "Store") -> "Ending":
    cluster.info(name)
    try:
        ending = cluster.follow(name)
        _fetch(cluster, name, store)
    except KeyboardInterrupt:
        _say(
            f"Job {name} is not stopped.",
            f"To bring its results home: {_command('attach', name, cluster, store)}",
            f"To stop it: {_command('stop', name, cluster)}",
        )
        raise
    return ending


def _fetch(cluster: "Cluster", name: str, store: "Store") -> None:
    from raycl.report.formatting import plural

    count = cluster.fetch(name, store)
    if count or not store.is_bucket:
        _say(f"{plural(count, 'new run')} came home to {store.name}.")


def _command(verb: str, name: str, cluster: "Cluster", store: "Store | None" = None) -> str:
    where = ["--store", store.uri] if store else []
    return shlex.join(["raycl", "job", verb, name, "--address", cluster.address, *where])


def _say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)
