"""Jobs that are within the documented limits, and so must be able to finish."""

import time
from collections import Counter

from ...flumen import Json, step
from ...processes import expect
from ..steps import add_one, loop
from ..trial import Trial

# This is the default of FLUMEN_KEEP_RESULT_FOR, with a margin. No run leaves the history sooner.
KEPT_ANYWAY_SECONDS = 135
MEMBERS = [f"m{number}@example.com" for number in range(100)]


def repair_failures(trial: Trial) -> None:
    """130,000 records of one upload fail. Half are corrected with `redo=failed`, and the others
    are repaired by a bulk retry.
    """
    count, report = max(trial.scaled(130_000), 2), trial.report
    workflow = trial.deploy_for_uploads(add_one("{{trigger.record.to}}@example.com"))

    def upload(numbers: range, member: str, query: str = "") -> Counter[str]:
        rows = "\n".join(["id,to", *(f"{number},{member}" for number in numbers)]).encode()
        path = f"/v1/ingest/{workflow.id}?batchId=payments{query}"
        answer = trial.client.send("POST", path, rows, "text/csv")
        return Counter({name: answer.get(name, 0) for name in ["accepted", "redone", "duplicates"]})

    expect("the count of accepted rows", upload(range(count), "late")["accepted"], count)
    trial.await_all(workflow, "failed", count)
    time.sleep(KEPT_ANYWAY_SECONDS * trial.scale)
    for member in ["late", "corrected"]:
        trial.client.send("PUT", f"/v1/members/{member}@example.com", {})

    # Every other record is corrected, so that each way of repair meets the oldest failures.
    corrected = range(0, count, 2)
    answer, others = upload(corrected, "corrected", "&redo=failed"), count - len(corrected)
    missed, note = abs(len(corrected) - answer["redone"]), f"{answer['duplicates']:,} duplicates"
    report.add("Records that `redo=failed` did not repair", missed, 0, note=note)
    queued = workflow.ask("POST", "/retries", {})["queued"]
    report.add("Records that the bulk retry did not repair", abs(others - queued), 0)
    trial.judge_runs(workflow, answer["redone"] + queued, "Repaired runs", failed_before=count)
    owed = {"corrected@example.com": len(corrected), "late@example.com": others}
    _judge_balances(trial, "xp", owed, _balances(trial, "total_xp"))


def payout_with_three_writes(trial: Trial) -> None:
    """A loop of 100,000 items adds to two fields of a member and to a leaderboard, for each."""
    board = trial.client.send("POST", "/v1/leaderboards", {"name": "Payouts"})["id"]
    email = "{{loop.item}}"
    score = step(
        "score", "leaderboard", leaderboardId=board, action="add", member={"email": email}, value=1
    )
    owed = _pay(trial, add_one(email), add_one(email, "coins"), score)
    _judge_balances(trial, "xp", owed, _balances(trial, "total_xp"))
    _judge_balances(trial, "coins", owed, _balances(trial, "total_coins"))
    entries = trial.client.send("GET", f"/v1/leaderboards/{board}?limit=1000")["entries"]
    _judge_balances(trial, "score", owed, {entry["email"]: entry["score"] for entry in entries})


def payout_with_one_write(trial: Trial) -> None:
    """A loop of 100,000 items adds to one field of a member, for each."""
    owed = _pay(trial, add_one("{{loop.item}}"))
    _judge_balances(trial, "xp", owed, _balances(trial, "total_xp"))


def _pay(trial: Trial, *writes: Json) -> Counter[str]:
    """Runs the loop, and gives what each member should have got from each write."""
    for email in MEMBERS:
        trial.client.send("PUT", f"/v1/members/{email}", {})
    items = [MEMBERS[number % len(MEMBERS)] for number in range(trial.scaled(100_000))]
    workflow = trial.deploy(loop(*writes))
    trial.start(workflow, {"items": items})
    trial.judge_runs(workflow, 1)
    return Counter(items)


def _balances(trial: Trial, field: str) -> dict[str, int]:
    members = trial.client.send("GET", "/v1/members?limit=1000")["items"]
    return {member["email"]: member["fields"].get(field) or 0 for member in members}


def _judge_balances(trial: Trial, name: str, owed: dict[str, int], paid: dict[str, int]) -> None:
    wrong = sum(owed.get(email, 0) != paid.get(email, 0) for email in {*owed, *paid})
    note = f"{sum(paid.values()):,} paid of {sum(owed.values()):,}"
    trial.report.add(f"Members with the wrong {name}", wrong, 0, note=note)
