"""Tenant B, which calls a small workflow throughout a scenario and should notice nothing."""

import contextlib
import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from ..flumen import Flumen, definition, step
from ..processes import expect, wait_for
from .mocks import Receiver, spawn_module
from .report import Report, describe

Work = Literal["set", "post", "email", "delay"]

LIMIT_MS = 1000
# This is the default of FLUMEN_LEASE, and the time that a worker may take to see that one is over.
LEASE_SECONDS, SWEEP_SECONDS = 10, 2
UNANSWERED = "had no answer"


@dataclass
class Call:
    began: float
    ended: float
    outcome: str = UNANSWERED

    @property
    def milliseconds(self) -> float:
        return (self.ended - self.began) * 1000


class TenantB:
    def __init__(self, flumen: Flumen, work: Work) -> None:
        self._stage, self._log = flumen.stage, flumen.stage.directory / "calls"
        # Each of these is when a scenario killed the worker, and when the next one was ready.
        self.restarts: list[tuple[float, float]] = []
        self._judged_calls: list[Call] | None = None
        # B has a receiver to itself, so that it never waits for a mock that is busy.
        self._receiver = Receiver(self._stage) if work == "post" else None
        steps = [step("answer", "set", value="done")]
        if self._receiver:
            # The receiver closes each connection, so every call needs a new socket.
            steps.insert(0, step("post", "http", url=f"{self._receiver.url}/close", json={"a": 1}))
        elif work == "email":
            steps.insert(0, step("mail", "email", to="b@example.com", subject="Hello", text="Hi"))
        elif work == "delay":
            steps.insert(0, step("pause", "delay", **{"for": "100ms"}))
        self.workflow = flumen.deploy(definition("webhook", *steps), flumen.tenant("b"))
        first = self.workflow.ask("POST", "/runs", {"payload": {}, "wait": True})
        expect("the status of B's first run", first.get("status"), "succeeded")

        self._log.touch()
        hook, key = self.workflow.hook, self.workflow.key
        self._caller = spawn_module(self._stage, "caller", flumen.port, hook, key, self._log)
        wait_for("B's caller", self.calls, 30)

    def calls(self) -> list[Call]:
        calls: dict[str, Call] = {}
        # The last line may be half written.
        lines, now = self._log.read_text().split("\n")[:-1], time.monotonic()
        for number, at, *outcome in (line.split(" ", 2) for line in lines):
            if outcome:
                calls[number].ended, calls[number].outcome = float(at), outcome[0]
            else:
                calls[number] = Call(float(at), now)
        return list(calls.values())

    def stop(self) -> None:
        """Gives the calls that have begun time to end. Later ones are not judged."""
        if self._judged_calls is not None:
            return
        count = len(self.calls())
        with contextlib.suppress(TimeoutError):
            wait_for(
                "B's last calls",
                lambda: all(call.outcome != UNANSWERED for call in self.calls()[:count]),
                2 + (LEASE_SECONDS + SWEEP_SECONDS if self.restarts else 0),
            )
        expect("whether B's caller lived", self._stage.is_running(self._caller), True)
        self._stage.kill(self._caller)
        self._judged_calls = self.calls()[:count]

    def judge(self, report: Report) -> None:
        self.stop()
        calls = self._judged_calls or []
        wrong = Counter(call.outcome for call in calls if call.outcome != "succeeded")
        note = f"of {len(calls):,} calls, {describe(wrong) or 'all succeeded'}"
        report.add("B's calls that were refused or failed", wrong.total(), 0, note=note)
        usual = [call.milliseconds for call in calls if not self._met_restart(call)]
        note = "apart from the calls that met a restart" if self.restarts else ""
        report.add("B's worst call", max(usual, default=0), LIMIT_MS, "ms", note)
        if self.restarts:
            gap = max(ready - killed for killed, ready in self.restarts)
            report.add(
                "B's worst call that met a restart",
                max((call.milliseconds for call in calls if self._met_restart(call)), default=0),
                LIMIT_MS + (gap + LEASE_SECONDS + SWEEP_SECONDS) * 1000,
                "ms",
                "the limit adds the time without a worker, the lease and its sweep",
            )
        if self._receiver:
            report.add("B's POSTs that were sent again", self._receiver.count("repeated"), 0)

    def _met_restart(self, call: Call) -> bool:
        return any(call.began < ready and call.ended > killed for killed, ready in self.restarts)
