"""The `space` of a `search:` block: the values that each searched setting may take."""

import contextlib
import math
from dataclasses import dataclass, field
from typing import Literal

from raycl.component import Scalar
from raycl.sweep.document import Node, Value
from raycl.sweep.settings import SIZE_KEYS, known_keys

KINDS = ("uniform", "loguniform", "int", "logint", "choice")
MAX_CHOICES = 50
MAX_WHOLE = 10**15  # Optuna's samplers work in float64
RIM = 0.05  # a value within this share of a range's end lies on its edge, since a draw seldom hits the end

Point = dict[str, Scalar]
Edge = Literal["lower", "upper"]


@dataclass(frozen=True, kw_only=True)
class Range:
    """The numbers from `low` to `high`, both included. Whole numbers have a `step`."""

    low: float
    high: float
    log: bool
    step: int | None
    origin: str = field(repr=False)

    @property
    def probes(self) -> list[Scalar]:
        """If a setting takes these, it takes the whole range."""
        return list(dict.fromkeys([self.low, self.low + (self.step or 0), self.high]))

    def rounded(self, value: float) -> float:
        """Three significant digits, and more in a narrow range, so that a candidate can be typed."""
        if self.step:
            return value
        narrowness = max(abs(self.low), abs(self.high)) / (self.high - self.low)
        digits = 3 + max(0, math.floor(math.log10(narrowness)))
        return min(max(float(f"{value:.{digits}g}"), self.low), self.high)

    def within(self, value: Scalar) -> list[Scalar]:
        """The value, if it is one of the range's."""
        if not isinstance(value, int | float) or not self.low <= value <= self.high:
            return []
        if not self.step:
            return [value]
        return [] if (value - self.low) % self.step else [int(value)]

    def edge(self, value: Scalar) -> Edge | None:
        scale = math.log if self.log else float
        low, here, high = (scale(float(str(number))) for number in (self.low, value, self.high))
        place = (here - low) / (high - low)
        return "lower" if place <= RIM else "upper" if place >= 1 - RIM else None


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Values in no order, as they were typed."""

    probes: list[Scalar]
    origin: str = field(repr=False)

    def edge(self, value: Scalar) -> Edge | None:
        """Numbers do have an order, so the least and the greatest of several are edges."""
        numbers = set()
        for probe in self.probes:
            with contextlib.suppress(ValueError):
                numbers.add(float(str(probe)))
        if type(value) not in (int, float) or len(numbers) < 2:
            return None
        return "lower" if value == min(numbers) else "upper" if value == max(numbers) else None


Space = dict[str, Range | Choice]


def parse_space(node: Node) -> Space:
    """In the order of its keys, so that the order of a file's lines does not change the candidates."""
    nodes = node.mapping("space", known_keys())
    if not nodes:
        raise node.error("space", "it is empty. Name a setting, such as {lr: {loguniform: [0.001, 1]}}")
    return {key: _dimension(key, nodes[key]) for key in sorted(nodes)}


def overlaid(shared: Space, own: Space) -> Space:
    """A block's space over the sweep's. Either way of sizing the memory replaces both."""
    replaced = SIZE_KEYS if own.keys() & SIZE_KEYS else set()
    both = {key: dimension for key, dimension in shared.items() if key not in replaced} | own
    return {key: both[key] for key in sorted(both)}


def whole(value: Value, key: str, low: int, high: int) -> int:
    number = _number(value, key)
    if not (number.is_integer() and low <= number <= high):
        raise value.error(key, f"{value.raw!r} is not valid: should be a whole number from {low} to {high:,}")
    return int(number)


def _dimension(key: str, node: Node) -> Range | Choice:
    parts = node.mapping(key, {*KINDS, "step"}) if node.is_mapping else {}
    step = parts.pop("step", None)
    if len(parts) != 1:
        raise node.error(
            key, f"expected one of {', '.join(KINDS)}, such as {{uniform: [0, 1]}} or {{choice: [a, b]}}"
        )
    [(kind, listed)] = parts.items()
    if step and kind != "int":
        raise step.error(key, f"step goes with int, not with {kind}")
    values = listed.axis(key)
    if kind != "choice":
        return _range(key, kind, values, step.value("step") if step else None)
    if len(values) > MAX_CHOICES:
        raise listed.error(key, f"it has {len(values):,} choices, and the limit is {MAX_CHOICES}")
    return Choice(probes=list(dict.fromkeys(value.raw for value in values)), origin=listed.origin)


def _range(key: str, kind: str, bounds: list[Value], step: Value | None) -> Range:
    first = bounds[0]
    if len(bounds) != 2:
        raise first.error(key, f"{kind} takes two numbers, [LOW, HIGH]. To list values, use choice")
    typed = f"[{first.raw}, {bounds[1].raw}]"
    low, high = (_number(bound, key) for bound in bounds)
    log = kind.startswith("log")
    if low > high:
        raise first.error(key, f"the range {typed} is reversed. Put the lower bound first")
    if low == high:
        raise first.error(key, f"the range {typed} is empty. To fix a setting, give it under base")
    if log and low <= 0:
        raise first.error(key, f"a log range must lie above 0, and {typed} does not. Raise its lower bound")
    if kind.endswith("uniform"):
        if math.isinf(high - low):
            raise first.error(key, f"the range {typed} is too wide")
        return Range(low=low, high=high, log=log, step=None, origin=first.origin)
    if not (low.is_integer() and high.is_integer() and max(-low, high) <= MAX_WHOLE):
        raise first.error(key, f"{kind} takes whole numbers up to {MAX_WHOLE:.0e}, not {typed}")
    stride = whole(step, "step", 1, int(high - low)) if step else 1
    if (high - low) % stride:
        raise first.error(key, f"steps of {stride} do not reach the end of {typed}")
    return Range(low=int(low), high=int(high), log=log, step=stride, origin=first.origin)


def _number(value: Value, key: str) -> float:
    try:
        number = float(str(value.raw))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise value.error(key, "it has no value" if value.raw is None else f"{value.raw!r} is not a number")
    return number
