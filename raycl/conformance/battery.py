"""Running the checks on a file's components."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from raycl import plugins
from raycl.component import Component, Scalar
from raycl.conformance import gpu
from raycl.conformance.checks import CHECKS, Skipped
from raycl.conformance.tiny_runs import TinyRuns
from raycl.engine import machine
from raycl.errors import InputError, suggest
from raycl.sweep.settings import REGISTRIES


class Finding(NamedTuple):
    check: str
    verdict: Literal["ok", "skipped", "FAILED"]
    detail: str = ""


def components(target: str | None) -> list[tuple[str, type[Component]]]:
    """What a file adds, the built-in of a name, or with no target every built-in; each with its kind."""

    def registered() -> list[tuple[str, type[Component]]]:
        return [(kind, part) for kind, registry in REGISTRIES.items() for part in registry.values()]

    if target is None:
        return [(kind, part) for kind, part in registered() if part.is_built_in()]
    path = Path(target).expanduser().resolve()
    if not path.is_file():
        if named := [(kind, registry[target]) for kind, registry in REGISTRIES.items() if target in registry]:
            return named
        hint = "" if path.suffix else suggest(target, (part.name for _, part in registered()))
        raise InputError(f"{target!r} is not a file or a built-in. {hint}".strip())
    if not any(part.is_built_in() and Path(part.origin()).resolve() == path for _, part in registered()):
        plugins.load(path)
    if found := [(kind, part) for kind, part in registered() if Path(part.origin()).resolve() == path]:
        return found
    raise InputError(f'{path.name} adds nothing. Put @raycl.method("my-method") above its class')


def examine(
    kind: str, part: type[Component], settings: Mapping[str, Scalar] | None = None, device: str = "cpu"
) -> Iterator[Finding]:
    """The checks in turn: of the part's own conduct, or on a GPU, of the card against the CPU.

    `settings` override those of the battery's runs.
    """
    if device == "cuda":
        checks = gpu.checks(kind, part, settings or {})
    else:
        tiny = TinyRuns(kind, part, settings or {})
        checks = {name: partial(check, tiny) for name, check in CHECKS.items()}
    errors: set[str] = set()
    for name, check in checks.items():
        try:
            with machine.configured():
                fault = check()
            finding = Finding(name, "FAILED", fault) if fault else Finding(name, "ok")
        except Skipped as reason:
            finding = Finding(name, "skipped", str(reason))
        except (Exception, SystemExit) as error:
            place, message = plugins.place(error, Path(part.origin())), str(error).strip().partition("\n")[0]
            cause = message if message.startswith(place) else f"{place}: {type(error).__name__}: {message}"
            finding = (
                Finding(name, "skipped", "the same error")
                if cause in errors
                else Finding(name, "FAILED", cause)
            )
            errors.add(cause)
        yield finding
