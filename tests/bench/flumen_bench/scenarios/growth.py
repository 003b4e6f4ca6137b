"""What more of something costs, and what more workers give."""

import time
from collections.abc import Callable

from .. import trades
from ..flumen import Flumen, Json, definition, step
from ..processes import Stage, expect
from ..servers import Client
from ..table import Effort, Figures, Row

COPY = step("copy", "set", value="{{trigger.record}}")


def cpu_for_each(flumen: Flumen, work: Callable[[], object], count: int) -> Figures:
    before = sum(flumen.cpu_seconds().values())
    work()
    return {"cpu": (sum(flumen.cpu_seconds().values()) - before) / count * 1e6}


def with_backlog(size: int) -> Figures:
    with Stage() as stage:
        flumen = Flumen(stage)
        workflow = flumen.deploy(definition("event-ingest", COPY))
        files = [trades.csv(size, batch) for batch in range(100_000 // size)]
        return cpu_for_each(flumen, lambda: [workflow.drain(rows) for rows in files], 100_000)


def with_history(size: int) -> Figures:
    with Stage() as stage:
        flumen = Flumen(stage, FLUMEN_KEEP_SUCCEEDED_RUNS=size)
        workflow, rows = flumen.deploy(definition("event-ingest", COPY)), trades.csv(50_000, 1)
        workflow.drain(trades.csv(size))
        return cpu_for_each(flumen, lambda: workflow.drain(rows), 50_000)


def of_steps(steps: list[Json], body: object, each: int) -> Figures:
    with Stage() as stage:
        flumen = Flumen(stage)
        workflow, runs = flumen.deploy(definition("webhook", *steps)), 200_000 // each
        client = Client(flumen.port, workflow.key)

        def work() -> None:
            for _ in range(runs):
                expect(
                    "the run's status",
                    client.send("POST", workflow.hook, body)["status"],
                    "succeeded",
                )

        return cpu_for_each(flumen, work, runs * each)


def with_loop(size: int) -> Figures:
    loop = {
        **step("each", "loop", items="{{trigger.body}}"),
        "steps": [step("copy", "set", value="{{loop.item}}")],
    }
    return of_steps([loop], list(range(size)), size)


def with_steps(size: int) -> Figures:
    chain = [step(f"s{n}", "set", value=f"{{{{steps.s{n - 1}}}}}" if n else 1) for n in range(size)]
    return of_steps(chain, {}, size)


def tenfold(effort: Effort) -> list[Row]:
    def row(work: str, measure: Callable[[int], Figures], size: int) -> Row:
        large, small = effort.alternate(lambda: measure(10 * size), lambda: measure(size))
        return Row(work.format(10 * size), "µs", large["cpu"], (f"{size:,}", small["cpu"]), "< 1.2")

    return [
        row("CPU for a run in a backlog of {:,}", with_backlog, 10_000),
        row("CPU for a run with a history of {:,}", with_history, 10_000),
        row("CPU for a pass in a loop of {:,}", with_loop, 1_000),
        row("CPU for a step in a workflow of {:,}", with_steps, 50),
    ]


def workers(effort: Effort) -> list[Row]:
    def measure(count: int) -> Figures:
        with Stage() as stage:
            flumen = Flumen(stage, workers=count, FLUMEN_CONCURRENCY=50)
            workflow = flumen.deploy(
                definition("event-ingest", step("call", "http", url=flumen.slow_receiver(0.1)))
            )
            workflow.ingest(trades.csv(10_000))
            began, done = time.monotonic(), workflow.ask("GET", "/stats")["succeeded"]
            workflow.await_count("succeeded", done + 1_000 * count)
            return {
                "rate": (workflow.ask("GET", "/stats")["succeeded"] - done)
                / (time.monotonic() - began)
            }

    one, two, four = effort.alternate(lambda: measure(1), lambda: measure(2), lambda: measure(4))
    work = "One workflow, a 100 ms `http` step, {} workers of 50 slots"
    return [
        Row(work.format(count), "runs/s", many["rate"], ("one worker", one["rate"]), f"≈ {count}")
        for count, many in [(2, two), (4, four)]
    ]
