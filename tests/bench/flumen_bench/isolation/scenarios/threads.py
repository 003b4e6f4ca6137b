"""Work that keeps a worker's threads busy."""

import random
import time
from collections import Counter

from ..attempts import ACCEPTED, attempt
from ..report import describe
from ..steps import NOTHING, loop, router
from ..trial import Trial


def slow_conditions(trial: Trial) -> None:
    """100 runs each test 2,000 rows `in` a list of 20,000. Then one run tests whether 4 MB
    `matches` `a[ab]{2000}c`. B's workflow sends a POST, and B edits it meanwhile.
    """
    edits: Counter[str] = Counter()

    def edit() -> None:
        name = {"name": f"Name {edits.total()}"}
        edits[attempt(lambda: trial.b.workflow.ask("PATCH", "", name))] += 1
        time.sleep(0.8)

    search = trial.deploy(loop(router("{{loop.item}}", "in", "{{trigger.body.list}}")), NOTHING)
    match = trial.deploy(router("{{trigger.body.text}}", "matches", "a[ab]{2000}c"), NOTHING)
    # No row is in the list and the text has no `c`, so neither search can end early.
    lists = {
        "items": [f"row-{number:05}" for number in range(2000)],
        "list": [f"sku-{number:05}" for number in range(20_000)],
    }
    letters = "".join(random.Random(0).choices("ab", k=trial.scaled(4_000_000)))
    count = trial.scaled(100)
    search.ask("POST", "/pause", {})
    for _ in range(count):
        trial.start(search, lists)
    search.ask("POST", "/resume", {})
    try:
        trial.judge_runs(search, count, "Runs with `in`", may_meet_limit=True, meanwhile=edit)
        trial.start(match, {"text": letters})
        trial.judge_runs(match, 1, "Runs with `matches`", may_meet_limit=True, meanwhile=edit)
    finally:
        refused = edits.total() - edits[ACCEPTED]
        trial.report.add("B's edits that were refused", refused, 0, note=describe(edits))
