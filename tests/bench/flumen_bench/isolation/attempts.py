"""Requests that Flumen may refuse, as long as it says why."""

from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException

from ..servers import ErrorReply
from .report import Report, describe

ACCEPTED, REFUSED = "accepted", "refused"


def attempt(request: Callable[[], object]) -> str:
    """Gives `accepted`, `refused` with the error's code, or else what went wrong."""
    try:
        request()
    except ErrorReply as reply:
        # A 500 or a missing worker is a fault, and not a decision about the request.
        is_decision = reply.status < 500 or (reply.status == 503 and reply.code != "NO_WORKER")
        if reply.code and is_decision:
            return f"{REFUSED} with {reply.code}"
        return f"got {reply.status} {reply.code}"
    except TimeoutError:
        return "had no answer"
    except (OSError, HTTPException):
        return "lost their connection"
    return ACCEPTED


def attempt_at_once(request: Callable[[], object], count: int) -> list[str]:
    pool = ThreadPoolExecutor(count)
    try:
        return list(pool.map(attempt, [request] * count))
    finally:
        # If the scenario is being stopped, the threads end when the gateway does.
        pool.shutdown(wait=False)


def judge_requests(report: Report, name: str, outcomes: Iterable[str]) -> int:
    """Reports the requests that got no clear answer, and gives how many were accepted."""
    counts = Counter(outcomes)
    unclear = sum(n for outcome, n in counts.items() if not outcome.startswith((ACCEPTED, REFUSED)))
    report.add(f"{name} neither accepted nor clearly refused", unclear, 0, note=describe(counts))
    return counts[ACCEPTED]
