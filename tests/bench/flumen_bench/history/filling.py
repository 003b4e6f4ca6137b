"""Fills a database with VIP bonus runs, and times the writing apart from the running."""

import socket
import sys
import time

from .. import trades
from ..flumen import Flumen, example
from ..processes import Stage, expect, wait_for
from .backlog import await_written
from .databases import Database

UPLOAD_RECORDS = 100_000
LEASE_SECONDS = 3


class Filling:
    def __init__(self, stage: Stage, database: Database) -> None:
        self.database = database
        self.flumen = Flumen(stage, FLUMEN_HISTORY=database.url)
        self.flumen.command("tenant", "update", "bench", "--storage", "64GiB")
        # The record ids of upload N begin with `tN-`.
        self.uploads: list[int] = []
        vip_bonus = example("vip-bonus")
        # Redis's memory can then be read with no dedupe entry in it.
        vip_bonus["trigger"]["options"]["dedupeWindow"] = "1s"
        trades.add_members(self.flumen)
        self.workflow = self.flumen.deploy(vip_bonus)
        await_written(self.flumen)
        self._first_entries = database.count("flumen_ledger")

    @property
    def runs(self) -> int:
        return sum(self.uploads)

    def grow_to(self, runs: int) -> float:
        """Gives the new runs that were written in a second, with their ledger entries."""
        added = runs - self.runs
        print(f"Running {added:,} trades...", file=sys.stderr)
        self._run_without_database(runs)
        print("Writing them...", file=sys.stderr)
        began = time.monotonic()
        self.flumen.workers = [self.flumen.start_worker()]
        await_written(self.flumen)
        seconds = time.monotonic() - began
        expect("the count of stored runs", self.database.count("flumen_runs"), runs)
        payments = self.database.count("flumen_ledger") - self._first_entries
        expect("the count of payments in the ledger", payments, runs // 2)
        return added / seconds

    def _run_without_database(self, runs: int) -> None:
        flumen = self.flumen
        flumen.stage.terminate(flumen.workers.pop())
        # It never listens, so its port is ours and refuses every connection.
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            worker = flumen.start_worker(
                FLUMEN_HISTORY=f"postgres://flumen@127.0.0.1:{closed.getsockname()[1]}/flumen",
                FLUMEN_LEASE=f"{LEASE_SECONDS}s",
            )
            while count := min(UPLOAD_RECORDS, runs - self.runs):
                accepted = self.workflow.ingest(trades.csv(count, len(self.uploads)))["accepted"]
                expect("the count of accepted trades", accepted, count)
                self.uploads.append(count)
                self.workflow.await_count("succeeded", self.runs)
            flumen.stage.terminate(worker)
        # What that worker had taken to write is free for another after three leases.
        time.sleep(3 * LEASE_SECONDS)
        wait_for(
            "Redis to rewrite its file", lambda: not flumen.redis.figure("aof_rewrite_in_progress")
        )
