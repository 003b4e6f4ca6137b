"""Many tenants, noisy ones, and large files."""

import time

from .. import trades
from ..flumen import Flumen, Json, Workflow, definition, example, step
from ..processes import Stage, expect, memory_mib
from ..table import Effort, Figures, Row

ROWS = 100_000


def spread(effort: Effort) -> list[Row]:
    def measure(tenants: int, each: int) -> Figures:
        with Stage() as stage:
            flumen = Flumen(stage)
            clients = [flumen.tenant(f"tenant{number}") for number in range(tenants)]
            workflows = [
                flumen.deploy(example("order"), client) for _ in range(each) for client in clients
            ]
            return flumen.target(*workflows).warm_load(64, effort.seconds)

    many, hot = effort.alternate(lambda: measure(100, 10), lambda: measure(1, 1))
    return [
        Row(
            "1,000 workflows over 100 tenants, in turn",
            "runs/s",
            many["rate"],
            ("one workflow", hot["rate"]),
            "≥ 0.7",
        )
    ]


def noisy(effort: Effort) -> list[Row]:
    def nuisance(flumen: Flumen, kind: str) -> Json:
        if kind == "its endpoint hanging":
            return definition("event-ingest", step("call", "http", url=flumen.slow_receiver(3600)))
        if kind == "its code spinning":
            return definition(
                "event-ingest",
                step(
                    "spin", "code", sourceCode={"code": "export const code = () => { for (;;); };"}
                ),
            )
        # Enough steps that the backlog outlasts the measurement.
        return definition(
            "event-ingest",
            *(step(f"copy{n}", "set", value="{{trigger.record}}") for n in range(30)),
        )

    def measure(kind: str) -> Figures:
        with Stage() as stage:
            flumen = Flumen(stage)
            quiet = flumen.target(flumen.deploy(example("order"), flumen.tenant("quiet")))
            loud = flumen.deploy(nuisance(flumen, kind))
            loud.ask("POST", "/pause", {})
            loud.ingest(trades.csv(ROWS))
            loud.ask("POST", "/resume", {})
            figures = quiet.load(1, min(effort.seconds, 4))
            expect("whether the backlog lasted", loud.ask("GET", "/stats")["queued"] > 0, True)
            return figures

    def row(kind: str) -> Row:
        [figures] = effort.alternate(lambda: measure(kind))
        return Row(
            f"`order` p99 beside a tenant with 100,000 runs, {kind}",
            "ms",
            figures["p99"],
            target="< 250 ms",
        )

    return [row(kind) for kind in ["all busy", "its endpoint hanging", "its code spinning"]]


def files(_: Effort) -> list[Row]:
    """One round, as it runs a million records."""

    def accept_ten(workflow: Workflow) -> list[float]:
        seconds = []
        for batch in range(10):
            rows, began = trades.csv(ROWS, batch), time.monotonic()
            expect("the count of accepted rows", workflow.ingest(rows)["accepted"], ROWS)
            seconds.append(time.monotonic() - began)
        expect("the count of duplicates", workflow.ingest(trades.csv(ROWS))["duplicates"], ROWS)
        return seconds

    with Stage() as stage:
        paused = trades.deploy(Flumen(stage, FLUMEN_MAX_BACKLOG=20 * ROWS))
        paused.ask("POST", "/pause", {})
        alone = accept_ten(paused)
    with Stage() as stage:
        flumen = Flumen(stage, FLUMEN_KEEP_RESULT_FOR="10s")
        workflow = trades.deploy(flumen)
        shared = accept_ten(workflow)
        workflow.await_count("succeeded", 10 * ROWS)
        trades.check_balances(trades.xp_in(flumen), 10 * ROWS)
        peak = memory_mib([flumen.gateway], "VmHWM")
    return [
        Row("Accepting ten 100,000-row CSVs", "s", sum(alone), ("the first", alone[0]), "≈ 10"),
        Row("… while their runs go on", "s", sum(shared), ("the first", shared[0]), "≈ 10"),
        Row("… the slowest of those", "s", max(shared), target="< 10 s"),
        Row("… the gateway's peak memory", "MiB", peak, target="< 200 MiB"),
    ]
