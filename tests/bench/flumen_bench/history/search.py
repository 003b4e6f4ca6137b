"""How long a search and a list's first page take, through the API."""

import random
import time
from collections.abc import Callable, Iterator
from statistics import median

from .. import trades
from ..flumen import WORKFLOWS
from ..processes import expect
from .figure import Figure
from .filling import Filling

REQUESTS = 100
# For each kind of read, the milliseconds that each request took.
Times = dict[str, list[float]]


def time_reads(filling: Filling) -> Times:
    # Each search is for another trade, so that it does not find the last one's pages in a cache.
    choices = random.Random(filling.runs)

    def record_id() -> str:
        upload = choices.randrange(len(filling.uploads))
        return f"t{upload}-{choices.randrange(filling.uploads[upload])}"

    def milliseconds(path: str) -> float:
        began = time.perf_counter()
        page = filling.flumen.client.send("GET", path)
        took = time.perf_counter() - began
        expect(f"whether {path} finds a run", bool(page["items"]), True)
        return took * 1e3

    emails = trades.EMAILS[: filling.uploads[0]]
    paths: dict[str, Callable[[], str]] = {
        "Search by record id": lambda: f"/v1/runs?q={record_id()}",
        "Search by email": lambda: f"/v1/runs?q={choices.choice(emails)}",
        "First page of the tenant's runs": lambda: "/v1/runs",
        "First page of the workflow's runs": lambda: f"{WORKFLOWS}/{filling.workflow.id}/runs",
    }
    return {name: [milliseconds(path()) for _ in range(REQUESTS)] for name, path in paths.items()}


def compare(at_a_tenth: Times, at_all: Times, runs: int) -> Iterator[Figure]:
    for name, times in at_all.items():
        now, before = median(times), median(at_a_tenth[name])
        note = f"median of {len(times)}; the slowest took {max(times):.1f} ms"
        yield Figure(f"{name}, at {runs:,} runs", now, "ms", at_most=50, note=note)
        name = f"{name}, against {runs // 10:,} runs"
        yield Figure(name, now / before, "times", at_most=2, note=f"{before:.2f} ms there")
