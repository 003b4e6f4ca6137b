"""A gateway and workers as separate processes, and the workflows that are measured."""

import base64
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .load import Target
from .processes import (
    BENCH,
    Stage,
    children,
    cpu_seconds,
    cpu_seconds_with_children,
    expect,
    free_port,
    memory_mib,
    wait_for,
)
from .servers import Client, Redis, start_cluster
from .table import Figures

BINARY = os.environ["FLUMEN_BIN"]
WORKFLOWS = "/v1/workflow-builder/data-workflows"
Json = dict[str, Any]


@dataclass(frozen=True)
class Workflow:
    client: Client
    id: str
    key: str

    @property
    def hook(self) -> str:
        return f"/v1/hooks/{self.id}?wait=true"

    def ask(self, method: str, rest: str, body: object = None) -> Any:
        return self.client.send(method, f"{WORKFLOWS}/{self.id}{rest}", body)

    def ingest(self, rows: bytes) -> Any:
        return self.client.send("POST", f"/v1/ingest/{self.id}", rows, "text/csv")

    def run_in_turn(self, runs: int, body: object) -> None:
        """Calls the webhook that many times, and waits for each run to succeed."""
        caller = Client(self.client.port, self.key)
        for _ in range(runs):
            expect("the run's status", caller.send("POST", self.hook, body)["status"], "succeeded")

    def await_count(self, status: str, count: int) -> None:
        def is_reached() -> bool:
            stats = self.ask("GET", "/stats")
            expect("the count of failed runs", stats["failed"], 0)
            return bool(stats[status] >= count)

        wait_for(f"{count} {status} runs", is_reached)

    def drain(self, rows: bytes) -> float:
        """Queues a run a row while paused, and gives the rate from resuming to the end."""
        self.ask("POST", "/pause", {})
        before, count = self.ask("GET", "/stats")["succeeded"], int(self.ingest(rows)["accepted"])
        began = time.monotonic()
        self.ask("POST", "/resume", {})
        self.await_count("succeeded", before + count)
        return count / (time.monotonic() - began)


class Flumen:
    def __init__(
        self,
        stage: Stage,
        fsync: str = "everysec",
        workers: int = 1,
        binary: str = BINARY,
        redis_options: Sequence[str] = (),
        primaries: int = 1,
        **settings: object,
    ) -> None:
        if primaries == 1:
            scheme, self.primaries = "redis", [Redis(stage, fsync, *redis_options)]
        else:
            scheme = "redis+cluster"
            self.primaries = start_cluster(stage, primaries, fsync, *redis_options)
        self.stage, self.redis, self._binary = stage, self.primaries[0], binary
        addresses = ",".join(f"127.0.0.1:{redis.port}" for redis in self.primaries)
        self._settings = {
            "FLUMEN_REDIS": f"{scheme}://{addresses}",
            "FLUMEN_SECRET_KEY": new_secret_key(),
            "FLUMEN_EGRESS_ALLOW": "127.0.0.0/8",
            **{name: str(value) for name, value in settings.items()},
        }
        self.gateway, self.port = self.start_gateway()
        self.workers = [self.start_worker() for _ in range(workers)]
        self.client = self.tenant("bench")

    def start_gateway(self) -> tuple[int, int]:
        """Gives its process id and its port."""
        return self._start("gateway")

    def start_worker(self, **settings: str) -> int:
        return self._start("worker", **settings)[0]

    def _start(self, role: str, **settings: str) -> tuple[int, int]:
        port = free_port()
        pid = self.stage.spawn(
            self._binary, role, FLUMEN_LISTEN=f"127.0.0.1:{port}", **(self._settings | settings)
        )
        wait_for(f"the {role}", lambda: Client(port).send("GET", "/readyz"))
        return pid, port

    def command(self, *words: str) -> str:
        """Runs one of the operator's commands, and gives what it printed."""
        return subprocess.run(
            [self._binary, *words],
            env=self._settings,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    def tenant(self, name: str) -> Client:
        self.command("tenant", "create", name, "--rate-limit", "100000000")
        permissions = "workflowBuilder,eventIngest,members,admin"
        key = self.command("key", "create", "--tenant", name, "--permissions", permissions)
        return Client(self.port, key.strip())

    def deploy(self, definition: Json, client: Client | None = None) -> Workflow:
        client = client or self.client
        created = client.send("POST", WORKFLOWS, definition)
        workflow = Workflow(client, created["id"], created["trigger"]["options"].get("key", ""))
        workflow.ask("POST", "/deploy", {})
        return workflow

    def target(self, *workflows: Workflow) -> Target:
        hooks = self.stage.directory / f"hooks-{workflows[0].id}"
        hooks.write_text("".join(f"{workflow.hook} {workflow.key}\n" for workflow in workflows))
        return Target(f"http://127.0.0.1:{self.port}/", hooks)

    def cpu_seconds(self) -> Figures:
        """Redis's figure includes the children that rewrite its append-only file."""
        workers = cpu_seconds(self.workers)
        return {
            "gateway": cpu_seconds([self.gateway]),
            "worker": workers,
            "sandbox": sum(map(cpu_seconds_with_children, self.workers)) - workers,
            "Redis": sum(cpu_seconds_with_children(redis.pid) for redis in self.primaries),
        }

    def memory_mib(self) -> float:
        sandboxes = [child for worker in self.workers for child in children(worker)]
        return memory_mib([self.gateway, *self.workers, *sandboxes])

    def slow_receiver(self, seconds: float) -> str:
        port = free_port()
        self.stage.spawn(sys.executable, BENCH / "flumen_bench/slow_receiver.py", port, seconds)
        wait_for("the receiver", lambda: Client(port).connect())
        return f"http://127.0.0.1:{port}/"


def new_secret_key() -> str:
    return base64.b64encode(os.urandom(32)).decode()


def example(name: str) -> Json:
    return dict(json.loads((BENCH / f"../../examples/{name}.json").read_text()))


def definition(trigger: str, *steps: Json) -> Json:
    return {"name": "Bench", "trigger": {"type": trigger}, "steps": steps}


def step(step_id: str, step_type: str, **options: object) -> Json:
    return {"id": step_id, "type": step_type, "options": options}
