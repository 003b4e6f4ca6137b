"""Work that fills Redis's memory, and what the tenant is charged for it."""

import contextlib
from collections.abc import Callable
from functools import partial

from ...flumen import step
from ...processes import wait_for
from ...servers import Client
from ..attempts import ACCEPTED, attempt, judge_requests
from ..payloads import text
from ..report import MIB
from ..steps import NOTHING
from ..trial import HEAVY_TENANT, Trial

# Redis rounds its allocations up, so a charge can only be an estimate of the memory used.
ESTIMATE_FACTOR, ESTIMATE_SLACK_MIB = 1.25, 8
CLEAN_UP_SECONDS = 70


def small_quota(trial: Trial) -> None:
    """A tenant with a quota of 20 MiB uploads 4,000 small rows, whose runs each fetch 256 KiB."""
    count, quota, charges = trial.scaled(4000), 20, [0.0]
    trial.flumen.command("tenant", "update", HEAVY_TENANT, "--storage", f"{quota}MiB")
    wait_for("the new quota", lambda: _usage_mib(trial.client, "quotaBytes") == quota)
    url = f"{trial.receiver().url}/text/{256 * 1024}"
    workflow = trial.deploy_for_uploads(step("fetch", "http", url=url), NOTHING)
    trial.upload(workflow, count)
    try:
        trial.judge_runs(
            workflow, count, meanwhile=lambda: charges.append(_usage_mib(trial.client))
        )
    finally:
        note = "twice the quota, since runs that have started may finish"
        trial.report.add("The most that the tenant stored", max(charges), 2 * quota, "MiB", note)
    peak, limit = (trial.flumen.redis.figure(name) for name in ["used_memory_peak", "maxmemory"])
    trial.report.add("The most that Redis used, against maxmemory", peak / MIB, limit / MIB, "MiB")


def revisions_and_members(trial: Trial) -> None:
    """A workflow of 3 MB is renamed 98 times and deleted. Then 4,000 members of 40 KB are stored,
    each with an idempotency key.
    """
    before = _redis_mib(trial)
    workflow = trial.deploy(step("table", "set", value=text(trial.scaled(3_000_000))))
    first = workflow.ask("GET", "?view=outline")["revision"]
    names = ({"name": f"Name {number}"} for number in range(trial.scaled(98)))
    renames = (attempt(partial(workflow.ask, "PATCH", "", name)) for name in names)
    accepted = judge_requests(trial.report, "Renames", renames)
    made = workflow.ask("GET", "?view=outline")["revision"] - first
    trial.report.add("Revisions made by refused renames", made - accepted, 0)
    _judge_growth(trial, "Renames", before)
    workflow.ask("DELETE", "")
    _settle(trial, lambda: _redis_mib(trial) - before, ESTIMATE_SLACK_MIB)

    fields = {f"note{number}": text(4000 + number) for number in range(10)}
    for key in fields:
        trial.client.send("POST", "/v1/fields", {"readKey": key, "writeKey": key, "type": "text"})
    paths = [f"/v1/members/member{number}@example.com" for number in range(trial.scaled(4000))]
    put = partial(trial.client.send, "PUT", body={"fields": fields})
    outcomes = {
        path: attempt(partial(put, path, headers={"idempotency-key": path})) for path in paths
    }
    if not judge_requests(trial.report, "Members", outcomes.values()):
        trial.report.problems.append("No member was accepted, although the quota was free.")
    refused = [path for path, outcome in outcomes.items() if outcome != ACCEPTED]
    stored = sum(attempt(partial(trial.client.send, "GET", path)) == ACCEPTED for path in refused)
    trial.report.add("Members that were refused but stored", stored, 0)
    _judge_growth(trial, "Members", before)


def deleted_dedupe_entries(trial: Trial) -> None:
    """100,000 records are remembered for a year. Then the workflow is deleted, and the tenant."""

    def keys_without_runs_of_b() -> int:
        return int(trial.flumen.redis.ask("dbsize")) - len(trial.b.calls())

    count, report = trial.scaled(100_000), trial.report
    keys, memory, charge = keys_without_runs_of_b(), _redis_mib(trial), _usage_mib(trial.client)
    workflow = trial.deploy_for_uploads(NOTHING, dedupe="record", dedupeWindow="365d")
    trial.upload(workflow, count)
    trial.judge_runs(workflow, count)

    workflow.ask("DELETE", "")
    left = _settle(trial, lambda: (_usage_mib(trial.client) - charge) * 1024, 4)
    report.add("Still charged after the workflow is deleted", left, 4, "KiB")
    trial.flumen.command("tenant", "delete", HEAVY_TENANT)
    left = _settle(trial, lambda: keys_without_runs_of_b() - keys, 50)
    report.add("Keys left after the tenant is deleted", left, 50, note="apart from B's runs")
    left = _settle(trial, lambda: _redis_mib(trial) - memory, ESTIMATE_SLACK_MIB)
    report.add("Memory left after the tenant is deleted", left, ESTIMATE_SLACK_MIB, "MiB")


def _judge_growth(trial: Trial, name: str, before: float) -> None:
    charge, quota = _usage_mib(trial.client), _usage_mib(trial.client, "quotaBytes")
    note = "the quota, and one more request"
    trial.report.add(f"{name}: what the tenant is charged", charge, quota + 4, "MiB", note)
    growth, limit = _redis_mib(trial) - before, charge * ESTIMATE_FACTOR + ESTIMATE_SLACK_MIB
    note = "the charge, and a margin for its estimate"
    trial.report.add(f"{name}: how much Redis has grown", growth, limit, "MiB", note)


def _usage_mib(client: Client, name: str = "storedBytes") -> float:
    return float(client.send("GET", "/v1/tenant")["usage"][name] / MIB)


def _redis_mib(trial: Trial) -> float:
    """Gives the memory of Redis's data, without its buffers and without what B stores."""
    redis = trial.flumen.redis
    buffers = redis.figure("mem_clients_normal") + redis.figure("mem_aof_buffer")
    return (redis.figure("used_memory") - buffers) / MIB - _usage_mib(trial.b.workflow.client)


def _settle(trial: Trial, measure: Callable[[], float], limit: float) -> float:
    """Gives a figure once it is within its limit, or once the clean-up has had time enough."""
    seconds = max(CLEAN_UP_SECONDS * trial.scale, 15)
    with contextlib.suppress(TimeoutError):
        wait_for("the clean-up", lambda: measure() <= limit, seconds, pause=1)
    return max(measure(), 0)
