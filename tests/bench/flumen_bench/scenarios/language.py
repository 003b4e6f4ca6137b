"""What children, keyed signals, polling loops and debouncing cost."""

import time
from collections.abc import Callable

from .. import trades
from ..flumen import Flumen, Workflow, definition, step
from ..processes import Stage, expect, wait_for
from ..servers import Client
from ..sides import cpu_for_each
from ..table import Effort, Figures, Row
from .growth import COPY

RUNS = 50_000
SIGNALS = 20_000
UPLOAD_ROWS = 100_000


def children(effort: Effort) -> list[Row]:
    def measure(deploy: Callable[[Flumen], Workflow]) -> Figures:
        with Stage() as stage:
            flumen = Flumen(stage)
            workflow, rows = deploy(flumen), trades.csv(RUNS)
            return cpu_for_each(flumen, lambda: workflow.drain(rows), RUNS)

    def alone(flumen: Flumen) -> Workflow:
        return flumen.deploy(definition("event-ingest", COPY))

    def parent(flumen: Flumen) -> Workflow:
        call = step("call", "workflow", workflowId=alone(flumen).id, payload="{{trigger}}")
        return flumen.deploy(definition("event-ingest", call))

    both, one = effort.alternate(lambda: measure(parent), lambda: measure(alone))
    work = "CPU for a parent and its one-step child"
    return [Row(work, "µs", both["cpu"], ("one run", one["cpu"]))]


def signals(effort: Effort) -> list[Row]:
    def measure(waiting: int) -> Figures:
        with Stage() as stage:
            flumen = Flumen(stage)
            wait = step("hold", "wait", signal="paid", key="{{trigger.record.trade_id}}")
            workflow = flumen.deploy(definition("event-ingest", wait))
            for batch in range(waiting // UPLOAD_ROWS):
                workflow.ingest(trades.csv(UPLOAD_ROWS, batch))
                workflow.await_count("waiting", (batch + 1) * UPLOAD_ROWS)
            # A rewrite of the append-only file is set off by the filling, not by the signals.
            flumen.redis.ask("config", "set", "auto-aof-rewrite-percentage", "0")
            wait_for("a rewrite to end", lambda: not flumen.redis.figure("aof_rewrite_in_progress"))

            def work() -> None:
                for number in range(0, waiting, waiting // SIGNALS):
                    key = "t{}-{}".format(*divmod(number, UPLOAD_ROWS))
                    flumen.client.send("POST", "/v1/signals", {"signal": "paid", "key": key})
                workflow.await_count("succeeded", SIGNALS)

            return cpu_for_each(flumen, work, SIGNALS)

    many, few = effort.alternate(lambda: measure(1_000_000), lambda: measure(100_000))
    work = "CPU for a keyed signal and its run, with 1,000,000 waiting"
    return [Row(work, "µs", many["cpu"], ("100,000", few["cpu"]))]


def polling(effort: Effort) -> list[Row]:
    def measure(passes: int) -> Figures:
        with Stage() as stage:
            flumen, runs = Flumen(stage), 10_000 // passes
            is_last = {"left": "{{loop.index}}", "op": "eq", "right": passes - 1}
            loop = step("poll", "loop", until=is_last, max=passes, every="1ms", collect="last")
            loop["steps"] = [step("copy", "set", value="{{loop.index}}")]
            workflow = flumen.deploy(definition("webhook", loop))

            def work() -> None:
                for run in range(runs):
                    Client(flumen.port, workflow.key).send("POST", f"/v1/hooks/{workflow.id}", {})
                    workflow.await_count("succeeded", run + 1)

            return cpu_for_each(flumen, work, runs * passes)

    long, short = effort.alternate(lambda: measure(10_000), lambda: measure(1_000))
    work = "CPU for a pass of an `until` loop of 10,000, with a pause of 1 ms"
    return [Row(work, "µs", long["cpu"], ("1,000", short["cpu"]))]


def debounce_turn() -> Figures:
    with Stage() as stage:
        flumen = Flumen(stage)
        settings = {"debounce": {"key": "{{trigger.record.email}}", "for": "10s"}}
        workflow = flumen.deploy({**definition("event-ingest", COPY), "settings": settings})
        began = time.monotonic()
        expect("the accepted", workflow.ingest(trades.csv(UPLOAD_ROWS))["accepted"], UPLOAD_ROWS)
        rate = UPLOAD_ROWS / (time.monotonic() - began)
        wait_for("the queue to empty", lambda: workflow.ask("GET", "/stats")["queued"] == 0)
        stats = workflow.ask("GET", "/stats")
        return {"runs": stats["running"] + stats["succeeded"], "rate": rate}


def debounce(effort: Effort) -> list[Row]:
    turns = effort.repeat(debounce_turn)
    work = f"Runs that do their steps, of 100,000 events debounced over {len(trades.EMAILS):,} keys"
    return [
        Row(work, "runs", turns["runs"]),
        Row("… accepting those events", "events/s", turns["rate"]),
    ]
