"""Noisy tenants and large files."""

import time

from .. import trades
from ..flumen import Flumen, Json, Workflow, definition, example, step
from ..load import Load
from ..processes import Stage, expect, memory_mib
from ..table import Effort, Figures, Row

ROWS = 100_000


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
            figures = quiet.load(Load(min(effort.seconds, 4), connections=1))
            expect("whether the backlog lasted", loud.ask("GET", "/stats")["queued"] > 0, True)
            return figures

    def row(kind: str) -> Row:
        work = f"`order` p99 beside a tenant with 100,000 runs, {kind}"
        return Row(work, "ms", effort.repeat(lambda: measure(kind))["p99"])

    return [row(kind) for kind in ["all busy", "its endpoint hanging", "its code spinning"]]


def files_turn() -> Figures:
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
    return {
        "alone": sum(alone),
        "first alone": alone[0],
        "shared": sum(shared),
        "first shared": shared[0],
        "slowest": max(shared),
        "peak": peak,
    }


def files(effort: Effort) -> list[Row]:
    turns = effort.repeat(files_turn)

    def beside_first(work: str, figure: str) -> Row:
        return Row(work, "s", turns[figure], ("the first", turns[f"first {figure}"]))

    return [
        beside_first("Accepting ten 100,000-row CSVs", "alone"),
        beside_first("… while their runs go on", "shared"),
        Row("… the slowest of those", "s", turns["slowest"]),
        Row("… the gateway's peak memory", "MiB", turns["peak"]),
    ]
