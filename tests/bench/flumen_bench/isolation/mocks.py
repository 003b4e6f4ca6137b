"""Starts the mock endpoints and the mock mail relay, and reads what they have received."""

import sys

from ..processes import BENCH, Stage, free_port, wait_for
from ..servers import Client


class Receiver:
    """See `receiver.py` for its paths."""

    def __init__(self, stage: Stage) -> None:
        self._port = _start_server(stage, "receiver")
        self.url = f"http://127.0.0.1:{self._port}"

    def count(self, name: str = "received") -> int:
        return int(Client(self._port).send("GET", "/counts")[name])


class Relay:
    def __init__(self, stage: Stage) -> None:
        self._log = stage.directory / "recipients"
        self.url = f"smtp://127.0.0.1:{_start_server(stage, 'relay', self._log)}"

    def count(self, recipient: str) -> int:
        return self._log.read_text().splitlines().count(recipient)


def spawn_module(stage: Stage, module: str, *arguments: object) -> int:
    name = f"{__package__}.{module}"
    return stage.spawn(sys.executable, "-m", name, *arguments, PYTHONPATH=BENCH)


def _start_server(stage: Stage, module: str, *arguments: object) -> int:
    port = free_port()
    spawn_module(stage, module, port, *arguments)
    wait_for(f"the {module}", Client(port).connect, 30)
    return port
