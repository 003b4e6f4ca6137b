"""The manual's procedures, on the chart's own pods."""

import json
import shutil
from pathlib import Path

import pytest
from containers import Host
from kubernetes import Release
from processes import run, until
from tenant import Tenant, await_ready, new_secret_key

# It shows that the secret was decrypted, and does not show the secret.
USE_SECRET = {
    "id": "check",
    "type": "code",
    "options": {
        "inputs": {"token": "{{secrets.TOKEN}}"},
        "sourceCode": {"code": "export const code = ({ token }) => token === 'open sesame';"},
    },
}


@pytest.fixture
def tenant(release: Release, host: Host) -> Tenant:
    release.install()
    host.load_chart(release)
    host.start("redis", "gateway", "worker")
    tenant = Tenant.create(host)
    put_secret(tenant)
    return tenant


def put_secret(tenant: Tenant) -> None:
    assert "code" not in tenant.call("PUT", "/v1/secrets/TOKEN", {"value": "open sesame"})


def test_rotating_the_secret_key(release: Release, host: Host, tenant: Tenant) -> None:
    def roll_out(keys: str, *components: str) -> None:
        patch = json.dumps({"stringData": {"FLUMEN_SECRET_KEY": keys}})
        release.kubectl("patch", "secret", "flumen-generated", "-p", patch)
        # An upgrade must not undo the patch. The short lease makes a run without its key fail soon.
        release.install("--set", "settings.FLUMEN_LEASE=2s")
        host.load_chart(release)
        host.stop(*components)
        host.start(*components)
        await_ready()

    workflow = tenant.deploy(USE_SECRET)
    old, new = host.containers["worker"].env["FLUMEN_SECRET_KEY"], new_secret_key()

    roll_out(new, "worker")
    keyless = tenant.start(workflow)
    assert keyless["error"]["code"] == "RUN_CRASHED"

    roll_out(f"{old},{new}", "gateway", "worker")
    tenant.call("POST", f"{workflow}/runs/{keyless['runId']}/retry", {"from": "failed-step"})
    until("the retry", lambda: tenant.call("GET", f"{workflow}/runs?status=succeeded")["items"])
    assert tenant.start(workflow)["output"] is True

    # Halfway through the second rollout, a worker reads what a gateway wrote under the new key.
    roll_out(f"{new},{old}", "gateway")
    put_secret(tenant)
    assert tenant.start(workflow)["output"] is True

    # The workflow's webhook key moves to the new key with its next revision.
    roll_out(f"{new},{old}", "worker")
    rename = {"tool": "rai_rename_workflow", "arguments": {"name": "Rotated"}}
    assert "revision" in tenant.call("POST", f"{workflow}/edits", {"edits": [rename]})
    roll_out(new, "gateway", "worker")
    assert tenant.start(workflow)["output"] is True


def test_backup_and_restore(
    host: Host, tenant: Tenant, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def status(run_id: str) -> str:
        answer = tenant.call("GET", f"{workflow}/runs/{run_id}")
        return str(answer.get("status") or answer["code"])

    workflow = tenant.deploy({"id": "ask", "type": "wait", "options": {"signal": "go"}}, USE_SECRET)
    before = tenant.start(workflow, wait=False)["runId"]
    until("the run to wait", lambda: status(before) == "waiting")
    with monkeypatch.context() as patch:
        patch.setenv("REDISCLI_AUTH", host.containers["redis"].env["REDISCLI_AUTH"])
        run("redis-cli", "--rdb", tmp_path / "dump.rdb")
    after = tenant.start(workflow, wait=False)["runId"]

    host.stop("gateway", "worker", "redis")
    shutil.rmtree(host.volume("data"))
    data = host.volume("data")
    shutil.copy(tmp_path / "dump.rdb", data / "appendonly.aof")
    run("chown", "-R", str(host.containers["redis"].user), data)
    host.start("redis", "gateway", "worker")
    await_ready()

    assert (status(before), status(after)) == ("waiting", "NOT_FOUND")
    tenant.call("POST", f"{workflow}/runs/{before}/signal", {"signal": "go"})
    until("the run to succeed", lambda: status(before) == "succeeded")
    assert tenant.call("GET", f"{workflow}/runs/{before}")["output"] is True
