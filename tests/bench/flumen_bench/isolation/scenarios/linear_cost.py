"""Loops whose cost in the worker's CPU must grow in step with their passes."""

import contextlib
import hashlib
import time
from collections.abc import Callable

from ...flumen import Json, Workflow, step
from ...processes import wait_for
from ..steps import loop
from ..trial import Trial, count_runs

# Ten times the passes may cost this many times the CPU.
LIMIT = 20
BASELINE_SECONDS = 10


def waits(trial: Trial) -> None:
    """A loop has 300 waits, and another 3,000. Each is answered once the run is asleep."""

    def is_asleep_or_failed(workflow: Workflow) -> bool:
        counts = count_runs(workflow)
        return bool(counts["waiting"] or counts["failed"])

    def start(workflow: Workflow, passes: int) -> int:
        run_id = trial.start(workflow, {"items": list(range(passes))})
        for _ in range(passes):
            # A signal that came earlier would be found at once, and the run would never wake.
            with contextlib.suppress(TimeoutError):
                wait_for("the wait", lambda: is_asleep_or_failed(workflow), 1, pause=0.002)
            workflow.ask("POST", f"/runs/{run_id}/signal", {"signal": "go", "data": {"ok": True}})
        return 1

    _compare(trial, loop(step("answer", "wait", signal="go")), trial.scaled(300), start)


def sleeps(trial: Trial) -> None:
    """Ten loops have 1,000 sleeps of 31 s, and another ten 10,000. Each sleeps 1,000 at a time,
    so the longer ones wake ten times.
    """

    def start(workflow: Workflow, passes: int) -> int:
        # One run would cost too little to tell from the minutes of B's calls beside it.
        for _ in range(10):
            trial.start(workflow, {"items": list(range(passes))})
        return 10

    at_once = trial.scaled(1000)
    sleep = step("sleep", "delay", **{"for": f"{trial.scaled(31)}s"})
    _compare(trial, loop(sleep, concurrency=at_once), at_once, start)


def credentials(trial: Trial) -> None:
    """A loop sends 500 requests, and another 5,000, each with a bearer token of its own."""

    def start(workflow: Workflow, passes: int) -> int:
        tokens = [hashlib.sha256(b"%d" % number).hexdigest()[:40] for number in range(passes)]
        trial.start(workflow, {"items": tokens})
        return 1

    url = f"{trial.receiver().url}/text/20"
    call = step("call", "http", url=url, auth={"bearer": "{{loop.item}}"})
    _compare(trial, loop(call), trial.scaled(500), start)


def _compare(trial: Trial, each: Json, passes: int, start: Callable[[Workflow, int], int]) -> None:
    """`start` starts runs of so many passes, and gives how many runs it started."""
    # The worker also serves B. What that costs in a second is taken off both measurements.
    began, before = time.monotonic(), _worker_cpu_seconds(trial)
    time.sleep(max(BASELINE_SECONDS * trial.scale, 2))
    baseline = (_worker_cpu_seconds(trial) - before) / (time.monotonic() - began)

    def measure(count: int) -> float:
        workflow = trial.deploy(each)
        began, before = time.monotonic(), _worker_cpu_seconds(trial)
        trial.judge_runs(workflow, start(workflow, count), f"Runs of {count:,} passes")
        return _worker_cpu_seconds(trial) - before - baseline * (time.monotonic() - began)

    short, long = measure(passes), measure(10 * passes)
    if min(short, long) <= 0:
        raise RuntimeError("the loops cost too little to measure at this scale")
    note = f"{short * 1000:,.0f} ms, then {long * 1000:,.0f} ms"
    trial.report.add(
        "The worker's CPU for ten times the passes", long / short, LIMIT, "times", note
    )


def _worker_cpu_seconds(trial: Trial) -> float:
    """Reads the process's CPU clock, because the ticks in /proc are too coarse for a short loop."""
    [pid] = trial.flumen.workers
    # This is the id that clock_getcpuclockid(3) gives on Linux. Python has no such function.
    return time.clock_gettime(~pid << 3 | 2)
