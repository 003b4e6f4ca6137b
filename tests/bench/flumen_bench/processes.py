"""Servers on loopback that live as long as a `with` block, and what they cost."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

BENCH = Path(__file__).parent.parent
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Stage:
    """A scratch directory on disk, and the processes started in it."""

    def __init__(self) -> None:
        # Not the temporary directory, which may be in memory and make every fsync free.
        self.directory = Path(tempfile.mkdtemp(prefix=".scratch-", dir=BENCH))
        self._log = (self.directory / "log").open("w")
        self._processes: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for process in reversed(self._processes):
            process.kill()
            process.wait()
        self._log.close()
        if failure:
            print((self.directory / "log").read_text()[-3000:])
        shutil.rmtree(self.directory)

    def spawn(self, *command: object, **environment: object) -> int:
        settings = {**os.environ, **{name: str(value) for name, value in environment.items()}}
        words = [str(word) for word in command]
        process = subprocess.Popen(
            words, env=settings, cwd=self.directory, stdout=self._log, stderr=self._log
        )
        self._processes.append(process)
        return process.pid

    def kill(self, pid: int) -> None:
        """Ends a process that was started here, as a crash would."""
        process = self._find(pid)
        process.kill()
        process.wait()

    def terminate(self, pid: int) -> None:
        """Asks a process that was started here to stop, and waits until it has."""
        process = self._find(pid)
        process.terminate()
        process.wait(timeout=60)

    def is_running(self, pid: int) -> bool:
        return self._find(pid).poll() is None

    def _find(self, pid: int) -> subprocess.Popen[bytes]:
        return next(process for process in reversed(self._processes) if process.pid == pid)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_for(
    what: str, holds: Callable[[], object], seconds: float = 300, pause: float = 0.05
) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except OSError:
            pass
        time.sleep(pause)
    raise TimeoutError(f"timed out waiting for {what}")


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"{what} is {found!r}, not {wanted!r}")


def children(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def cpu_seconds(pids: Iterable[int]) -> float:
    return sum(sum(_cpu_ticks(pid)[:2]) for pid in pids) / TICKS_PER_SECOND


def cpu_seconds_with_children(pid: int) -> float:
    """Counts the children that have ended, and those that are still running."""
    while True:
        # A child that ends during the reading could be missed or counted twice, so read again.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            running = children(pid)
            ticks = sum(sum(_cpu_ticks(each)) for each in [pid, *running])
            if children(pid) == running:
                return ticks / TICKS_PER_SECOND
        os.kill(pid, 0)  # This raises an error if the parent itself is gone.


def _cpu_ticks(pid: int) -> list[int]:
    """Gives a process's user and system time, and then the same for its children that ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return [int(field) for field in fields[11:15]]


def memory_mib(pids: Iterable[int], field: str = "VmRSS") -> float:
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024
