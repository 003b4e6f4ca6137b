"""What more of something costs, and what more workers give."""

import time
from collections.abc import Callable

from .. import trades
from ..flumen import Flumen, Json, definition, step
from ..processes import Stage
from ..sides import cpu_for_each
from ..table import Effort, Figures, Row

COPY = step("copy", "set", value="{{trigger.record}}")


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
        return cpu_for_each(flumen, lambda: workflow.run_in_turn(runs, body), runs * each)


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
        return Row(work.format(10 * size), "µs", large["cpu"], (f"{size:,}", small["cpu"]))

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
        Row(work.format(count), "runs/s", many["rate"], ("one worker", one["rate"]))
        for count, many in [(2, two), (4, four)]
    ]
