"""What a scenario works with: the heavy tenant's side of a running Flumen, and the report."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from ..flumen import Flumen, Json, Workflow, definition
from ..processes import expect
from ..servers import Client, ErrorReply
from .mocks import Receiver, Relay
from .payloads import numbered_csv
from .report import Report, describe
from .tenant_b import TenantB
from .watchdog import Watchdog

# `Flumen` creates this tenant, and its client has the tenant's key.
HEAVY_TENANT = "bench"
ENDED = ["succeeded", "failed", "cancelled"]
STATUSES = ["queued", "running", "waiting", *ENDED]


@dataclass(frozen=True)
class Trial:
    flumen: Flumen
    watchdog: Watchdog
    b: TenantB
    relay: Relay
    report: Report
    scale: float

    @property
    def client(self) -> Client:
        return self.flumen.client

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def receiver(self) -> Receiver:
        return Receiver(self.flumen.stage)

    def deploy(self, *steps: Json, **settings: object) -> Workflow:
        """Deploys a workflow with a webhook."""
        return self.flumen.deploy({**definition("webhook", *steps), "settings": settings})

    def deploy_for_uploads(self, *steps: Json, **options: object) -> Workflow:
        trigger = {"type": "event-ingest", "options": {"recordIdPath": "id", **options}}
        return self.flumen.deploy({**definition("event-ingest", *steps), "trigger": trigger})

    def start(self, workflow: Workflow, body: object) -> str:
        """Calls the webhook on a new connection, and gives the run's id."""
        caller = Client(self.flumen.port, workflow.key)
        return str(caller.send("POST", f"/v1/hooks/{workflow.id}", body)["runId"])

    def upload(self, workflow: Workflow, count: int) -> str:
        """Starts `count` runs with one file, and gives the batch's id."""
        answer = workflow.ingest(numbered_csv(count))
        expect("the count of accepted rows", answer["accepted"], count)
        return str(answer["batchId"])

    def restart_worker(self, **settings: str) -> None:
        killed = time.monotonic()
        self.watchdog.kill_worker()
        self.flumen.workers.append(self.flumen.start_worker(**settings))
        self.b.restarts.append((killed, time.monotonic()))

    def await_all(self, workflow: Workflow, status: str, count: int) -> None:
        """Waits for a step of the set-up, and raises if the runs end in some other way."""
        while (counts := count_runs(workflow))[status] < count:
            if any(counts[other] for other in ENDED if other != status):
                found = describe(counts + _failure_codes(workflow))
                raise RuntimeError(f"{count:,} runs should be {status}, but there are {found}")
            time.sleep(0.2)

    def judge_runs(
        self,
        workflow: Workflow,
        count: int,
        name: str = "Heavy runs",
        *,
        failed_before: int = 0,
        may_meet_limit: bool = False,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> None:
        """Waits for `count` runs to end, and reports those that did not succeed.

        `may_meet_limit` is for a workflow without side effects, where a run that fails with
        `LIMIT_EXCEEDED` has been refused clearly before any effect.
        """
        counts: Counter[str] = Counter()
        codes: Counter[str] = Counter()
        try:
            while sum(counts[status] for status in ENDED) < count:
                time.sleep(0.2)
                meanwhile()
                # A gateway that cannot answer for a moment shows in B's figures.
                with contextlib.suppress(ErrorReply):
                    counts = count_runs(workflow)
                    counts["failed"] -= failed_before
            if counts["failed"]:
                codes = _failure_codes(workflow)
        finally:
            # This also says how far the runs had come when a scenario is stopped.
            refused = codes["with LIMIT_EXCEEDED"] if may_meet_limit else 0
            missing = abs(count - counts["succeeded"] - refused)
            note = f"of {count:,} runs, {describe(counts + codes) or 'none was seen'}"
            self.report.add(f"{name} that did not finish", missing, 0, note=note)


def count_runs(workflow: Workflow) -> Counter[str]:
    stats = workflow.ask("GET", "/stats")
    return Counter({status: stats[status] for status in STATUSES})


def _failure_codes(workflow: Workflow) -> Counter[str]:
    """Counts the codes of the newest hundred failures."""
    runs = workflow.ask("GET", "/runs?status=failed&limit=100")["items"]
    return Counter(f"with {run['error']['code']}" for run in runs if not run["retriedBy"])
