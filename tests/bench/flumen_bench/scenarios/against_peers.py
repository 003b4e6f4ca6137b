"""The same work on Flumen and on its peers."""

import json
import subprocess
import time

from .. import trades
from ..flumen import Flumen, Json, definition, example, step
from ..load import ORDER, WARM_UP_SECONDS
from ..peers import BullMQ, start_restate
from ..processes import Stage, expect, wait_for
from ..servers import Client, Redis, start_receiver
from ..table import Effort, Figures, Row

RATE = "runs/s"
TRADES = 100_000


def three_calls(receiver: str) -> Json:
    def call(name: str, source: str) -> Json:
        return step(name, "http", method="POST", url=f"{receiver}?id={source}", json={"id": source})

    return definition(
        "webhook",
        call("a", "{{trigger.body.id}}"),
        call("b", "{{steps.a.body.id}}"),
        call("c", "{{steps.b.body.id}}"),
    )


def ours(work: str, fsync: str, connections: int, seconds: int) -> Figures:
    with Stage() as stage:
        flumen = Flumen(stage, fsync)
        workflow = flumen.deploy(
            example("order") if work == "order" else three_calls(start_receiver(stage))
        )
        Client(flumen.port, workflow.key).send("POST", workflow.hook, ORDER)
        idle, target = flumen.memory_mib(), flumen.target(workflow)
        target.load(connections, WARM_UP_SECONDS)

        def totals() -> Figures:
            return {
                **{part: spent * 1e6 for part, spent in flumen.cpu_seconds().items()},
                "commands": flumen.redis.figure("total_commands_processed"),
                "bytes": sum(
                    flumen.redis.figure(f"total_net_{way}_bytes") for way in ["input", "output"]
                ),
                "runs": workflow.ask("GET", "/stats")["succeeded"],
            }

        before, figures, after = totals(), target.load(connections, seconds), totals()
        runs = after.pop("runs") - before["runs"]
        costs = {name: (total - before[name]) / runs for name, total in after.items()}
        return {**figures, **costs, "idle": idle, "loaded": flumen.memory_mib()}


def bullmq(work: str, fsync: str, connections: int, seconds: int) -> Figures:
    with Stage() as stage:
        peer = BullMQ(stage, work, fsync, start_receiver(stage) if work == "calls" else "")
        peer.start_worker()
        peer.client.send("POST", "/", ORDER)
        idle = peer.memory_mib()
        return {
            **peer.target.warm_load(connections, seconds),
            "idle": idle,
            "loaded": peer.memory_mib(),
        }


def both(effort: Effort, work: str, connections: int) -> list[Figures]:
    return effort.alternate(
        lambda: ours(work, "everysec", connections, effort.seconds),
        lambda: bullmq(work, "everysec", connections, effort.seconds),
    )


def order(effort: Effort) -> list[Row]:
    flumen, peer = both(effort, "order", 64)
    return [
        Row(
            "`order`, 64 connections, `everysec`",
            RATE,
            flumen["rate"],
            ("BullMQ", peer["rate"]),
            "≥ 5",
        ),
        *(
            Row(f"… memory, {when}", "MiB", flumen[when], ("BullMQ", peer[when]), "≤ 0.25")
            for when in ["idle", "loaded"]
        ),
        *(
            Row(f"… CPU for a run: {part}", "µs", flumen[part])
            for part in ["gateway", "worker", "sandbox", "Redis"]
        ),
        Row("… Redis commands for a run, inside scripts too", "", flumen["commands"]),
        Row("… traffic with Redis for a run", "bytes", flumen["bytes"]),
    ]


def latency(effort: Effort) -> list[Row]:
    flumen, peer = both(effort, "order", 1)
    return [
        Row("`order`, one connection, p50", "ms", flumen["p50"], ("BullMQ", peer["p50"]), "≤ 0.5")
    ]


def always(effort: Effort) -> list[Row]:
    def restate() -> Figures:
        with Stage() as stage:
            return start_restate(stage).warm_load(64, effort.seconds)

    flumen, queue, engine = effort.alternate(
        lambda: ours("order", "always", 64, effort.seconds),
        lambda: bullmq("order", "always", 64, effort.seconds),
        restate,
    )
    work = "`order`, 64 connections, `always`"
    return [
        Row(work, RATE, flumen["rate"], ("BullMQ", queue["rate"]), "≥ 5"),
        Row(work, RATE, flumen["rate"], ("Restate", engine["rate"]), "≥ 15"),
    ]


def calls(effort: Effort) -> list[Row]:
    flumen, peer = both(effort, "calls", 64)
    return [
        Row(
            "Three `http` steps, 64 connections",
            RATE,
            flumen["rate"],
            ("BullMQ", peer["rate"]),
            "≥ 3",
        )
    ]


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

    flumen, peer = effort.alternate(flumen_side, bullmq_side)
    return [
        Row(
            "Draining 100,000 VIP bonus records",
            RATE,
            flumen["rate"],
            ("BullMQ", peer["rate"]),
            "≥ 5",
        )
    ]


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

    [bare] = effort.alternate(measure)
    work = "Redis's floor: one `HSET` and `XADD` script, no Flumen"
    return [Row(work, "calls/s", bare["rate"]), Row("… CPU for a call", "µs", bare["cpu"])]
