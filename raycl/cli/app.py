"""The application, and the options that its commands share."""

import io
import logging
import sys
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from raycl import __version__
from raycl.errors import InputError

PLAIN: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False, "rich_markup_mode": None}
app = typer.Typer(no_args_is_help=True, **PLAIN)

SweepName = Annotated[str, Argument(metavar="SWEEP", help="A sweep file, or the name of a shipped sweep.")]
StoreUri = Annotated[str, Option(metavar="URI", help="Where results are kept.")]
Address = Annotated[
    str | None,
    Option(metavar="ADDR", help="A running Ray cluster (HOST:PORT or auto), or none to run without Ray."),
]
Device = Annotated[Literal["auto", "cpu", "cuda"], Option(help="auto uses GPUs if there are any.")]
Seeds = Annotated[int | None, Option(metavar="N", help="Seeds 0 to N-1, in place of the sweep's.")]
Where = Annotated[
    list[str] | None, Option(metavar="KEY=V[,V]", help="Only the runs with one of these values.")
]
Set = Annotated[list[str] | None, Option("--set", metavar="KEY=V", help="Override a setting in every run.")]


@app.callback(invoke_without_command=True)
def _root(version: Annotated[bool, Option("--version", help="Show the version and exit.")] = False) -> None:
    """Continual learning sweeps on Ray. Start with: raycl run quickstart"""
    if version:
        print(__version__)
        raise typer.Exit


def launch(program: typer.Typer, name: str | None = None) -> None:
    """Exit with 0 if nothing failed, 1 if some runs did, 2 on bad input and 130 on Ctrl-C."""
    logging.getLogger("raycl").addHandler(logging.StreamHandler())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for ± and λ in an ASCII locale
    try:
        program(prog_name=name)
    except InputError as error:
        print(f"raycl: {error}", file=sys.stderr)
        sys.exit(2)


def selection(seeds: int | None, where: list[str] | None, overrides: list[str] | None) -> dict[str, Any]:
    """The options that select runs, as the Python API takes them."""
    wanted = {key: value.split(",") for key, value in pairs("--where", where).items()}
    return {"seeds": seeds, "where": wanted, "set": pairs("--set", overrides)}


def pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts or []:
        key, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{option}: expected KEY=VALUE, not {text!r}")
        if key in found:
            raise InputError(f"{option}: {key} is given twice")
        found[key] = value
    return found
