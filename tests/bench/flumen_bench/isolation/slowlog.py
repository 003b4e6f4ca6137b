"""The slowest call that Redis has served."""

import re

from ..servers import Redis
from .report import Report

LIMIT_MS = 50
LOGGED_FROM_MS = 10
# So many calls of that length take longer than any scenario, so the log never drops one.
OPTIONS = ["--slowlog-log-slower-than", str(LOGGED_FROM_MS * 1000), "--slowlog-max-len", "100000"]
# An entry has an id, a time, microseconds and quoted words, of which the last two name the
# client. The log is read as CSV, because redis-cli's JSON breaks on binary words.
ENTRY = re.compile(r'\d+,\d+,(\d+)((?:,"(?:\\.|[^"\\])*")+)')


def judge(redis: Redis, report: Report) -> None:
    if redis.ask("ping") != "PONG":
        report.problems.append("Redis did not give its slow log.")
        return
    entries = ENTRY.findall(redis.ask("--csv", "slowlog", "get", "-1"))
    calls = [(int(micros) / 1000, words[2:-1].split('","')[:-2]) for micros, words in entries]
    slowest, note = 0.0, f"none reached {LOGGED_FROM_MS} ms"
    if calls:
        slowest, words = max(calls)
        over = sum(duration > LIMIT_MS for duration, _ in calls)
        note = f"{over:,} over the limit; {' '.join(word[:20] for word in words[:8])}"
    report.add("The slowest Redis call", slowest, LIMIT_MS, "ms", note)
