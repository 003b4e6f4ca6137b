"""Work that holds Redis's one thread, or the timers that all tenants share."""

import time
from datetime import UTC, datetime

from ...flumen import step
from ...processes import expect
from ..report import MIB
from ..steps import NOTHING, add_one, loop
from ..trial import Trial

READS = 5


def large_reads(trial: Trial) -> None:
    """One small step of a run of 60 MiB is read. Then 1,000 failed runs, each with an output of
    100 KB, are listed.
    """
    url = trial.receiver().url
    fetches = [step(f"fetch{n}", "http", url=f"{url}/rows/{MIB}") for n in range(trial.scaled(60))]
    large = trial.deploy(*fetches, NOTHING)
    run_id = trial.start(large, {})
    trial.await_all(large, "succeeded", 1)
    runs = [large.ask("GET", f"/runs/{run_id}?nodeId=nothing") for _ in range(READS)]
    wrong = sum([each["output"] for each in run["steps"]] != [1] for run in runs)
    trial.report.add("Reads that did not give the one step", wrong, 0)
    # The failed runs need most of the quota.
    large.ask("DELETE", "")

    count = trial.scaled(1000)
    failing = trial.deploy(
        step("fetch", "http", url=f"{url}/rows/100000"),
        step("fail", "stop", status="failed"),
        outputNode="fetch",
    )
    for _ in range(count):
        trial.start(failing, {})
    trial.await_all(failing, "failed", count)

    def count_listed() -> int:
        listed, query = 0, "/runs?status=failed&limit=1000"
        page = failing.ask("GET", query)
        while cursor := page["nextCursor"]:
            listed += len(page["items"])
            page = failing.ask("GET", f"{query}&cursor={cursor}")
        return listed + len(page["items"])

    missing = max(abs(count - count_listed()) for _ in range(READS))
    trial.report.add("Failed runs that a list left out", missing, 0)


def resume_and_poll(trial: Trial) -> None:
    """A run that failed after a loop of 100,000 passes is resumed. Then a batch of 200,000 waiting
    runs is polled.
    """
    email = "late@example.com"
    looping = trial.deploy(loop(NOTHING), add_one(email))
    run_id = trial.start(looping, {"items": list(range(trial.scaled(100_000)))})
    trial.await_all(looping, "failed", 1)
    [failed] = looping.ask("GET", "/runs?status=failed")["items"]
    expect("the code of the failure", failed["error"]["code"], "MEMBER_NOT_FOUND")
    trial.client.send("PUT", f"/v1/members/{email}", {})
    looping.ask("POST", f"/runs/{run_id}/retry", {"from": "failed-step"})
    trial.judge_runs(looping, 1, "Resumed runs", failed_before=1)
    # The batch needs most of the quota.
    looping.ask("DELETE", "")

    count = trial.scaled(200_000)
    waiting = trial.deploy_for_uploads(step("answer", "wait", signal="go"))
    batch_id = trial.upload(waiting, count)
    trial.await_all(waiting, "waiting", count)
    polls = [waiting.ask("GET", f"/batches/{batch_id}") for _ in range(READS)]
    wrong = sum(poll["counts"]["waiting"] != count for poll in polls)
    trial.report.add("Polls that gave a wrong count", wrong, 0)


def timers(trial: Trial) -> None:
    """200,000 timers come due together. B's workflow has a delay of 100 ms."""
    count = trial.scaled(200_000)
    # This leaves time to put 2,000 runs a second to sleep.
    due = time.time() + 10 + count / 2000
    until = datetime.fromtimestamp(due, UTC).isoformat(timespec="milliseconds")
    workflow = trial.deploy_for_uploads(step("sleep", "delay", until=until))
    trial.upload(workflow, count)
    trial.await_all(workflow, "waiting", count)
    time.sleep(max(due - time.time(), 0))
    trial.judge_runs(workflow, count)
