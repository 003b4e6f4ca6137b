"""Running programs, and waiting for what they do."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[2]
DEADLINE = 90
T = TypeVar("T")


class Refused(Exception):
    """A command failed. The text is all that it printed."""


def run(
    *words: str | Path,
    stdin: str = "",
    env: dict[str, str] | None = None,
    cwd: Path = ROOT,
) -> str:
    ended = subprocess.run(
        words, input=stdin, env=env, cwd=cwd, capture_output=True, text=True, timeout=DEADLINE
    )
    if ended.returncode != 0:
        raise Refused(ended.stdout + ended.stderr)
    return ended.stdout.strip()


@contextmanager
def serving(directory: Path, *words: str | Path) -> Iterator[None]:
    """Keeps a server running in the directory. Its log is printed if the body fails."""
    log = directory / f"{Path(words[0]).name}.log"
    with log.open("w") as output:
        server = subprocess.Popen(words, cwd=directory, stdout=output, stderr=output)
    try:
        yield
    except Exception:
        print(log.read_text()[-3000:])
        raise
    finally:
        server.kill()
        server.wait()


def until(what: str, look: Callable[[], T]) -> T:
    """Gives the first true answer. A server that is not up yet counts as a false one."""
    deadline = time.monotonic() + DEADLINE
    last: object = None
    while time.monotonic() < deadline:
        try:
            if last := (answer := look()):
                return answer
        except (OSError, Refused) as error:
            last = error
        time.sleep(0.2)
    raise TimeoutError(f"waited for {what}, and last saw: {last}")
