"""A gateway's memory while it exports the whole ledger."""

import contextlib
import http.client
import math
import sys
import time

from .. import trades
from ..flumen import definition, step
from ..processes import expect, memory_mib
from .backlog import await_written
from .figure import Figure
from .filling import Filling

PAYMENTS_IN_A_RUN = 50


def measure(filling: Filling) -> Figure:
    entries = top_up_ledger(filling)
    # A new one, because the first has been through the uploads.
    gateway, port = filling.flumen.start_gateway()
    idle, began = memory_mib([gateway]), time.monotonic()
    lines = count_exported_lines(port, filling.flumen.client.key)
    expect("the count of exported entries", lines - 1, entries)
    note = f"{idle:.0f} MiB before; it took {time.monotonic() - began:.1f} s"
    name = f"Gateway's peak memory, exporting {entries:,} entries"
    return Figure(name, memory_mib([gateway], "VmHWM"), "MiB", at_most=100, note=note)


def top_up_ledger(filling: Filling) -> int:
    """Pays until there is an entry for each stored run, and gives the count of entries."""
    missing = filling.runs - filling.database.count("flumen_ledger")
    if missing > 0:
        print(f"Making {missing:,} more payments...", file=sys.stderr)
        member = {"email": "{{trigger.record.email}}"}
        pay = step("pay", "platform-action", action="add", member=member, field="coins", value=1)
        loop = step("each", "loop", items=list(range(PAYMENTS_IN_A_RUN))) | {"steps": [pay]}
        workflow = filling.flumen.deploy(definition("event-ingest", loop))
        workflow.drain(trades.csv(math.ceil(missing / PAYMENTS_IN_A_RUN)))
        await_written(filling.flumen)
    return filling.database.count("flumen_ledger")


def count_exported_lines(port: int, key: str) -> int:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as server:
        server.request("GET", "/v1/ledger?format=csv", headers={"x-api-key": key})
        response = server.getresponse()
        expect("the export's status", response.status, 200)
        return sum(chunk.count(b"\n") for chunk in iter(lambda: response.read(1 << 20), b""))
