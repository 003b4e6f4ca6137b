"""What a connection adds to a call."""

from .. import trades
from ..flumen import Flumen, definition, step
from ..processes import Stage
from ..servers import start_receiver
from ..sides import cpu_for_each
from ..table import Effort, Figures, Row

RUNS = 10_000
CALLS = 3
TOKEN = "a-token-for-the-benchmark"


def connection(effort: Effort) -> list[Row]:
    def measure(**credential: object) -> Figures:
        with Stage() as stage:
            flumen, url = Flumen(stage), start_receiver(stage)
            stored = {"type": "bearer", "token": TOKEN, "origins": ["/".join(url.split("/")[:3])]}
            flumen.client.send("PUT", "/v1/connections/api", stored)
            calls = [step(f"call{n}", "http", url=url, json=n, **credential) for n in range(CALLS)]
            workflow, rows = flumen.deploy(definition("event-ingest", *calls)), trades.csv(RUNS)
            return cpu_for_each(flumen, lambda: workflow.drain(rows), RUNS * CALLS)

    through, plain = effort.alternate(
        lambda: measure(auth={"connection": "api"}),
        lambda: measure(headers={"Authorization": f"Bearer {TOKEN}"}),
    )
    work = "CPU for an `http` step with a connection"
    return [Row(work, "µs", through["cpu"], ("a plain header", plain["cpu"]))]
