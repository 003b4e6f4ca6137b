"""A measurement beside its target."""

from dataclasses import dataclass

HEADING = (
    f"| {'Figure':58} | {'Measured':>14} | {'Target':>16} | Verdict | Note |\n|---|--:|--:|---|---|"
)


@dataclass(frozen=True)
class Figure:
    """One with neither bound is shown for information."""

    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def is_missed(self) -> bool:
        is_under = self.at_least is not None and self.value < self.at_least
        return is_under or (self.at_most is not None and self.value > self.at_most)

    def markdown(self) -> str:
        bounds = [("≥", self.at_least), ("≤", self.at_most)]
        target = " ".join(f"{sign} {self._show(at)}" for sign, at in bounds if at is not None)
        verdict = "MISSED" if self.is_missed else "ok" if target else ""
        value = self._show(self.value)
        return f"| {self.name:58} | {value:>14} | {target:>16} | {verdict:7} | {self.note} |"

    def _show(self, number: float) -> str:
        digits = 0 if number >= 100 or number == int(number) else 1 if number >= 10 else 2
        return f"{number:,.{digits}f} {self.unit}"
