"""What waiting and keeping cost."""

import time
from statistics import median

from .. import trades
from ..flumen import Flumen, definition, example, step
from ..load import Load
from ..processes import Stage, cpu_seconds, memory_mib, wait_for
from ..table import Effort, Figures, Row

RUNS = 100_000


def asleep_turn() -> Figures:
    with Stage() as stage:
        flumen = Flumen(stage)
        workflow = flumen.deploy(definition("event-ingest", step("nap", "delay", **{"for": "1h"})))
        memory, total = [], 0
        for batch, count in enumerate([RUNS // 10, RUNS - RUNS // 10]):
            total += workflow.ingest(trades.csv(count, batch))["accepted"]
            workflow.await_count("waiting", total)
            memory.append(memory_mib(flumen.workers))
        return {"few": memory[0], "many": memory[1]}


def asleep(effort: Effort) -> list[Row]:
    turns, work = effort.repeat(asleep_turn), "A worker's memory with 100,000 runs asleep"
    return [Row(work, "MiB", turns["many"], ("10,000", turns["few"]))]


def idle_turn() -> Figures:
    with Stage() as stage:
        flumen, seconds = Flumen(stage), 10
        for _number in range(10_000):
            flumen.deploy(example("order"))
        before = cpu_seconds(flumen.workers)
        time.sleep(seconds)
        return {"share": (cpu_seconds(flumen.workers) - before) / seconds * 100}


def idle(effort: Effort) -> list[Row]:
    work = "An idle worker with 10,000 deployed workflows"
    return [Row(work, "% of a core", effort.repeat(idle_turn)["share"])]


def bytes_for_each_record(dedupe_window: str, keys_for_each: int) -> tuple[float, float]:
    """Gives Redis's memory for a record while its run is queued, and once that has ended."""
    with Stage() as stage:
        flumen = Flumen(stage, FLUMEN_KEEP_SUCCEEDED_RUNS=RUNS, FLUMEN_LEASE="1s")
        workflow = trades.deploy(flumen, dedupeWindow=dedupe_window)
        workflow.ask("POST", "/pause", {})
        empty, most_keys = flumen.redis.figure("used_memory"), keys_for_each * RUNS + 5_000

        def stored() -> float:
            wait_for("keys to expire", lambda: int(flumen.redis.ask("dbsize")) < most_keys)
            return (flumen.redis.figure("used_memory") - empty) / RUNS

        workflow.ingest(trades.csv(RUNS))
        queued = stored()
        workflow.ask("POST", "/resume", {})
        workflow.await_count("succeeded", RUNS)
        return queued, stored()


def stored_bytes_turn() -> Figures:
    queued, kept = bytes_for_each_record(dedupe_window="1s", keys_for_each=1)
    _, kept_with_entry = bytes_for_each_record(dedupe_window="24h", keys_for_each=2)
    return {"queued": queued, "kept": kept, "dedupe": kept_with_entry - kept}


def stored_bytes(effort: Effort) -> list[Row]:
    turns = effort.repeat(stored_bytes_turn)
    return [
        Row("Redis's memory for a queued VIP bonus run", "bytes", turns["queued"]),
        Row("… for a kept run", "bytes", turns["kept"]),
        Row("… for a dedupe entry", "bytes", turns["dedupe"]),
    ]


def steady_turn() -> Figures:
    """Results are kept so briefly that old runs are deleted as fast as new ones come."""
    with Stage() as stage:
        flumen = Flumen(stage, FLUMEN_KEEP_RESULT_FOR="1s")
        target = flumen.target(flumen.deploy(example("order")))
        rates, memory = [], []
        for _second in range(60):
            rates.append(target.load(Load(seconds=1))["rate"])
            memory.append(flumen.redis.figure("used_memory") / 2**20)
        early, late = median(memory[10:20]), median(memory[50:])
        return {"rate": median(rates[10:]), "early": early, "late": late}


def steady(effort: Effort) -> list[Row]:
    turns = effort.repeat(steady_turn)
    early = ("seconds 10 to 20", turns["early"])
    return [
        Row("`order` for a minute, deleting old runs as it goes", "runs/s", turns["rate"]),
        Row("… Redis's memory in seconds 50 to 60", "MiB", turns["late"], early),
    ]
