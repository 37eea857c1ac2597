"""A paper's cells, each with the runs of a store that stand for it and the values that were published."""

import csv
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from raycl.component import Scalar
from raycl.grouping import groups
from raycl.record import Row
from raycl.report.cells import CellRuns, departed, spelt
from raycl.report.results import is_outdated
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
    """Stored runs that differ in nothing but the seed, and depart from their paper."""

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

    def cells(self, sweep: str, *named_by: str) -> list[PaperCell]:
        """The cells of a shipped sweep. `named_by` are the settings that name one in a note."""
        loaded = load(shipped()[sweep], Selection(self._seeds))
        options = [self._stand_ins(entry, loaded.seeds) for entry in loaded.entries]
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
            found.published = self._published_for(found)
            found.poor_target = " ".join(why for where, why in self._poor_targets if found.has(**where))
            found.name = tuple(self._word(found, key) for key in named_by if key in entry.cell.settings)
            cells.append(found)
        return cells

    def _row(self, place: int | None) -> Row:
        return {"status": "missing"} if place is None else self._stored.slice(place, 1).to_pylist()[0]

    def _word(self, found: PaperCell, key: str) -> str:
        value = found.cell.settings[key]
        return self.names.get(str(value)) or spelt(found.cell.settings, [key])

    def _published_for(self, found: PaperCell) -> dict[str, Row]:
        settings = found.cell.settings
        keys = ("stream", "method", "writer", "per_class")
        wanted = [str(settings.get(key, "")) for key in keys]
        return {row["metric"]: row for row in self._published if [row[key] for key in keys] == wanted}

    def _stand_ins(self, entry: Entry, seeds: Sequence[int]) -> list[Variant]:
        """The variants that equal a cell in all but their departures, and what follows from those."""
        paper = entry.cell.settings
        # Fewer tasks or classes change one measure of the memory; the one that the sweep gives must hold.
        derived = {"tasks"} | SIZE_KEYS - (entry.given.keys() & SIZE_KEYS or {"per_class"})
        return [
            variant
            for variant in self._variants.get((paper["stream"], paper["method"]), [])
            if any(seed in variant.rows for seed in seeds)
            and all(
                variant.settings[key] == value
                for key, value in paper.items()
                if key in variant.settings and key not in derived and key not in variant.departures
            )
        ]


def _worth(variant: Variant) -> tuple[int, int, int]:
    """Never the score: choosing by it would be tuning on the test set."""
    done = [row for row in variant.rows.values() if row["status"] == "done"]
    return -len(variant.departures), max((row["steps"] or 0 for row in done), default=0), len(done)


def _variants(stored: pa.Table) -> dict[tuple[Scalar, Scalar], list[Variant]]:
    """Reduced runs, by stream and method. Those of older code, or scored on validation rows, are left out."""
    columns = ["settings", "revisions", "data", "departures", "seed", "status", "steps"]
    rows = [row | {"place": place} for place, row in enumerate(stored.select(columns).to_pylist())]
    variants: dict[str, Variant] = {}
    for alike in groups(
        (row for row in rows if row["departures"]), lambda row: tuple(map(row.get, columns[:3]))
    ):
        text, revisions, data, departures = (alike[0][column] for column in columns[:4])
        settings = json.loads(text)
        if settings["score_on"] == "test" and not is_outdated(text, revisions):
            # One data set may have been stored under two names, and two under one.
            key = json.dumps([settings | {"dataset": data}, revisions], sort_keys=True)
            variant = variants.setdefault(key, Variant(settings, departures.split(", "), data, {}))
            variant.rows.update({row["seed"]: row for row in alike})
    found = groups(variants.values(), lambda v: (v.settings["stream"], v.settings["method"]))
    return {(alike[0].settings["stream"], alike[0].settings["method"]): alike for alike in found}


def pick(cells: Sequence[PaperCell], **wanted: Scalar) -> list[PaperCell]:
    return [cell for cell in cells if cell.has(**wanted)]
