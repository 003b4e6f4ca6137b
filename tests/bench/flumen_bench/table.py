"""Taking turns, medians, and the rows of the table."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass

Figures = dict[str, float]


@dataclass(frozen=True)
class Effort:
    seconds: int
    rounds: int

    def alternate(self, *sides: Callable[[], Figures]) -> list[Figures]:
        """Gives each side's medians."""
        return [
            {name: statistics.median(turn[name] for turn in taken) for name in taken[0]}
            for taken in self.take_turns(*sides)
        ]

    def take_turns(self, *sides: Callable[[], Figures]) -> list[list[Figures]]:
        """Gives each side's turns. Sides alternate, so that the machine's noise hits all."""
        turns: list[list[Figures]] = [[] for _ in sides]
        for _ in range(self.rounds):
            for taken, side in zip(turns, sides, strict=True):
                taken.append(side())
                print(
                    "  ",
                    {name: round(value, 2) for name, value in taken[-1].items()},
                    file=sys.stderr,
                )
        return turns


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: float
    beside: tuple[str, float] | None = None
    target: str = ""

    def markdown(self) -> str:
        other, ratio = "", ""
        if self.beside:
            name, value = self.beside
            other, ratio = f"{name}: {self._show(value)}", f"{self.ours / value:.2f}"
        return f"| {self.work} | {self._show(self.ours)} | {other} | {ratio} | {self.target} |"

    def _show(self, value: float) -> str:
        digits = 0 if value >= 100 else 1 if value >= 10 else 2
        return f"{value:,.{digits}f} {self.unit}"
