"""Records each process's peak memory, and stops a scenario that cannot go on."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator

from ..flumen import Flumen
from ..processes import children, memory_mib
from . import chart
from .report import Report

SAMPLE_SECONDS = 0.1


class Stopped(Exception):
    """Raised in the scenario, wherever it is, when the watchdog ends it."""


class Watchdog:
    def __init__(self, flumen: Flumen) -> None:
        self._flumen = flumen
        self._limits = {
            name: chart.memory_limit_mib(name.lower()) for name in ["gateway", "worker", "Redis"]
        }
        self._peaks = dict.fromkeys(self._limits, 0.0)
        self._reason = ""
        self._is_done = threading.Event()
        self._sampling = threading.Lock()

    @contextlib.contextmanager
    def watching(self, seconds: float) -> Iterator[None]:
        """Raises `Stopped` in the block after `seconds`, or when a process dies or is killed."""
        signal.signal(signal.SIGALRM, self._interrupt)
        thread = threading.Thread(target=self._watch, args=[seconds], daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._is_done.set()
            thread.join()

    def kill_worker(self) -> None:
        """Kills the worker on purpose, after noting its peak."""
        with self._sampling:
            [worker] = self._flumen.workers
            self._sample("worker", worker)
            self._flumen.stage.kill(self._flumen.workers.pop())

    def judge(self, report: Report) -> None:
        if reason := self._check_processes() or self._reason:
            report.problems.append(self._reason or reason)
        for name, limit in self._limits.items():
            note = "with its sandbox processes" if name == "worker" else ""
            report.add(f"Peak memory: {name}", self._peaks[name], limit, "MiB", note)

    def _watch(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._is_done.wait(SAMPLE_SECONDS):
            reason = self._check_processes()
            if not reason and time.monotonic() > deadline:
                reason = f"The scenario was stopped at its deadline of {seconds:.0f} s."
            if reason:
                self._reason = self._reason or reason
                # A signal also interrupts a request that the scenario is blocked in.
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGALRM)

    def _interrupt(self, *_: object) -> None:
        if not self._is_done.is_set():
            raise Stopped

    def _check_processes(self) -> str:
        """Gives the reason to stop, if there is one."""
        flumen = self._flumen
        with self._sampling:
            workers = [("worker", pid) for pid in flumen.workers]
            for name, pid in [("gateway", flumen.gateway), ("Redis", flumen.redis.pid), *workers]:
                if not flumen.stage.is_running(pid):
                    return f"The {name} process died."
                if self._sample(name, pid) > 2 * self._limits[name]:
                    flumen.stage.kill(pid)
                    return f"The {name} process was killed for passing twice its memory limit."
        return ""

    def _sample(self, name: str, pid: int) -> float:
        # A process or a thread may end while it is being read.
        with contextlib.suppress(OSError):
            # The kernel keeps a process's own peak, so none is missed between two samples.
            self._peaks[name] = max(self._peaks[name], memory_mib([pid], "VmHWM"))
            if name == "worker":
                self._peaks[name] = max(self._peaks[name], memory_mib([pid, *children(pid)]))
        return self._peaks[name]
