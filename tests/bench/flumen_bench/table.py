"""Taking turns, and the rows of the table."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

# What one turn measured, and what all the turns of one side measured.
Figures = dict[str, float]
Turns = dict[str, list[float]]

HEADING = "| Work | Flumen | Beside | Ratio | Lowest to highest |\n|---|--:|--:|--:|--:|"


@dataclass(frozen=True)
class Effort:
    seconds: int
    rounds: int

    def alternate(self, *sides: Callable[[], Figures]) -> list[Turns]:
        """Gives each side's turns. Sides alternate, so that the machine's noise hits all."""
        results: list[Turns] = [{} for _ in sides]
        for _ in range(self.rounds):
            for turns, side in zip(results, sides, strict=True):
                figures = side()
                rounded = {name: round(value, 2) for name, value in figures.items()}
                print("  ", rounded, file=sys.stderr)
                for name, value in figures.items():
                    turns.setdefault(name, []).append(value)
        return results

    def repeat(self, side: Callable[[], Figures]) -> Turns:
        return self.alternate(side)[0]


@dataclass(frozen=True)
class Row:
    """Shows medians. A ratio is taken within each round, and the last column is the range of those
    ratios. In a row with nothing beside it, that column is the range of the values."""

    work: str
    unit: str
    ours: list[float]
    beside: tuple[str, list[float]] | None = None

    def markdown(self) -> str:
        other, ratio = "", ""
        spread = f"{_number(min(self.ours))} to {self._show(max(self.ours))}"
        if self.beside:
            name, values = self.beside
            ratios = [ours / theirs for ours, theirs in zip(self.ours, values, strict=True)]
            other, ratio = f"{name}: {self._show(median(values))}", f"{median(ratios):.2f}"
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        return f"| {self.work} | {self._show(median(self.ours))} | {other} | {ratio} | {spread} |"

    def _show(self, value: float) -> str:
        return f"{_number(value)} {self.unit}".rstrip()


@dataclass(frozen=True)
class Comparison:
    """Makes rows that set a figure of ours beside the same figure of another side."""

    ours: Turns
    name: str
    theirs: Turns

    def row(self, work: str, unit: str, figure: str) -> Row:
        return Row(work, unit, self.ours[figure], (self.name, self.theirs[figure]))

    def rate(self, work: str) -> Row:
        return self.row(work, "runs/s", "rate")

    def cpu(self, *parts: str) -> list[Row]:
        return [self.row(f"… CPU for a run: {part}", "µs", part) for part in parts]


def _number(value: float) -> str:
    digits = 0 if value >= 100 else 1 if value >= 10 else 2
    return f"{value:,.{digits}f}"
