"""One turn of Flumen or of BullMQ under load, on servers of its own."""

import functools
import subprocess
from collections.abc import Callable

from .flumen import BINARY, Flumen, Workflow, example
from .load import ORDER, Load
from .peers import BullMQ
from .processes import BENCH, Stage
from .servers import start_receiver
from .table import Figures

Deploy = Callable[[Flumen], list[Workflow]]

PARTS = ["gateway", "worker", "sandbox", "Redis"]
RELEASE = "the release"
TENANTS, WORKFLOWS = 100, 1_000
SPREAD = f"{WORKFLOWS:,} workflows over {TENANTS} tenants"


@functools.cache
def released_binary() -> str:
    find = [BENCH / "../release/binary.sh"]
    return subprocess.run(find, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def one_order(flumen: Flumen) -> list[Workflow]:
    return [flumen.deploy(example("order"))]


def spread_orders(flumen: Flumen) -> list[Workflow]:
    clients = [flumen.tenant(f"tenant{number}") for number in range(TENANTS)]
    return [flumen.deploy(example("order"), clients[n % TENANTS]) for n in range(WORKFLOWS)]


def with_costs(flumen: Flumen, work: Callable[[], Figures]) -> Figures:
    """Adds the costs of one run to the figures of `work`, whose "runs" says how many it made.
    CPU is in microseconds, under the name of each part and as their sum in "cpu"."""

    def totals() -> Figures:
        def of_redis(*names: str) -> float:
            return sum(redis.figure(name) for redis in flumen.primaries for name in names)

        cpu = {part: seconds * 1e6 for part, seconds in flumen.cpu_seconds().items()}
        return {
            **cpu,
            "cpu": sum(cpu.values()),
            "commands": of_redis("total_commands_processed"),
            "bytes": of_redis("total_net_input_bytes", "total_net_output_bytes"),
        }

    before, figures, after = totals(), work(), totals()
    return figures | {name: (after[name] - before[name]) / figures["runs"] for name in after}


def cpu_for_each(flumen: Flumen, work: Callable[[], object], count: int) -> Figures:
    """Gives the costs of each of the `count` things that `work` does."""

    def counted() -> Figures:
        work()
        return {"runs": count}

    return with_costs(flumen, counted)


def flumen_turn(
    load: Load,
    deploy: Deploy = one_order,
    fsync: str = "everysec",
    binary: str = BINARY,
    primaries: int = 1,
) -> Figures:
    with Stage() as stage:
        flumen = Flumen(stage, fsync, binary=binary, primaries=primaries)
        workflows = deploy(flumen)
        workflows[0].run_in_turn(1, ORDER)
        idle, target = flumen.memory_mib(), flumen.target(*workflows)
        target.warm_up(load)
        figures = with_costs(flumen, lambda: target.load(load))
        return figures | {"idle": idle, "loaded": flumen.memory_mib()}


def bullmq_turn(load: Load, queue: str = "order", fsync: str = "everysec") -> Figures:
    with Stage() as stage:
        peer = BullMQ(stage, queue, fsync, start_receiver(stage) if queue == "calls" else "")
        peer.start_worker(load.connections)
        peer.client.send("POST", "/", ORDER)
        idle = peer.memory_mib()
        return peer.target.warm_load(load) | {"idle": idle, "loaded": peer.memory_mib()}
