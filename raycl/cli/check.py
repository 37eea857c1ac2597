"""raycl check"""

from typing import Annotated

import typer
from typer import Argument

from raycl.cli.app import Set, app, selection


@app.command()
def check(
    file: Annotated[str, Argument(metavar="FILE", help="A plug-in, or the name of a built-in.")],
    overrides: Set = None,
) -> None:
    """Run raycl's own battery of checks on the methods, writers, networks and streams in a file."""
    from raycl.conformance import components, examine
    from raycl.sweep.document import known_key
    from raycl.sweep.settings import known_keys

    parts = components(file)
    typed = selection(None, None, overrides)["set"]
    settings = {known_key(key, known_keys(), "--set"): value for key, value in typed.items()}
    failed = False
    for kind, part in parts:
        print(f"{kind} {part.name}")
        for finding in examine(kind, part, settings):
            print(
                f"  {finding.verdict:<8}{finding.check}{': ' * bool(finding.detail)}{finding.detail}",
                flush=True,
            )
            failed |= finding.verdict == "FAILED"
    raise typer.Exit(int(failed))
