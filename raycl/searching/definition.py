"""From a sweep with a `search:` block to one checked search for each of its cells."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from raycl.component import Scalar
from raycl.errors import InputError
from raycl.grouping import groups
from raycl.hashing import digest
from raycl.report.fairness import is_told_the_task
from raycl.searching.space import Choice, Point, Range, Space, overlaid, parse_space, whole
from raycl.spec import Cell, RunSpec
from raycl.sweep import document
from raycl.sweep.document import SweepLike, Value
from raycl.sweep.expand import TOP_KEYS, Entry, Sweep, load
from raycl.sweep.selection import Selection
from raycl.sweep.settings import SIZE_KEYS, stacked

MAX_SAMPLES = 2000
MAX_SEARCHES = 32
SEEDS = 5  # if the sweep names none
# The numbers of a `search:` block: default, least, most. An interval needs two fresh seeds.
COUNTS = {"samples": (24, 1, MAX_SAMPLES), "batch": (8, 1, MAX_SAMPLES), "fresh_seeds": (5, 2, 1000)}


@dataclass(frozen=True)
class Candidate:
    point: Point
    cell: Cell  # on the validation split

    def runs(self, seeds: Sequence[int]) -> list[RunSpec]:
        return [RunSpec(self.cell, seed) for seed in seeds]


@dataclass(frozen=True)
class Search:
    """The search of one cell. That cell, as the sweep gives it, is "the defaults"."""

    sweep: Sweep
    entry: Entry
    space: Space
    samples: int
    batch: int  # candidates proposed before any of them is scored
    fresh_seeds: Sequence[int]

    @cached_property
    def id(self) -> str:
        """All that decides which candidates are proposed. The budget decides only how many."""
        return digest([self.entry.cell.id, repr(self.space), self.batch, self.sweep.seeds[0]])

    @property
    def rungs(self) -> list[Sequence[int]]:
        """The seeds that score the candidates in each round: one, three, then all."""
        seeds = self.sweep.seeds
        return [seeds[:count] for count in (1, 3) if count < len(seeds)] + [seeds]

    def layer(self, point: Point) -> dict[str, Value]:
        """The cell's settings, with a point's in their place."""
        searched = {key: Value(raw, self.space[key].origin) for key, raw in point.items()}
        return stacked(self.entry.given, searched)

    def candidate(self, point: Point) -> Candidate:
        given = self.layer(point) | {"score_on": Value("validation")}
        return Candidate(point, self.sweep.resolver.cell(given, self.entry.origin))

    def on_test(self, point: Point) -> Cell:
        return self.sweep.resolver.cell(self.layer(point), self.entry.origin)

    def default(self) -> Candidate | None:
        """The defaults as a candidate, if they lie in the space."""
        point = {}
        for key, dimension in self.space.items():
            own = dimension.within(self.entry.cell.settings.get(key)) if isinstance(dimension, Range) else []
            same = [value for value in (*own, *dimension.probes) if self._is_default({key: value})]
            if not same:
                return None
            point[key] = same[0]
        return self.candidate(point)

    def _is_default(self, point: Point) -> bool:
        try:
            return self.on_test(point).id == self.entry.cell.id
        except InputError:
            return False


def checked_samples(samples: int | None) -> int | None:
    """The value of `--samples`."""
    return None if samples is None else whole(Value(str(samples), "--samples"), "samples", 1, MAX_SAMPLES)


def load_searches(source: SweepLike, selection: Selection) -> list[Search]:
    """Read a sweep, and refuse now whatever would otherwise stop one of its searches half way."""
    sweep = load(source, selection)
    node, entries = sweep.search, sweep.entries
    own = {space: parse_space(space) for space in dict.fromkeys(entry.space for entry in entries) if space}
    if node is None and not own:
        raise InputError(
            f"{sweep.file.name if sweep.file else 'the sweep'} has no search block. "
            "Add one, such as search: {space: {lr: {loguniform: [0.001, 1]}}}"
        )
    if "seeds" not in document.read(source).mapping("the sweep", TOP_KEYS):
        sweep = dataclasses.replace(sweep, seeds=range(SEEDS))
    block = node.mapping("search", {"space", *COUNTS}) if node else {}
    if node and "space" not in block and not own:
        raise node.error("search", "it needs a space, such as space: {lr: {loguniform: [0.001, 1]}}")
    samples, batch, fresh = (
        whole(block[key].value(key), key, low, high) if key in block else default
        for key, (default, low, high) in COUNTS.items()
    )
    if (cells := len({entry.cell.id for entry in entries})) > MAX_SEARCHES:
        cause = f"each of this sweep's {cells:,} cells would have its own, and the limit is {MAX_SEARCHES}"
        raise InputError(f"{(node or entries[0]).origin}: search: {cause}. Select some with --where")
    shared = parse_space(block["space"]) if "space" in block else {}
    unused = (seed for seed in itertools.count() if seed not in sweep.seeds)
    fresh_seeds = list(itertools.islice(unused, fresh))

    searches = []
    for entry, *_ in groups(entries, lambda entry: (entry.cell.id, entry.space)):
        space = _unpinned(overlaid(shared, own[entry.space] if entry.space else {}), entry)
        searches.append((space, _narrowed(Search(sweep, entry, space, samples, batch, fresh_seeds))))
    for where, space in own.items():
        _refuse_unused([(space, search) for _, search in searches if search.entry.space == where])
    _refuse_unused(searches)
    return _one_for_each_cell(searches)


def _pinned(entry: Entry) -> set[str]:
    """`--set` overrides a setting in every run, so it takes that setting out of the space."""
    pinned = {key for key, value in entry.given.items() if value.origin == "--set"}
    return pinned | SIZE_KEYS if pinned & SIZE_KEYS else pinned


def _unpinned(space: Space, entry: Entry) -> Space:
    name, pinned = entry.cell.method.name, _pinned(entry)
    if not space:
        raise InputError(
            f"{entry.origin}: space: {name} has none, and every method gets the same budget. "
            "Give its block one, or select the other runs with --where"
        )
    if pinned >= space.keys():
        raise InputError(f"--set: it fixes {' and '.join(space)}, which leaves nothing to search for {name}")
    return {key: dimension for key, dimension in space.items() if key not in pinned}


def _narrowed(search: Search) -> Search:
    """Check a search at the edges of its space, and keep only the settings that its runs use."""
    entry, space = search.entry, search.space
    if entry.candidates:
        raise InputError(f"{entry.origin}: tune: a block cannot be both tuned and searched. Remove tune")
    if entry.cell.source.validation:
        cause = "a search scores on validation rows and ends on the test set by itself. Remove this setting"
        raise entry.given["score_on"].error("score_on", cause)
    for key in sorted(space.keys() & {"stream", *(f.name for f in dataclasses.fields(entry.cell.stream))}):
        cause = "it changes the problem, so scores could not be compared. List its values under runs"
        raise InputError(f"{space[key].origin}: {key}: {cause}")
    used = set()
    for point in _edges(space):
        cell = search.candidate(point).cell
        if is_told_the_task(cell) != is_told_the_task(entry.cell):
            told, other = (cell, entry.cell) if is_told_the_task(cell) else (entry.cell, cell)
            raise InputError(
                f"{space['method'].origin}: method: {told.method.name} is told the task and "
                f"{other.method.name} is not, so their scores could not be compared. List them under runs"
            )
        settings = cell.settings
        for key in space.keys() & settings.keys():
            used.add(key)
            _check_kind(key, space[key], settings[key])
    return dataclasses.replace(search, space={key: space[key] for key in space if key in used})


def _check_kind(key: str, dimension: Range | Choice, example: Scalar) -> None:
    if isinstance(dimension, Choice) or isinstance(example, float):
        return
    if type(example) is not int:
        raise InputError(f"{dimension.origin}: {key}: this setting takes no range. Use choice")
    if not dimension.step:
        raise InputError(f"{dimension.origin}: {key}: this setting takes whole numbers. Use int or logint")


def _edges(space: Space) -> Iterator[Point]:
    """Every pair of probes, since one setting can rule out another's value, as a writer does a size."""
    corner = {key: dimension.probes[0] for key, dimension in space.items()}
    for keys in itertools.combinations(space, min(2, len(space))):
        for values in itertools.product(*(space[key].probes for key in keys)):
            yield corner | dict(zip(keys, values, strict=True))


def _refuse_unused(offers: Sequence[tuple[Space, Search]]) -> None:
    """Each setting of a space that some searches were offered must change a run of one of them."""
    used = {key for _, search in offers for key in (*search.space, *_pinned(search.entry))}
    for key, dimension in (item for space, _ in offers for item in space.items()):
        if key not in used:
            methods = " or ".join(sorted({search.entry.cell.method.name for _, search in offers}))
            raise InputError(f"{dimension.origin}: {key}: it is searched, but no run of {methods} uses it")


def _one_for_each_cell(offers: Sequence[tuple[Space, Search]]) -> list[Search]:
    """A cell with no search, or with two, would not have the budget of the others."""
    for space, search in offers:
        if not search.space:
            raise InputError(
                f"{search.entry.origin}: {search.entry.cell.method.name} uses none of the searched settings "
                f"({', '.join(space)}). Give its block a space, or select the other runs with --where"
            )
    searches = [same[0] for same in groups((search for _, search in offers), lambda search: search.id)]
    for first, other in itertools.combinations(searches, 2):
        if first.entry.cell.id == other.entry.cell.id:
            raise InputError(
                f"{other.entry.origin}: space: an earlier block searches the same runs of "
                f"{other.entry.cell.method.name}, which would have twice the budget. Join the two spaces"
            )
        if _differ_only_within(first, other):
            ours, theirs = first.entry.cell.settings, other.entry.cell.settings
            key = next((key for key in first.space if ours.get(key) != theirs.get(key)), "search")
            raise InputError(
                f"{other.entry.origin}: {key}: it is searched, so the sweep may give it only one value, "
                "which the winner is compared with"
            )
    return searches


def _differ_only_within(first: Search, other: Search) -> bool:
    """Whether two cells are one, but for settings that both search."""
    corner = {key: dimension.probes[0] for key, dimension in first.space.items() if key in other.space}
    try:
        return first.on_test(corner).id == other.on_test(corner).id
    except InputError:
        return False
