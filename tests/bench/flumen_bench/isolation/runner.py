"""Runs one scenario on servers of its own, and gathers the figures that all scenarios share."""

import inspect
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException

from ..flumen import Flumen
from ..processes import Stage
from . import chart, slowlog
from .mocks import Relay
from .report import Report
from .tenant_b import TenantB, Work
from .trial import Trial
from .watchdog import Stopped, Watchdog

SHORTEST_DEADLINE_SECONDS = 120


@dataclass(frozen=True)
class Scenario:
    load: Callable[[Trial], None]
    # This is for the full scale, and shrinks with the counts.
    deadline_seconds: int
    work_of_b: Work = "set"

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.load) or "").split())


def run(scenario: Scenario, scale: float) -> Report:
    report = Report()
    with Stage() as stage:
        relay = Relay(stage)
        flumen = Flumen(
            stage,
            redis_options=[*chart.redis_options(), *slowlog.OPTIONS],
            FLUMEN_SMTP_URL=relay.url,
            FLUMEN_SMTP_FROM="flumen@example.com",
        )
        watchdog, b = Watchdog(flumen), TenantB(flumen, scenario.work_of_b)
        trial = Trial(flumen, watchdog, b, relay, report, scale)
        deadline = max(scenario.deadline_seconds * scale, SHORTEST_DEADLINE_SECONDS)
        try:
            with watchdog.watching(deadline):
                scenario.load(trial)
                # Some harm comes just after the load, such as that of trimming its history.
                time.sleep(2)
        except Stopped:
            pass  # The watchdog reports why.
        except (OSError, HTTPException, RuntimeError, subprocess.CalledProcessError) as error:
            report.problems.append(f"The heavy tenant could not go on: {error}")
        b.judge(report)
        slowlog.judge(flumen.redis, report)
        watchdog.judge(report)
    return report
