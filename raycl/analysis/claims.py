"""Verdicts on a paper's claims, from paired differences between its cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from raycl.analysis.paper import PaperCell
from raycl.grouping import groups
from raycl.record import Row
from raycl.report.document import Entry, Note, Section, Table
from raycl.report.scores import ACCURACY, Metric
from raycl.report.statistics import LEVEL, Paired, holm, paired

HOLDS, FAILS, UNSURE, NOT_RUN = "holds", "does not hold", "cannot tell at this n", "not run"
SHOWN = 6  # contrasts of one claim on one stream


@dataclass(frozen=True)
class Contrast:
    """The statement that the mean of some cells exceeds that of others, or falls short by under `margin`."""

    label: str
    first: Sequence[PaperCell]
    second: Sequence[PaperCell]
    metric: Metric = ACCURACY
    margin: float = 0

    @cached_property
    def excess(self) -> Paired | None:
        """The difference plus the margin. Runs that are reduced in different ways are not compared."""
        if len({cell.variant and cell.variant.kind for cell in (*self.first, *self.second)}) > 1:
            return None
        first = {seed: value + self.margin for seed, value in self._by_seed(self.first).items()}
        return paired(first, self._by_seed(self.second))

    def _by_seed(self, cells: Sequence[PaperCell]) -> dict[int, float]:
        scores = list(map(self.metric.by_seed, cells))
        seeds = sorted(set(scores[0]).intersection(*scores))
        return {seed: fmean(score[seed] for score in scores) for seed in seeds}


@dataclass(frozen=True)
class Claim:
    """One claim on one stream. It says that all of its contrasts are true."""

    text: str
    stream: str
    contrasts: Sequence[Contrast]

    @cached_property
    def findings(self) -> list[str]:
        """A verdict for each contrast.

        To hold, a claim must pass every test, which needs no correction. One test can refute it, which does.
        """
        ps = [1.0 if not c.excess or c.excess.p is None else c.excess.p for c in self.contrasts]

        def finding(excess: Paired | None, p: float, corrected: float) -> str:
            if not excess:
                return NOT_RUN
            if excess.mean > 0:
                return HOLDS if p < 1 - LEVEL else UNSURE
            return FAILS if corrected < 1 - LEVEL else UNSURE

        return list(map(finding, (contrast.excess for contrast in self.contrasts), ps, holm(ps)))

    @property
    def verdict(self) -> str:
        found = set(self.findings)
        return FAILS if FAILS in found else found.pop() if len(found) == 1 else UNSURE

    @property
    def labelled_verdict(self) -> str:
        return self.verdict + " (reduced)" * bool(self.reduction)

    @property
    def reduction(self) -> str:
        return "; ".join(
            filter(None, dict.fromkeys(c.first[0].reduction for c in self.contrasts if c.excess))
        )


def verdicts(claims: Sequence[Claim], notes: Sequence[str] = ()) -> Table:
    streams = list(dict.fromkeys(claim.stream for claim in claims))
    rows = []
    for alike in groups(claims, lambda claim: claim.text):
        entries = {claim.stream: _verdict(claim) for claim in alike}
        rows.append([Entry(alike[0].text), *(entries.get(stream, Entry("–")) for stream in streams)])
    return Table(
        name="verdicts",
        title="The paper's claims",
        caption="A claim is a set of paired differences. It holds if the 95% interval of every one is on its "
        "side. It does not hold if one is on the other side after Holm's correction.",
        align="l" * (1 + len(streams)),
        header=[list(map(Entry, ("Claim", *streams)))],
        sections=[Section(rows)],
        notes=list(map(Note, notes)),
        records=[
            {"claim": c.text, "stream": c.stream, "verdict": c.verdict, "reduced": c.reduction}
            for c in claims
        ],
    )


def _verdict(claim: Claim) -> Entry:
    text = claim.verdict
    if text == UNSURE:
        counts = (
            (claim.findings.count(found), word) for found, word in ((HOLDS, "hold"), (NOT_RUN, NOT_RUN))
        )
        text += "".join(f"; {n} of {len(claim.findings)} parts {word}" for n, word in counts if n)
    decided = claim.verdict in (HOLDS, FAILS)
    return Entry(text + " (reduced)" * bool(claim.reduction), style="strong" if decided else "plain")


def evidence(claims: Sequence[Claim]) -> Table | None:
    sections, records = [], []
    for claim in claims:
        parts = [part for part in zip(claim.contrasts, claim.findings, strict=True) if part[0].excess]
        records += [_record(claim, *part) for part in parts]
        title = f"{claim.text}: {claim.stream}" + f", reduced ({claim.reduction})" * bool(claim.reduction)
        if len(parts) > SHOWN:
            title += f", the weakest {SHOWN} of {len(parts)}"
            parts = sorted(parts, key=lambda part: _weakness(*part))[:SHOWN]
        if parts:
            sections.append(Section([_row(*part) for part in parts], title))
    if not sections:
        return None
    return Table(
        name="evidence",
        title="The differences behind the verdicts",
        caption="Each is taken seed by seed between the means of two sets of cells, ± its 95% t interval. "
        "It is in points of accuracy, unless it names forgetting.",
        align="lrrl",
        header=[list(map(Entry, ("Difference", "Mean", "n", "Verdict")))],
        sections=sections,
        records=records,
    )


def _weakness(contrast: Contrast, finding: str) -> tuple[bool, float]:
    assert contrast.excess
    return finding != FAILS, contrast.excess.mean - (contrast.excess.half_width or 0)


def _record(claim: Claim, contrast: Contrast, finding: str) -> Row:
    assert contrast.excess
    n, excess, half_width, _ = contrast.excess
    return {
        "claim": claim.text,
        "stream": claim.stream,
        "difference": contrast.label,
        "metric": contrast.metric.name,
        "mean": excess - contrast.margin,
        "ci95": half_width,
        "n": n,
        "verdict": finding,
        "reduced": contrast.first[0].reduction,
    }


def _row(contrast: Contrast, finding: str) -> list[Entry]:
    assert contrast.excess
    (n, excess, half_width, _), text = contrast.excess, contrast.metric.text
    mean = Entry(text(excess - contrast.margin, sign="+"), text(half_width))
    return [Entry(contrast.label), mean, Entry(str(n)), Entry(finding)]
