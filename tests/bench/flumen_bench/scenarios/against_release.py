"""The same work on this build and on the last release."""

from functools import partial

from ..flumen import BINARY, Flumen, definition, step
from ..load import ORDER, Load
from ..processes import Stage, expect
from ..rows_receiver import RowsReceiver
from ..sides import (
    PARTS,
    RELEASE,
    SPREAD,
    WORKFLOWS,
    Deploy,
    cpu_for_each,
    flumen_turn,
    one_order,
    released_binary,
    spread_orders,
    with_costs,
)
from ..table import Comparison, Effort, Figures, Row

# The succeeded runs that are kept in all, however many workflows share them.
KEPT_RUNS = 10_000
# Old runs are deleted about once a second, so a short load would not show a steady state.
LEAST_TRIMMING_SECONDS = 15
TRIMMING_TOLERANCE = 0.1


def order(effort: Effort) -> list[Row]:
    turn = partial(flumen_turn, Load(effort.seconds))
    ours, theirs = effort.alternate(turn, partial(turn, binary=released_binary()))
    both = Comparison(ours, RELEASE, theirs)
    return [both.rate("`order`, 64 connections"), *both.cpu(*PARTS)]


def spread(effort: Effort) -> list[Row]:
    turn = partial(flumen_turn, Load(effort.seconds))
    hot, many, released = effort.alternate(
        turn, partial(turn, spread_orders), partial(turn, spread_orders, binary=released_binary())
    )
    return [
        row
        for both in [Comparison(many, "one workflow", hot), Comparison(many, RELEASE, released)]
        for row in [both.rate(f"`order`, {SPREAD}"), *both.cpu(*PARTS)]
    ]


def trimming_turn(load: Load, deploy: Deploy, workflow_count: int, binary: str) -> Figures:
    with Stage() as stage:
        flumen = Flumen(
            stage,
            binary=binary,
            FLUMEN_KEEP_RESULT_FOR="1s",
            FLUMEN_KEEP_SUCCEEDED_RUNS=KEPT_RUNS // workflow_count,
        )
        workflows = deploy(flumen)
        target = flumen.target(*workflows)
        # A workflow's first run stores more than the later ones.
        for workflow in workflows:
            workflow.run_in_turn(1, ORDER)

        # Memory shows what is really gone, however a binary lays out its keys.
        def stored() -> float:
            return flumen.redis.figure("used_memory_dataset")

        # These runs are too young to delete for a second, which shows what one of them takes.
        empty, runs = stored(), target.load(Load(seconds=1))["runs"]
        run_bytes = (stored() - empty) / runs
        # The first warm-up fills the history, and the second lets deleting reach its usual pace.
        target.warm_up(load)
        target.warm_up(load)
        before = stored()
        figures = with_costs(flumen, lambda: target.load(load))
        deleted = 1 - (stored() - before) / run_bytes / figures["runs"]
        if abs(deleted - 1) > TRIMMING_TOLERANCE:
            raise RuntimeError(f"{binary} deleted {deleted:.0%} as many runs as it added")
        return figures | {"deleted": 100 * deleted, "run bytes": run_bytes}


def trimming(effort: Effort) -> list[Row]:
    load = Load(max(4 * effort.seconds, LEAST_TRIMMING_SECONDS))

    def rows(work: str, deploy: Deploy, workflow_count: int) -> list[Row]:
        turn = partial(trimming_turn, load, deploy, workflow_count)
        ours, theirs = effort.alternate(partial(turn, BINARY), partial(turn, released_binary()))
        both = Comparison(ours, RELEASE, theirs)
        return [
            both.row(f"Redis's CPU for a run, trimming included, {work}", "µs", "Redis"),
            both.rate("… the rate meanwhile"),
            both.row("… runs deleted for every 100 added", "", "deleted"),
        ]

    return [*rows("one workflow", one_order, 1), *rows(SPREAD, spread_orders, WORKFLOWS)]


def payload_turn(runs: int, binary: str) -> Figures:
    """Gives the CPU for a run in milliseconds."""
    warm_up_runs = 5
    with RowsReceiver() as receiver, Stage() as stage:
        flumen = Flumen(stage, binary=binary)
        fetch = step("fetch", "http", method="GET", url=receiver.url)
        send = step("send", "http", method="POST", url=receiver.url, json="{{steps.fetch.body}}")
        workflow = flumen.deploy(definition("webhook", fetch, send))
        workflow.run_in_turn(warm_up_runs, {})
        figures = cpu_for_each(flumen, lambda: workflow.run_in_turn(runs, {}), runs)
        expect("the count of bodies that arrived intact", receiver.intact, warm_up_runs + runs)
        return {part: figures[part] / 1e3 for part in ["cpu", *PARTS]}


def payload(effort: Effort) -> list[Row]:
    turn = partial(payload_turn, 20 * effort.seconds)
    ours, theirs = effort.alternate(partial(turn, BINARY), partial(turn, released_binary()))
    both = Comparison(ours, RELEASE, theirs)
    return [
        both.row("CPU for a run that passes a 1 MiB JSON reply to the next call", "ms", "cpu"),
        *(both.row(f"… of which: {part}", "ms", part) for part in ["worker", "Redis"]),
    ]
