"""Runs that are in flight when their worker dies, and a run that no worker can prepare."""

import contextlib
import time

from ...flumen import new_secret_key, step
from ...processes import wait_for
from ..tenant_b import LEASE_SECONDS
from ..trial import Trial, count_runs


def three_kills(trial: Trial) -> None:
    """500 runs are in a 5 s call while the worker is killed three times. B's calls that meet a
    restart are judged apart, because they must wait for the next worker, and perhaps for a lease
    to end. Last, without B, a worker that has lost the secret key gets a run that needs it.
    """
    count, receiver = trial.scaled(500), trial.receiver()
    workflow = trial.deploy_for_uploads(step("send", "http", url=f"{receiver.url}/slow/5", json={}))
    trial.upload(workflow, count)
    for _ in range(3):
        before = receiver.count() if trial.b.restarts else 0
        while receiver.count() == before:
            time.sleep(0.1)
        # The other runs' calls have begun by then, and the first has not ended.
        time.sleep(2.5)
        trial.restart_worker()
    trial.judge_runs(workflow, count)
    _lose_secret_key(trial, receiver.url)


def _lose_secret_key(trial: Trial, url: str) -> None:
    trial.client.send("PUT", "/v1/secrets/TOKEN", {"value": "an-example-token"})
    workflow = trial.deploy(
        step("send", "http", url=f"{url}/close", auth={"bearer": "{{secrets.TOKEN}}"})
    )
    # B's webhook key is encrypted with the lost key too, so its runs may rightly fail from here on.
    trial.b.stop()
    trial.restart_worker(FLUMEN_SECRET_KEY=new_secret_key())
    run_id = trial.start(workflow, {})
    # A run that waits for its lease to end has not failed at once.
    with contextlib.suppress(TimeoutError):
        wait_for("the failure", lambda: count_runs(workflow)["failed"], LEASE_SECONDS / 2)
    run = workflow.ask("GET", f"/runs/{run_id}")
    error = run["error"] or {}
    has_reason = "key" in error.get("message", "").lower() and error["code"] != "RUN_CRASHED"
    note = f"{error['code']}: {error['message']}" if error else f"it is {run['status']}"
    trial.report.add("Runs that did not fail at once on a lost key", not has_reason, 0, note=note)
