"""Synchronous load with wrk. Every answer is checked, and a wrong one ends the benchmark."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .processes import BENCH, expect
from .table import Figures

WARM_UP_SECONDS = 2
ORDER = {"id": "probe", "items": [{"price": 30, "qty": 2}, {"price": 25, "qty": 3}]}


@dataclass(frozen=True)
class Target:
    url: str
    hooks: Path | None = None

    def load(self, connections: int, seconds: int) -> Figures:
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--timeout",
            "60s",
            "-s",
            str(BENCH / "order.lua"),
        ]
        command = ["wrk", *options, self.url, *([str(self.hooks)] if self.hooks else [])]
        report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        rate, p50, p99, errors, wrong = map(float, report.rpartition("result ")[2].split())
        expect("the count of errors and wrong answers", errors + wrong, 0)
        return {"rate": rate, "p50": p50, "p99": p99}

    def warm_load(self, connections: int, seconds: int) -> Figures:
        self.load(connections, WARM_UP_SECONDS)
        return self.load(connections, seconds)
