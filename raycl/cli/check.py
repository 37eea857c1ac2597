"""raycl check"""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from raycl.cli.app import Set, app, selection


@app.command()
def check(
    file: Annotated[
        str | None,
        Argument(metavar="[FILE]", help="A plug-in, or the name of a built-in. By default, every built-in."),
    ] = None,
    device: Annotated[
        Literal["cpu", "cuda"], Option(help="cuda compares this machine's GPU with its CPU.")
    ] = "cpu",
    overrides: Set = None,
) -> None:
    """Run raycl's own battery of checks on the methods, writers, networks and streams in a file."""
    from raycl.conformance import components, examine
    from raycl.engine.machine import gpu_works
    from raycl.orchestration.backend import local_gpus
    from raycl.sweep.document import known_key
    from raycl.sweep.settings import known_keys

    local_gpus(device)
    parts = components(file)
    typed = selection(None, None, overrides)["set"]
    settings = {known_key(key, known_keys(), "--set"): value for key, value in typed.items()}
    failed = False
    for kind, part in parts:
        print(f"{kind} {part.name}")
        for finding in examine(kind, part, settings, device):
            print(
                f"  {finding.verdict:<8}{finding.check}{': ' * bool(finding.detail)}{finding.detail}",
                flush=True,
            )
            failed |= finding.verdict == "FAILED"
            if failed and device == "cuda" and not gpu_works():
                print("That fault broke the CUDA context, so nothing more can be checked.")
                raise typer.Exit(1)
    raise typer.Exit(int(failed))
