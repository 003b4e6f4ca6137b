"""BullMQ and Restate, each doing the same work."""

from .load import ORDER, Target
from .processes import BENCH, Stage, free_port, memory_mib, wait_for
from .servers import Client, Redis

PEERS = BENCH / "peers"

# The worker concurrency that did best in a trial, by queue and number of connections.
CONCURRENCY = {
    ("order", 1): 32,
    ("order", 64): 32,
    ("order", 512): 128,
    ("order-one-save", 64): 16,
    ("order-one-save", 512): 32,
}
OTHER_CONCURRENCY = 64


class BullMQ:
    def __init__(
        self, stage: Stage, queue: str, fsync: str = "everysec", receiver: str = ""
    ) -> None:
        self.stage, self.redis, port = stage, Redis(stage, fsync), free_port()
        self._queue = queue
        self._settings = {
            "NODE_ENV": "production",
            "QUEUE": queue,
            "REDIS_PORT": self.redis.port,
            "RECEIVER": receiver,
        }
        self.pids = [stage.spawn("node", PEERS / "bullmq/front.mjs", PORT=port, **self._settings)]
        self.client, self.target = Client(port), Target(f"http://127.0.0.1:{port}/{queue}")
        wait_for("BullMQ", self.client.connect)

    def start_worker(self, connections: int = 0) -> None:
        concurrency = CONCURRENCY.get((self._queue, connections), OTHER_CONCURRENCY)
        script = PEERS / "bullmq/worker.mjs"
        self.pids.append(
            self.stage.spawn("node", script, CONCURRENCY=concurrency, **self._settings)
        )

    def memory_mib(self) -> float:
        return memory_mib(self.pids)


def start_restate(stage: Stage) -> Target:
    service, admin, ingress = free_port(), free_port(), free_port()
    stage.spawn(
        "node",
        PEERS / "restate/service.mjs",
        PORT=service,
        NODE_ENV="production",
        RESTATE_LOGGING="WARN",
    )
    stage.spawn(
        next(PEERS.glob("node_modules/@restatedev/restate-server-linux-*/bin/restate-server")),
        *[
            "--config-file",
            PEERS / "restate/restate.toml",
            "--base-dir",
            "restate",
            "--bind-port",
            free_port(),
        ],
        RESTATE_ADMIN__BIND_ADDRESS=f"127.0.0.1:{admin}",
        RESTATE_INGRESS__BIND_ADDRESS=f"127.0.0.1:{ingress}",
    )
    wait_for(
        "Restate",
        lambda: Client(admin).send("POST", "/deployments", {"uri": f"http://127.0.0.1:{service}"}),
        60,
    )
    wait_for("Restate's first run", lambda: Client(ingress).send("POST", "/order/run", ORDER), 60)
    return Target(f"http://127.0.0.1:{ingress}/order/run")
