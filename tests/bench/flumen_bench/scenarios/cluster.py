"""The same work on a Redis Cluster and on one Redis."""

from functools import partial

from ..load import Load
from ..sides import SPREAD, Deploy, flumen_turn, one_order, spread_orders
from ..table import Comparison, Effort, Row


def order(effort: Effort) -> list[Row]:
    def rows(work: str, deploy: Deploy) -> list[Row]:
        turn = partial(flumen_turn, Load(effort.seconds), deploy)
        three, one = effort.alternate(partial(turn, primaries=3), turn)
        both = Comparison(three, "one Redis", one)
        return [both.rate(f"`order` on a Cluster of three primaries, {work}"), *both.cpu("Redis")]

    return [*rows("one workflow", one_order), *rows(SPREAD, spread_orders)]
