"""From a sweep's grids to its cells and seeds."""

import functools
import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from raycl import plugins
from raycl.errors import InputError
from raycl.spec import Cell
from raycl.sweep import document
from raycl.sweep.document import Node, SweepLike, Value
from raycl.sweep.lookup import Lookup
from raycl.sweep.resolve import Resolver
from raycl.sweep.scope import Scope, claimed_by
from raycl.sweep.selection import Selection, is_list, kept
from raycl.sweep.settings import PART_KEYS, REGISTRIES, SIZE_KEYS, Layer, known_keys, stacked

MAX_RUNS = 1_000_000
MAX_SEED = 2**32 - 1
TOP_KEYS = ("name", "seeds", "base", "runs", "plugins", "search")
# Choosing among these would compare scores on different rows, or on the test rows.
UNTUNABLE = {"stream", "dataset", "phase", "score_on", "tasks", "test_rows"}
_FROM_DATA = {"tasks", "resize", *SIZE_KEYS}  # their values are filled in once the data is known
_AT_THE_TOP = dict.fromkeys((*TOP_KEYS, "seed"), "It belongs at the top of the file, with no indentation.")
_OF_A_SEARCH = {
    "search": "It belongs at the top of the file. A block of runs may have its own space: {KEY: VALUES}.",
    "space": "It belongs under search, or in a block of runs.",
    **dict.fromkeys(("samples", "fresh_seeds"), "It belongs under search: every block has the same budget."),
}

Grid = dict[str, list[Value]]


@dataclass(frozen=True)
class Entry:
    """One point of a grid."""

    cell: Cell
    given: Layer
    origin: str
    # For a block with `tune`: each candidate's settings, and its cell on the tuning tasks.
    candidates: Sequence[tuple[Layer, Cell]] = ()
    space: Node | None = None  # its block's own, read by `raycl search`


@dataclass(frozen=True)
class Sweep:
    name: str
    seeds: Sequence[int]
    entries: Sequence[Entry]
    resolver: Resolver
    file: Path | None
    plugins: Sequence[Path]
    search: Node | None  # read by `raycl search`


@dataclass(frozen=True)
class _Block:
    """A block as the file has it."""

    origin: str
    base: Grid
    own: Grid
    tune: Grid
    space: Node | None = None

    def in_effect(self, overrides: Layer) -> tuple[Grid, Grid]:
        """The block's grid, and its grid of candidates, without the axes that a higher layer replaces."""
        grid = _without(self.base, self.own) | self.own
        return _without(_without(grid, self.tune), overrides), _without(self.tune, overrides)

    def used_keys(self, resolver: Resolver, overrides: Layer) -> tuple[set[str], set[str]]:
        """Its runs' settings and its methods, both as written and with the parts that `--set` swaps in."""
        grid = self.base | self.own | self.tune
        swaps = {key: value for key, value in overrides.items() if key in PART_KEYS}
        points = _points({key: axis for key, axis in grid.items() if key in PART_KEYS})
        drafts = [resolver.draft(layer, self.origin) for p in points for layer in (swaps | p, p | swaps)]
        return {key for d in drafts for key in d.used_keys()}, {d.classes["method"].name for d in drafts}


def load(sweep: SweepLike, selection: Selection | None = None) -> Sweep:
    """Read and check a sweep, given as a file, a shipped sweep's name or a mapping."""
    selection = selection or Selection()
    root = document.read(sweep)
    misplaced = dict.fromkeys(known_keys(), "It belongs under base, or in a block of runs.")
    top = root.mapping("the sweep", TOP_KEYS, {"space": _OF_A_SEARCH["space"]} | misplaced)
    if not top.keys() & {"base", "runs"}:
        raise root.error("runs", "a sweep needs at least one block of runs")
    plugin_files = (
        [_plugin(value, selection.lookup) for value in top["plugins"].axis("plugins")]
        if "plugins" in top
        else []
    )
    keys = known_keys()
    overrides, where = selection.overrides(keys), selection.wanted(keys)
    seeds = _seeds(top.get("seeds"), selection.seeds)

    blocks, size = [], 0
    for block in _blocks(root, top, keys):
        size += len(seeds) * math.prod(len(axis) for g in block.in_effect(overrides) for axis in g.values())
        if size > MAX_RUNS:
            cause = f"this brings the sweep to {size:,} runs, and the limit is {MAX_RUNS:,}"
            raise InputError(f"{block.origin}: runs: {cause}")
        blocks.append(block)
    if "seed" in where:
        seeds = kept(seeds, seeds, "seed", where.pop("seed"))

    resolver = Resolver(selection.lookup, _scope(blocks, overrides, plugin_files))
    entries = _entries(resolver, blocks, overrides, where)
    _refuse_unused(resolver, blocks, entries, overrides)
    name = top["name"].value("name").raw if "name" in top else None
    name = str(name or (root.file.stem if root.file else "sweep"))
    return Sweep(name, seeds, entries, resolver, root.file, plugin_files, top.get("search"))


def _plugin(value: Value, lookup: Lookup) -> Path:
    path = lookup.path(value, "plugins")
    try:
        plugins.load(path)
    except InputError as error:
        raise value.error("plugins", error) from None
    return path


def _scope(blocks: Sequence[_Block], overrides: Layer, plugin_files: Sequence[Path]) -> Scope:
    foreign = plugins.foreign_modules(plugin_files)
    grids = [{key: [value] for key, value in overrides.items()}, *(b.base | b.own | b.tune for b in blocks)]
    names = {(kind, str(value.raw)) for grid in grids for kind in REGISTRIES for value in grid.get(kind, ())}
    parts = [REGISTRIES[kind].find(name, foreign) for kind, name in names if name in REGISTRIES[kind]]
    return Scope(foreign, claimed_by(parts))


def _blocks(root: Node, top: Mapping[str, Node], keys: set[str]) -> Iterator[_Block]:
    hints = _AT_THE_TOP | _OF_A_SEARCH | {"tune": "It belongs in a block of runs."}
    base = _grid(top["base"].mapping("base", keys, hints)) if "base" in top else {}
    if "runs" not in top:
        yield _Block(top["base"].origin, base, {}, {})
        return
    for block in top["runs"].items("runs"):
        nodes = block.mapping("runs", {*keys, "tune", "space"}, hints)
        # A plug-in may have a setting of this name, and no setting's value is a mapping.
        is_setting = "space" in keys and not ("space" in nodes and nodes["space"].is_mapping)
        space = None if is_setting else nodes.pop("space", None)
        tune = _grid(nodes.pop("tune").mapping("tune", keys)) if "tune" in nodes else {}
        for key, (value, *_) in tune.items():
            if key in UNTUNABLE:
                raise value.error(key, "tune cannot choose what the candidates are scored on")
            if not _without({key: []}, nodes):
                raise value.error(key, "the block sets this, so tune cannot choose it")
        yield _Block(block.origin, base, _grid(nodes), tune, space)


def _grid(nodes: Mapping[str, Node]) -> Grid:
    return {key: _axis(key, node) for key, node in nodes.items()}


@functools.lru_cache(maxsize=64)  # aliases can repeat one long list thousands of times
def _axis(key: str, node: Node) -> list[Value]:
    values = node.axis(key)
    if key == "hidden" and len({value.raw for value in values}) < len(values):
        layers = "x".join(str(value.raw) for value in values[:4])
        raise node.error(key, f"a list is an axis. For layers, write {layers}")
    if key == "milestones" and len(values) > 1 and all(str(value.raw).isdecimal() for value in values):
        epochs = "x".join(str(value.raw) for value in values[:4])
        raise node.error(key, f"a list is an axis. For one run with these milestones, write {epochs}")
    return values


def _without(grid: Grid, higher: Mapping[str, object]) -> Grid:
    replaced = {*higher, *(SIZE_KEYS if higher.keys() & SIZE_KEYS else ())}
    return {key: axis for key, axis in grid.items() if key not in replaced}


def _points(grid: Grid) -> Iterator[dict[str, Value]]:
    return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))


def _entries(
    resolver: Resolver, blocks: Sequence[_Block], overrides: Layer, where: Mapping[str, list[str]]
) -> list[Entry]:
    """`--where` acts before the data is looked at, so a run that is left out cannot get in the way."""
    points: list[tuple[Layer, Grid, _Block]] = []
    for block in blocks:
        grid, tune = block.in_effect(overrides)
        points += [(stacked(point, overrides), tune, block) for point in _points(grid)]
    for key, wanted in where.items():
        if any(key in tune for _, tune, _ in points):
            raise InputError(f"--where: {key} is for tune to choose. To fix its value, use --set")
        if key in _FROM_DATA:
            continue
        drafts = [resolver.draft(given, block.origin) for given, _, block in points]
        if key in PART_KEYS or not any(draft.awaits_size for draft in drafts):
            points = kept(points, [draft.setting(key) for draft in drafts], key, wanted)
    entries = [_entry(resolver, *point) for point in points]
    for key, wanted in where.items():
        entries = kept(entries, [entry.cell.settings.get(key) for entry in entries], key, wanted)
    return entries


def _entry(resolver: Resolver, given: Layer, tune: Grid, block: _Block) -> Entry:
    origin = block.origin
    cell = resolver.cell(given, origin)
    if not tune.keys() & cell.settings.keys():
        return Entry(cell, given, origin, space=block.space)
    if not cell.stream.tuning_tasks:
        raise InputError(f"{origin}: tune: {cell.stream.name} has no tuning tasks")
    tuning = {"phase": Value("tuning"), "score_on": Value("validation"), "tasks": Value(None)}
    if cell.replay and cell.replay.per_class:
        tuning["per_class"] = Value(cell.replay.per_class)
    candidates: dict[str, tuple[Layer, Cell]] = {}
    for point in _points(tune):
        resolver.cell(stacked(given, point), origin)  # so that the winner cannot be refused hours from now
        candidate = resolver.cell(stacked(given, tuning, point), origin)
        candidates.setdefault(candidate.id, (point, candidate))
    return Entry(cell, given, origin, list(candidates.values()), block.space)


def _refuse_unused(
    resolver: Resolver, blocks: Sequence[_Block], entries: Sequence[Entry], overrides: Layer
) -> None:
    """Refuse a setting that changes nothing: in the file, for all its runs; in `--set`, for those kept."""
    all_keys: set[str] = set()
    all_methods: set[str] = set()
    claimed = resolver.scope.claimed
    for block in blocks:
        keys, methods = block.used_keys(resolver, overrides)
        _refuse(block.own | block.tune, keys, methods, claimed)
        all_keys |= keys
        all_methods |= methods
    _refuse(blocks[0].base, all_keys, all_methods, claimed)
    keys = {key for entry in entries for key in entry.cell.settings}
    methods = {entry.cell.method.name for entry in entries}
    _refuse({key: [value] for key, value in overrides.items()}, keys, methods, claimed)


def _refuse(grid: Grid, used: Collection[str], methods: Collection[str], claimed: Collection[str]) -> None:
    for key, (value, *_) in grid.items():
        # `features: null` is in no run's settings, and is how a run does without them.
        if key in used or key == "features":
            continue
        who = " or ".join(sorted(methods))
        if key in {"writer", "replay_batch", *SIZE_KEYS} and "writer" not in used:
            why = f"{who} has no memory"
        elif key in claimed:
            why = f"in this sweep it is a plug-in's, and not for {who}. To set raycl's, rename the plug-in's"
        elif key in {"weights", "resize"}:
            why = "it needs features: resnet50, or another backbone"
        elif key in {"milestones", "decay"}:
            why = "it needs schedule: steps"
        else:
            why = f"{who} does not use it, nor does its stream, writer, network or optimizer"
        raise value.error(key, f"no run uses this setting: {why}")


def _seeds(node: Node | None, override: Any) -> Sequence[int]:
    """A count N, for 0 … N − 1, or a list."""
    if override is not None:
        listed = is_list(override)
        values = [Value(str(seed), "--seeds") for seed in (override if listed else [override])]
    elif node:
        listed, values = node.is_list, node.axis("seeds")
    else:
        return range(1)
    low, high = (0, MAX_SEED) if listed else (1, MAX_RUNS)
    seeds = []
    for value in values or [Value("[]", "--seeds")]:
        whole = re.fullmatch(r"(\d{1,19})(\.0*)?", str(value.raw).strip())
        if not whole or not low <= int(whole[1]) <= high:
            expected = f"a whole number from {low} to {high:,}" + ", or a list of seeds" * (not listed)
            raise value.error("seeds", f"{value.raw or ''!r} is not valid: should be {expected}")
        seeds.append(int(whole[1]))
    return list(dict.fromkeys(seeds)) if listed else range(seeds[0])
