"""From a sweep's grids to its cells and seeds."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from raycl import plugins
from raycl.errors import InputError
from raycl.spec import Cell
from raycl.sweep import document
from raycl.sweep.document import Node, SweepLike, Value, known_key
from raycl.sweep.resolve import SIZE_KEYS, Layer, Resolver, known_keys, matches, stacked

MAX_RUNS = 1_000_000
MAX_SEED = 2**32 - 1

Grid = dict[str, list[Value]]


@dataclass(frozen=True)
class Selection:
    """What `--seeds`, `--where` and `--set` say."""

    seeds: int | Sequence[int] | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    set: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """One point of a grid."""

    cell: Cell
    given: Layer
    origin: str
    # For a block with `tune`: each candidate's settings, and its cell on the tuning tasks.
    candidates: Sequence[tuple[Layer, Cell]] = ()


@dataclass(frozen=True)
class Sweep:
    name: str
    seeds: Sequence[int]
    entries: Sequence[Entry]
    resolver: Resolver
    file: Path | None
    plugins: Sequence[Path]
    search: Node | None  # read by `raycl search`


def load(sweep: SweepLike, selection: Selection | None = None) -> Sweep:
    """Read and check a sweep, given as a file, a shipped sweep's name or a mapping."""
    selection = selection or Selection()
    root = document.read(sweep)
    top = root.mapping("the sweep", {"name", "seeds", "base", "runs", "plugins", "search"})
    if not top.keys() & {"base", "runs"}:
        raise root.error("runs", "a sweep needs at least one block of runs")
    plugin_files = [_plugin(value) for value in top["plugins"].axis("plugins")] if "plugins" in top else []
    keys = known_keys()
    base = _grid(top["base"].mapping("base", keys)) if "base" in top else {}
    listed = top["runs"].items("runs") if "runs" in top else []
    blocks = [(block, block.mapping("runs", {*keys, "tune"})) for block in listed] or [(root, {})]
    overrides = {known_key(k, keys, "--set"): Value(_text(v), "--set") for k, v in selection.set.items()}
    seeds = _seeds(top.get("seeds"), selection.seeds)

    grids = []
    for block, nodes in blocks:
        tune = _grid(nodes.pop("tune").mapping("tune", keys)) if "tune" in nodes else {}
        own = _grid(nodes)
        grids.append((block.origin, _without(base, own), own, _without(tune, overrides)))
    size = len(seeds) * sum(math.prod(len(axis) for g in grid for axis in g.values()) for _, *grid in grids)
    if size > MAX_RUNS:
        raise root.error("runs", f"this sweep has {size:,} runs, and the limit is {MAX_RUNS:,}")

    resolver = Resolver()
    entries: list[Entry] = []
    for origin, inherited, own, tune in grids:
        layers = [stacked(low, high, overrides) for low in _points(inherited) for high in _points(own)]
        found = [_entry(resolver, given, tune, origin) for given in layers]
        _refuse_unused(own | tune, found, overrides)
        entries += found
    _refuse_unused(base, entries, overrides)
    entries, seeds = _filtered(entries, seeds, selection.where, keys)
    _refuse_unused({key: [value] for key, value in overrides.items()}, entries, {})
    name = str(top["name"].value("name").raw) if "name" in top else root.file.stem if root.file else "sweep"
    return Sweep(name, seeds, entries, resolver, root.file, plugin_files, top.get("search"))


def _plugin(value: Value) -> Path:
    path = (value.folder / Path(str(value.raw)).expanduser()).resolve()
    try:
        plugins.load(path)
    except InputError as error:
        raise value.error("plugins", error) from None
    return path


def _grid(nodes: dict[str, Node]) -> Grid:
    return {key: node.axis(key) for key, node in nodes.items()}


def _without(grid: Grid, higher: Mapping[str, object]) -> Grid:
    return {key: axis for key, axis in grid.items() if key not in higher}


def _points(grid: Grid) -> Iterator[Layer]:
    return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))


def _text(value: Any) -> str | None:
    return None if value is None or value == "null" else str(value)


def _entry(resolver: Resolver, given: Layer, tune: Grid, origin: str) -> Entry:
    cell = resolver.cell(given, origin)
    tune = {key: axis for key, axis in tune.items() if key in cell.settings}
    if not tune:
        return Entry(cell, given, origin)
    if not cell.stream.tuning_tasks:
        raise InputError(f"{origin}: tune: {cell.stream.name} has no tuning tasks")
    tuning = {"phase": Value("tuning"), "score_on": Value("validation"), "tasks": Value(None)}
    if cell.replay and cell.replay.per_class:
        tuning["per_class"] = Value(cell.replay.per_class)
    candidates = [(point, resolver.cell(stacked(given, tuning, point), origin)) for point in _points(tune)]
    return Entry(cell, given, origin, candidates)


def _refuse_unused(grid: Grid, entries: Sequence[Entry], overrides: Layer) -> None:
    """A setting that changes nothing is a mistake. If `--set` swaps a part, its settings may go unused."""
    if overrides.keys() & {"stream", "method", "writer", "network", "optimizer", "features"}:
        return
    for key, (value, *_) in grid.items():
        if not any(key in entry.cell.settings for entry in entries):
            methods = sorted({entry.cell.method.name for entry in entries})
            memory = key in {"writer", "replay_batch", *SIZE_KEYS}
            why = "has no memory" if memory else "does not use it, nor does its stream, writer or network"
            raise value.error(key, f"no run uses this setting: {' or '.join(methods)} {why}")


def _seeds(node: Node | None, override: int | Sequence[int] | None) -> Sequence[int]:
    """A count N, for 0 … N − 1, or a list."""
    if override is not None:
        listed = not isinstance(override, int | str)
        values = [Value(str(seed), "--seeds") for seed in (override if listed else [override])]  # type: ignore[union-attr]
    elif node:
        listed, values = node.is_list, node.axis("seeds")
    else:
        return range(1)
    low, high = (0, MAX_SEED) if listed else (1, MAX_RUNS)
    for value in values or [Value("[]", "--seeds")]:
        text = str(value.raw)
        if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
            raise value.error(
                "seeds", f"{text!r} is not valid: should be a whole number from {low} to {high:,}"
            )
    seeds = list(dict.fromkeys(int(str(value.raw)) for value in values))
    return seeds if listed else range(seeds[0])


def _filtered(
    entries: list[Entry], seeds: Sequence[int], where: Mapping[str, Any], keys: set[str]
) -> tuple[list[Entry], Sequence[int]]:
    for typed, wanted in where.items():
        key = known_key(typed, {*keys, "seed"}, "--where")
        texts = [str(v).strip() for v in (wanted if isinstance(wanted, list | tuple | range) else [wanted])]
        present = list(dict.fromkeys(seeds if key == "seed" else (e.cell.settings.get(key) for e in entries)))
        kept: set[int] = set()
        for text in texts or [""]:
            if key == "seed":
                found = {seed for seed in seeds if str(seed) == text}
            else:
                found = {i for i, entry in enumerate(entries) if matches(entry.cell, key, text)}
            if not found:
                have = (
                    ", ".join(str(value) for value in present[:20] if value is not None) or "no such setting"
                )
                raise InputError(f"--where: {key}={text} matches no run. The selected runs have: {have}")
            kept |= found
        if key == "seed":
            seeds = [seed for seed in seeds if seed in kept]
        else:
            entries = [entries[i] for i in sorted(kept)]
    return entries, seeds
