"""The same work on Flumen and on its peers."""

import json
import subprocess
import time
from functools import partial
from statistics import median

from .. import trades
from ..flumen import Flumen, Json, Workflow, definition, step
from ..load import ORDER, Load
from ..peers import BullMQ, start_restate
from ..processes import Stage, expect, wait_for
from ..servers import Redis, start_receiver
from ..sides import PARTS, Deploy, bullmq_turn, flumen_turn, one_order
from ..table import Comparison, Effort, Figures, Row

TRADES = 100_000
MANY_CONNECTIONS = 512
# More would cost wrk much CPU, as it scans a timer for each idle connection. A request that finds
# them all busy waits for one, and that wait counts in its latency.
PACED_CONNECTIONS = 128
# A side has kept up with a fixed rate if it has answered this share of the requests at the end.
KEPT_UP = 0.97


def three_calls(flumen: Flumen) -> list[Workflow]:
    receiver = start_receiver(flumen.stage)

    def call(name: str, source: str) -> Json:
        return step(name, "http", method="POST", url=f"{receiver}?id={source}", json={"id": source})

    steps = [
        call("a", "{{trigger.body.id}}"),
        call("b", "{{steps.a.body.id}}"),
        call("c", "{{steps.b.body.id}}"),
    ]
    return [flumen.deploy(definition("webhook", *steps))]


def beside_bullmq(
    effort: Effort, load: Load, deploy: Deploy = one_order, queue: str = "order"
) -> Comparison:
    ours, theirs = effort.alternate(
        partial(flumen_turn, load, deploy), partial(bullmq_turn, load, queue)
    )
    return Comparison(ours, "BullMQ", theirs)


def order(effort: Effort) -> list[Row]:
    both = beside_bullmq(effort, Load(effort.seconds))
    return [
        both.rate("`order`, 64 connections, `everysec`"),
        *(both.row(f"… memory, {when}", "MiB", when) for when in ["idle", "loaded"]),
        *(Row(f"… CPU for a run: {part}", "µs", both.ours[part]) for part in PARTS),
        both.row("… the load generator's CPU for a request", "µs", "wrk"),
        Row("… Redis commands for a run, inside scripts too", "", both.ours["commands"]),
        Row("… traffic with Redis for a run", "bytes", both.ours["bytes"]),
    ]


def best(effort: Effort) -> list[Row]:
    """Gives BullMQ more connections, and lets it save once for three steps as Flumen does."""
    few, many = Load(effort.seconds), Load(effort.seconds, MANY_CONNECTIONS)
    one_save = "order-one-save"
    each_step, ours, once = effort.alternate(
        partial(bullmq_turn, many), partial(flumen_turn, many), partial(bullmq_turn, many, one_save)
    )
    work = f"`order`, {MANY_CONNECTIONS} connections"
    return [
        beside_bullmq(effort, few, queue=one_save).rate("`order`, 64 connections, one save"),
        Comparison(ours, "BullMQ", each_step).rate(work),
        Comparison(ours, "BullMQ", once).rate(f"{work}, one save"),
    ]


def latency(effort: Effort) -> list[Row]:
    both = beside_bullmq(effort, Load(effort.seconds, connections=1))
    return [both.row("`order`, one connection, p50", "ms", "p50")]


def paced(effort: Effort) -> list[Row]:
    """Finds each side's full load, and then sends half of it to both sides at a fixed rate."""

    def rows(whose: str, full_rates: list[float]) -> list[Row]:
        rate = round(median(full_rates) / 2)
        both = beside_bullmq(effort, Load(effort.seconds, PACED_CONNECTIONS, rate))
        work = f"`order` p99 at {rate:,} requests/s, half of {whose}'s full load"
        for name, turns in [("Flumen", both.ours), ("BullMQ", both.theirs)]:
            if (sustained := median(turns["rate"])) < KEPT_UP * rate:
                work += f"; {name} sustained only {sustained:,.0f}, so its queue kept growing"
        return [
            both.row(work, "ms", "p99"),
            both.row("… p50", "ms", "p50"),
            both.rate("… answered"),
        ]

    full = beside_bullmq(effort, Load(effort.seconds))
    return [*rows("BullMQ", full.theirs["rate"]), *rows("Flumen", full.ours["rate"])]


def always(effort: Effort) -> list[Row]:
    load = Load(effort.seconds)

    def restate_turn() -> Figures:
        with Stage() as stage:
            return start_restate(stage).warm_load(load)

    queue, ours, engine = effort.alternate(
        partial(bullmq_turn, load, fsync="always"),
        partial(flumen_turn, load, fsync="always"),
        restate_turn,
    )
    return [
        Comparison(ours, name, theirs).rate("`order`, 64 connections, `always`")
        for name, theirs in [("BullMQ", queue), ("Restate", engine)]
    ]


def calls(effort: Effort) -> list[Row]:
    both = beside_bullmq(effort, Load(effort.seconds), three_calls, "calls")
    return [both.rate("Three `http` steps, 64 connections")]


def drain(effort: Effort) -> list[Row]:
    def flumen_side() -> Figures:
        with Stage() as stage:
            flumen = Flumen(stage)
            rate = trades.deploy(flumen).drain(trades.csv(TRADES))
            trades.check_balances(trades.xp_in(flumen), TRADES)
            return {"rate": rate}

    def bullmq_side() -> Figures:
        with Stage() as stage:
            peer, records = BullMQ(stage, "vip"), trades.records(TRADES)
            peer.redis.ask(
                commands="".join(
                    f"HSET member:{email} xp {xp}\n" for email, xp in trades.MEMBERS.items()
                )
            )
            for first in range(0, TRADES, 1000):
                peer.client.send("POST", "/", records[first : first + 1000])
            peer.start_worker()
            # The clock starts once Node has, as Flumen's worker is up before its clock too.
            wait_for("the first job", lambda: peer.client.send("GET", "/"))
            began, done = time.monotonic(), peer.client.send("GET", "/")
            wait_for("all jobs", lambda: peer.client.send("GET", "/") == TRADES)
            rate = (TRADES - done) / (time.monotonic() - began)
            balances = peer.redis.ask(
                commands="".join(f"HGET member:{email} xp\n" for email in trades.MEMBERS)
            )
            trades.check_balances(
                dict(zip(trades.MEMBERS, map(int, balances.split()), strict=True)).__getitem__,
                TRADES,
            )
            return {"rate": rate}

    ours, theirs = effort.alternate(flumen_side, bullmq_side)
    return [Comparison(ours, "BullMQ", theirs).rate("Draining 100,000 VIP bonus records")]


def floor(effort: Effort) -> list[Row]:
    """The least that Redis could do for a durable run: one script that stores it and logs it."""

    def measure() -> Figures:
        with Stage() as stage:
            redis, count = Redis(stage, "everysec"), 200_000
            store = """redis.call('HSET', KEYS[1], 'order', ARGV[1])
                return redis.call('XADD', KEYS[2], '*', 'run', KEYS[1])"""
            call = [
                "evalsha",
                redis.ask("script", "load", store),
                "2",
                "run:__rand_int__",
                "events",
                json.dumps(ORDER),
            ]
            options = [
                "-p",
                str(redis.port),
                "--csv",
                "-c",
                "64",
                "-P",
                "16",
                "-n",
                str(count),
                "-r",
                "1000000000",
            ]
            report = subprocess.run(
                ["redis-benchmark", *options, *call], capture_output=True, text=True, check=True
            )
            expect("whether every call was stored", int(redis.ask("xlen", "events")) >= count, True)
            spent = redis.figure("used_cpu_user") + redis.figure("used_cpu_sys")
            return {
                "rate": float(report.stdout.splitlines()[1].split('","')[1]),
                "cpu": spent / count * 1e6,
            }

    bare = effort.repeat(measure)
    work = "Redis's floor: one `HSET` and `XADD` script, no Flumen"
    return [Row(work, "calls/s", bare["rate"]), Row("… CPU for a call", "µs", bare["cpu"])]
