"""Synchronous load with wrk. Every answer is checked, and a wrong one ends the benchmark."""

import resource
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path

from .processes import BENCH, expect
from .table import Figures

# Node needs about 10,000 runs to reach its full speed, and so do 1,000 newly deployed workflows.
WARM_UP_RUNS = 15_000
LONGEST_WARM_UP_SECONDS = 20
# At a fixed rate, order.lua opens its connections for this long before it sends anything.
LEAD_SECONDS = 1
ORDER = {"id": "probe", "items": [{"price": 30, "qty": 2}, {"price": 25, "qty": 3}]}


@dataclass(frozen=True)
class Load:
    """`rate` is in requests a second. Without it, each connection sends as fast as it can."""

    seconds: int
    connections: int = 64
    rate: int = 0


@dataclass(frozen=True)
class Target:
    url: str
    hooks: Path | None = None

    def load(self, load: Load) -> Figures:
        """Latencies are in milliseconds, and "wrk" is its own CPU for a request in microseconds."""
        seconds = load.seconds + (LEAD_SECONDS if load.rate else 0)
        options = ["-t1", f"-c{load.connections}", f"-d{seconds}s", "--timeout", "60s"]
        arguments = [str(load.rate), *([str(self.hooks)] if self.hooks else [])]
        command = ["wrk", *options, "-s", str(BENCH / "order.lua"), self.url, *arguments]
        before = _cpu_of_ended_children()
        report = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        spent = _cpu_of_ended_children() - before
        runs, rate, p50, p99, errors, wrong = map(float, report.rpartition("result ")[2].split())
        expect("the count of errors and wrong answers", errors + wrong, 0)
        expect("whether any request was answered", runs > 0, True)
        return {"runs": runs, "rate": rate, "p50": p50, "p99": p99, "wrk": spent / runs * 1e6}

    def warm_up(self, load: Load) -> None:
        runs, deadline = 0.0, time.monotonic() + LONGEST_WARM_UP_SECONDS
        while runs < WARM_UP_RUNS and time.monotonic() < deadline:
            runs += self.load(replace(load, seconds=2))["runs"]

    def warm_load(self, load: Load) -> Figures:
        self.warm_up(load)
        return self.load(load)


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
