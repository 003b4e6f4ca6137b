"""The same work on this build and on the last release."""

import statistics
import subprocess

from ..flumen import BINARY, Flumen, example
from ..processes import BENCH, Stage
from ..table import Effort, Figures, Row

CONNECTIONS = 64


def released_binary() -> str:
    find = [BENCH / "../release/binary.sh"]
    return subprocess.run(find, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def order_on(binary: str, seconds: int) -> Figures:
    with Stage() as stage:
        flumen = Flumen(stage, binary=binary)
        return flumen.target(flumen.deploy(example("order"))).warm_load(CONNECTIONS, seconds)


def spread(rates: list[float]) -> float:
    """From the slowest turn to the fastest, as a percentage of the median."""
    return 100 * (max(rates) - min(rates)) / statistics.median(rates)


def order(effort: Effort) -> list[Row]:
    release = released_binary()
    turns = effort.take_turns(
        lambda: order_on(BINARY, effort.seconds), lambda: order_on(release, effort.seconds)
    )
    current, released = ([turn["rate"] for turn in side] for side in turns)
    return [
        Row(
            f"`order`, {CONNECTIONS} connections, median of {effort.rounds} turns",
            "runs/s",
            statistics.median(current),
            ("the release", statistics.median(released)),
            "≥ 0.95",
        ),
        Row("… spread of this build's turns", "%", spread(current)),
        Row("… spread of the release's turns", "%", spread(released)),
    ]
