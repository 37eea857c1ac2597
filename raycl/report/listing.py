"""The text of `raycl list`."""

import dataclasses
import inspect
from collections.abc import Iterator, Mapping
from typing import Literal, get_args, get_origin, get_type_hints

from raycl.component import Component, Scalar
from raycl.data import backbone
from raycl.grouping import groups
from raycl.spec import Replay, Training
from raycl.streams import Stream
from raycl.sweep.document import shipped
from raycl.sweep.settings import REGISTRIES


def listing() -> str:
    lines = ["SWEEPS"]
    lines += [
        f"  {name:<26}{file.read_text('utf-8').splitlines()[0].lstrip('# ')}"
        for name, file in shipped().items()
    ]
    for title, common in (
        ("EVERY RUN", Training),
        ("EVERY METHOD WITH A MEMORY", Replay),
        ("EVERY STREAM", Stream),
    ):
        lines += ["", title, *_settings(common, "  ")]
    for registry in (*REGISTRIES.values(), backbone):
        lines += ["", f"{registry.noun.upper()}S"]
        for name, cls in registry.items():
            lines += [
                f"  {name:<26}{inspect.cleandoc(cls.__doc__ or '-').splitlines()[0]}",
                *_settings(cls, "      "),
            ]
            if defaults := getattr(cls, "defaults", None):
                lines.append(f"      sets {_pairs(defaults)}")
            by_method = getattr(cls, "method_defaults", {})
            if issubclass(cls, Stream) and cls.sizes_matter():
                lines.append("      sets each method's published settings, by the size of its memory")
            for alike in groups(by_method.items(), lambda item: _pairs(item[1])):
                lines.append(f"      sets {_pairs(alike[0][1])} for {', '.join(name for name, _ in alike)}")
    return "\n".join(lines)


def _settings(cls: type[Component], indent: str) -> Iterator[str]:
    """A stream shows only the settings that are its own."""
    common = dataclasses.fields(Stream) if cls is not Stream else ()
    for field in dataclasses.fields(cls):
        if field not in common:
            kind = get_type_hints(cls)[field.name]
            choices = f" ({' or '.join(get_args(kind))})" if get_origin(kind) is Literal else ""
            default = "null" if field.default is None else field.default
            yield (
                f"{indent}{field.name}: {default}".ljust(35)
                + f" {field.metadata.get('help', '')}{choices}".rstrip()
            )


def _pairs(settings: Mapping[str, Scalar]) -> str:
    return ", ".join(f"{key}: {value}" for key, value in settings.items())
