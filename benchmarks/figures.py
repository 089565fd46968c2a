"""A measured figure with its goal, and the table that shows them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Figure:
    name: str
    samples: Sequence[float]
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    note: str = ""  # stands in place of a goal
    bar: tuple[str, str] | None = None  # its panel and label in the chart

    @property
    def median(self):
        return statistics.median(self.samples)

    @property
    def has_goal(self):
        return self.at_most is not None or self.at_least is not None

    @property
    def is_missed(self):
        is_over = self.at_most is not None and self.median > self.at_most
        return is_over or (self.at_least is not None and self.median < self.at_least)

    def cells(self):
        low, high = min(self.samples), max(self.samples)
        spread = f"{number(low)} to {number(high)}" if low != high else ""
        goal = self.note
        if self.has_goal:
            bound = f"≥ {self.at_least:,g}" if self.at_most is None else f"≤ {self.at_most:g}"
            goal = f"{bound}: {'MISSED' if self.is_missed else 'met'}"
        return self.name, f"{number(self.median)} {self.unit}".strip(), spread, goal


@dataclass
class NotMeasured:
    name: str
    reason: object

    def cells(self):
        return f"{self.name}: not measured, {self.reason}", "", "", ""


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 or isinstance(value, int) else f"{value:.3g}"


def ratios(ours, theirs):
    """Round by round, since the two figures of a round share its noise."""
    return [mine / other for mine, other in zip(ours, theirs, strict=True)]


def row(cells):
    name, median, spread, goal = cells
    return f"| {name:<66} | {median:>13} | {spread:>18} | {goal:<16} |"


HEAD = "\n".join(
    [
        row(("", "median", "range", "goal")),
        row(("-" * 66, "-" * 12 + ":", "-" * 17 + ":", "-" * 16)),
    ]
)
