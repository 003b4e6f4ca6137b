"""The order workflow's rate with history on, as a share of its rate with history off."""

from statistics import median

from ..flumen import Flumen, example
from ..load import Load
from ..processes import Stage
from ..table import Effort, Figures
from . import backlog
from .databases import DATABASES
from .figure import Figure


def measure(kind: str, effort: Effort) -> Figure:
    def load(flumen: Flumen) -> Figures:
        target = flumen.target(flumen.deploy(example("order")))
        return target.warm_load(Load(effort.seconds))

    def with_history() -> Figures:
        with DATABASES[kind]() as database, Stage() as stage:
            flumen = Flumen(stage, FLUMEN_HISTORY=database.url)
            # A long lag would mean that the rate was reached by leaving the writing for later.
            return load(flumen) | {"lag": backlog.status(flumen)["lagMs"] / 1e3}

    def without_history() -> Figures:
        with Stage() as stage:
            return load(Flumen(stage))

    on, off = (
        {name: median(values) for name, values in turns.items()}
        for turns in effort.alternate(with_history, without_history)
    )
    note = (
        f"{on['rate']:,.0f} against {off['rate']:,.0f} runs/s, median of {effort.rounds} turns; "
        f"history was {on['lag']:.1f} s behind at the end"
    )
    share = 100 * on["rate"] / off["rate"]
    return Figure("`order` with history on, against off", share, "%", at_least=70, note=note)
