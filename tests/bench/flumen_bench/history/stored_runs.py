"""The figures that need a full database. They share one filling."""

import contextlib
from collections.abc import Iterator

from ..processes import Stage, wait_for
from . import export, search
from .databases import DATABASES
from .figure import Figure
from .filling import Filling

MIB = 1 << 20
REDIS_GROWTH_MIB = 20
RUN_TABLES = ["flumen_runs", "flumen_run_parts", "flumen_search_keys", "flumen_run_counts"]


def measure(kind: str, runs: int, chosen: set[str]) -> Iterator[Figure]:
    with DATABASES[kind]() as database, Stage() as stage:
        filling = Filling(stage, database)
        redis = filling.flumen.redis
        first_memory, first_keys = redis.figure("used_memory"), int(redis.ask("dbsize"))
        first_rate = filling.grow_to(runs // 10)
        first_times = search.time_reads(filling) if "search" in chosen else {}
        rate = filling.grow_to(runs)
        if "write" in chosen:
            note = f"{first_rate:,.0f} for the first tenth"
            name = f"Writing history, up to {runs:,} runs"
            yield Figure(name, rate, "runs/s", at_least=10_000, note=note)
            yield from disk_figures(filling)
        # This comes before the searches, as Redis is busy until its keys have expired.
        growth = redis_growth(filling, first_memory, first_keys)
        if "redis" in chosen:
            yield growth
        if "search" in chosen:
            yield from search.compare(first_times, search.time_reads(filling), runs)
        if "export" in chosen:
            yield export.measure(filling)


def disk_figures(filling: Filling) -> Iterator[Figure]:
    database = filling.database
    sizes = {table: database.bytes_of(table) / filling.runs for table in RUN_TABLES}
    note = ", ".join(f"{table} {size:.0f}" for table, size in sizes.items())
    yield Figure("A run on disk, with indexes", sum(sizes.values()), "B", at_most=1_000, note=note)
    entry = database.bytes_of("flumen_ledger") / database.count("flumen_ledger")
    yield Figure("A ledger entry on disk, with indexes", entry, "B", note="every other run pays")


def redis_growth(filling: Filling, first_memory: float, first_keys: int) -> Figure:
    redis = filling.flumen.redis

    def growth() -> float:
        return (redis.figure("used_memory") - first_memory) / MIB

    def has_settled() -> bool:
        return int(redis.ask("dbsize")) < first_keys + 1_000 and growth() <= REDIS_GROWTH_MIB

    # Redis frees expired keys little by little. If it never settles, the figure shows by how much.
    with contextlib.suppress(TimeoutError):
        wait_for("Redis's keys to expire", has_settled, seconds=120, pause=0.5)
    note = f"from {first_memory / MIB:.1f} MiB; {first_keys:,} keys became {redis.ask('dbsize')}"
    name = f"Growth of Redis's memory after {filling.runs:,} runs"
    return Figure(name, growth(), "MiB", at_most=REDIS_GROWTH_MIB, note=note)
