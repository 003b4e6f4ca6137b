"""A scenario's figures, each beside its limit."""

from collections import Counter
from dataclasses import dataclass, field

MIB = 1 << 20


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    limit: float
    unit: str
    note: str

    @property
    def is_over(self) -> bool:
        return self.value > self.limit

    def markdown(self) -> str:
        value, limit = self._show(self.value), self._show(self.limit)
        verdict = "OVER" if self.is_over else "ok"
        return f"| {self.name:58} | {value:>10} | {limit:>10} | {verdict:7} | {self.note} |"

    def _show(self, number: float) -> str:
        digits = 0 if number >= 100 or number == int(number) else 1
        return f"{number:,.{digits}f} {self.unit}".strip()


@dataclass
class Report:
    figures: list[Figure] = field(default_factory=list)
    # Each of these is a sentence that says why a part of the scenario could not be measured.
    problems: list[str] = field(default_factory=list)

    def add(self, name: str, value: float, limit: float, unit: str = "", note: str = "") -> None:
        self.figures.append(Figure(name, value, limit, unit, note))

    @property
    def has_passed(self) -> bool:
        return not self.problems and not any(figure.is_over for figure in self.figures)

    def markdown(self) -> str:
        heading = f"| {'Figure':58} | {'Measured':>10} | {'Limit':>10} | Verdict | Note |"
        rows = [figure.markdown() for figure in self.figures]
        problems = [f"\n{problem}" for problem in self.problems]
        return "\n".join([heading, "|---|--:|--:|---|---|", *rows, *problems])


def describe(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common() if count)
