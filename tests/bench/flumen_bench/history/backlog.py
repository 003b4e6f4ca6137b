"""What is still to be written to the history database."""

import json
from typing import Any

from ..flumen import Flumen
from ..processes import wait_for


def status(flumen: Flumen) -> Any:
    return json.loads(flumen.command("status", "--json"))["history"]


def await_written(flumen: Flumen) -> None:
    def is_written() -> bool:
        history = status(flumen)
        return bool(history["backlogRuns"] == history["lagMs"] == 0)

    # Each look starts a process, so more frequent ones would slow the worker.
    wait_for("history to be written", is_written, seconds=1_800, pause=0.25)
