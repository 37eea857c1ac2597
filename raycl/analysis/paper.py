"""A paper's cells, each with the runs of a store that stand for it and the values that were published."""

import csv
import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from raycl.component import Scalar
from raycl.grouping import groups
from raycl.record import Row
from raycl.report.cells import CellRuns, departed, spelt
from raycl.report.results import is_outdated, replaced_parts
from raycl.spec import RunSpec
from raycl.sweep import Selection, load
from raycl.sweep.document import shipped
from raycl.sweep.expand import Entry
from raycl.sweep.settings import SIZE_KEYS


class PoorTarget(NamedTuple):
    """Published values that no one should tune toward."""

    where: Mapping[str, Scalar]
    reason: str


class Variant(NamedTuple):
    """Stored runs that differ in nothing but the seed, and how they depart from their paper."""

    settings: Mapping[str, Scalar]
    departures: Sequence[str]
    data: str
    rows: dict[int, Row]

    @property
    def kind(self) -> tuple[Scalar, ...]:
        """Equal for cells that were reduced in one way."""
        return self.settings["stream"], self.data, departed(self.settings, self.departures)


@dataclass
class PaperCell(CellRuns):
    """`cell` is the paper's. The rows are its own, or else those of one reduced variant."""

    variant: Variant | None = None
    published: dict[str, Row] = field(default_factory=dict)  # by metric: its `value` and `note`
    poor_target: str = ""
    name: tuple[str, ...] = ()  # in the paper's words, the most general first

    @property
    def settings(self) -> Mapping[str, Scalar]:
        return self.variant.settings if self.variant else self.cell.settings

    @property
    def reduction(self) -> str:
        return departed(self.settings, self.variant.departures) if self.variant else ""

    def has(self, **wanted: Scalar) -> bool:
        return all(self.cell.settings.get(key) == value for key, value in wanted.items())

    def published_value(self, metric: str) -> float | None:
        value = self.published.get(metric, {}).get("value")
        return float(value) if value else None

    def unless_reduced(self) -> "PaperCell":
        """With only the runs that may stand beside a published value."""
        missing = {seed: {"status": "missing"} for seed in self.rows}
        return replace(self, variant=None, rows=missing) if self.variant else self


class Paper:
    """Reads only the store and the shipped sweeps, so it needs no data set."""

    def __init__(
        self,
        stored: pa.Table,
        seeds: int | None,
        published: Path,
        names: Mapping[str, str],
        poor_targets: Sequence[PoorTarget],
    ) -> None:
        """`names` are the paper's words for streams, methods and writers."""
        self._seeds, self.names, self._poor_targets = seeds, names, poor_targets
        self._stored = stored
        self._places = {run_id: place for place, run_id in enumerate(stored["run_id"].to_pylist())}
        with published.open(encoding="utf-8", newline="") as file:
            self._published = list(csv.DictReader(file))
        self._variants = _variants(stored)

    def cells(
        self,
        sweep: str,
        *named_by: str,
        protocol: Mapping[str, Scalar] | None = None,
        reducible: Collection[str] = (),
    ) -> list[PaperCell]:
        """The cells of a shipped sweep. `named_by` are the settings that name one in a note.

        `protocol` is what one of the paper's tables sets in all of them; only runs of just that fill those.
        A stream that is no paper's records no departures, so its reduced runs are those that differ from the
        sweep in `reducible` settings alone.
        """
        protocol = protocol or {}
        loaded = load(shipped()[sweep], Selection(self._seeds, set=protocol))
        options = [[] if protocol else self._stand_ins(e, loaded.seeds, reducible) for e in loaded.entries]
        # The reduction that fills most cells comes first, so that neighbours can be compared.
        reach = Counter(variant.kind for variants in options for variant in variants)
        cells = []
        for entry, variants in zip(loaded.entries, options, strict=True):
            places = {seed: self._places.get(RunSpec(entry.cell, seed).id) for seed in loaded.seeds}
            found = PaperCell(entry.cell)
            if variants and set(places.values()) == {None}:
                found.variant = max(variants, key=lambda v: (reach[v.kind], *_worth(v), str(v.kind)))
                places = {seed: found.variant.rows.get(seed, {}).get("place") for seed in loaded.seeds}
            found.rows = {seed: self._row(place) for seed, place in places.items()}
            found.published = self._published_for(found, spelt(protocol, protocol))
            found.poor_target = " ".join(why for where, why in self._poor_targets if found.has(**where))
            found.name = tuple(self._word(found, key) for key in named_by if key in entry.cell.settings)
            cells.append(found)
        return cells

    def _row(self, place: int | None) -> Row:
        return {"status": "missing"} if place is None else self._stored.slice(place, 1).to_pylist()[0]

    def _word(self, found: PaperCell, key: str) -> str:
        value = found.cell.settings[key]
        return self.names.get(str(value)) or spelt(found.cell.settings, [key])

    def _published_for(self, found: PaperCell, protocol: str) -> dict[str, Row]:
        settings = {**found.cell.settings, "protocol": protocol}
        keys = ("stream", "method", "writer", "buffer_size", "protocol")
        wanted = [str(settings.get(key, "")) for key in keys]
        return {row["metric"]: row for row in self._published if [row[key] for key in keys] == wanted}

    def _stand_ins(self, entry: Entry, seeds: Sequence[int], reducible: Collection[str]) -> list[Variant]:
        """The variants that equal a cell in all but their departures, and what follows from those."""
        paper = entry.cell.settings
        # Fewer tasks or classes change one measure of the memory; the one that the sweep gives must hold.
        derived = {"tasks"} | SIZE_KEYS - (entry.given.keys() & SIZE_KEYS or {"per_class"})
        found = []
        for variant in self._variants.get((paper["stream"], paper["method"]), []):
            changed = {key for key, value in paper.items() if variant.settings.get(key, value) != value}
            departures = sorted({*variant.departures, *changed.intersection(reducible)})
            if departures and changed <= {*derived, *departures} and variant.rows.keys() & seeds:
                found.append(variant._replace(departures=departures))
        return found


def _worth(variant: Variant) -> tuple[int, int, int]:
    """Never the score: choosing by it would be tuning on the test set."""
    done = [row for row in variant.rows.values() if row["status"] == "done"]
    return -len(variant.departures), max((row["steps"] or 0 for row in done), default=0), len(done)


def _variants(stored: pa.Table) -> dict[tuple[Scalar, Scalar], list[Variant]]:
    """By stream and method. Runs of older code, of a plug-in or scored on validation rows are left out."""
    columns = ["settings", "revisions", "data", "departures", "seed", "status", "steps"]
    rows = [row | {"place": place} for place, row in enumerate(stored.select(columns).to_pylist())]
    variants: dict[str, Variant] = {}
    for alike in groups(rows, lambda row: tuple(map(row.get, columns[:3]))):
        text, revisions, data, departures = (alike[0][column] for column in columns[:4])
        settings = json.loads(text)
        other_code = is_outdated(text, revisions) or replaced_parts(settings, revisions)
        if settings["score_on"] == "test" and not other_code:
            # One data set may have been stored under two names, and two under one.
            key = json.dumps([settings | {"dataset": data}, revisions], sort_keys=True)
            keys = departures.split(", ") if departures else []
            variant = variants.setdefault(key, Variant(settings, keys, data, {}))
            variant.rows.update({row["seed"]: row for row in alike})
    found = groups(variants.values(), lambda v: (v.settings["stream"], v.settings["method"]))
    return {(alike[0].settings["stream"], alike[0].settings["method"]): alike for alike in found}


def pick(cells: Sequence[PaperCell], **wanted: Scalar) -> list[PaperCell]:
    return [cell for cell in cells if cell.has(**wanted)]
