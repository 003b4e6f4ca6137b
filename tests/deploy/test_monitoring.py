"""The dashboard's, the alerts' and KEDA's queries, in a Prometheus that scrapes a working fleet."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
from containers import Host
from kubernetes import Release
from postgres import postgres
from processes import DEADLINE, ROOT, serving, until
from tenant import BUILDER, ORDER, Tenant

THROW = {
    "id": "fail",
    "type": "code",
    "options": {"sourceCode": {"code": "export const code = () => { throw new Error('no'); };"}},
}


def ask(path: str, **query: str) -> Any:
    url = f"http://127.0.0.1:9090/api/v1/{path}?{urlencode(query)}"
    with urlopen(url, timeout=DEADLINE) as response:
        return json.load(response)["data"]


def values(query: str) -> list[float]:
    numbers = (float(series["value"][1]) for series in ask("query", query=query)["result"])
    return [number for number in numbers if math.isfinite(number)]


def active_alerts() -> set[str]:
    """Pending ones too: alerts_test.yml covers how long each waits."""
    return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]}


def scrape_configs(release: Release) -> Iterator[dict[str, Any]]:
    """What the Prometheus Operator makes of the ServiceMonitors."""
    for monitor in release.get("servicemonitors")["items"]:
        spec = monitor["spec"]
        selector = ",".join(map("=".join, spec["selector"]["matchLabels"].items()))
        [service] = release.get("services", "-l", selector)["items"]
        ports = {port["name"]: port["port"] for port in service["spec"]["ports"]}
        targets = [f"127.0.0.1:{ports[endpoint['port']]}" for endpoint in spec["endpoints"]]
        labels = {"namespace": release.namespace, "service": service["metadata"]["name"]}
        yield {
            "job_name": service["metadata"]["labels"][spec["jobLabel"]],
            "static_configs": [{"targets": targets, "labels": labels}],
        }


@pytest.fixture
def database(own_network: None) -> Iterator[ExitStack]:
    """Closing it stops the server."""
    with ExitStack() as server:
        server.enter_context(postgres("flumen", "password", "flumen"))
        yield server


@pytest.fixture
def tenant(release: Release, host: Host, database: ExitStack, tmp_path: Path) -> Iterator[Tenant]:
    release.install(
        "--set=keda.enabled=true,keda.minReplicas=0,keda.prometheusUrl=http://prometheus:9090",
        "--set=serviceMonitor.enabled=true",
        "--set-file=serviceMonitor.rules=deploy/prometheus/alerts.yml",
    )
    history = {"stringData": {"FLUMEN_HISTORY": "postgres://flumen:password@localhost/flumen"}}
    release.kubectl("patch", "secret", "flumen-generated", "-p", json.dumps(history))
    host.load_chart(release)
    host.start("redis", "gateway", "worker")
    tenant = Tenant.create(host)
    rules = release.get("prometheusrule", "flumen-alerts")["spec"]
    configuration = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["rules.json"],
        "scrape_configs": list(scrape_configs(release)),
    }
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    (tmp_path / "prometheus.json").write_text(json.dumps(configuration))
    flags = "--config.file=prometheus.json --storage.tsdb.path=series"
    with serving(tmp_path, "prometheus", "--web.listen-address=127.0.0.1:9090", *flags.split()):
        until("both to be scraped", lambda: values("up") == [1, 1])
        yield tenant


def test_every_panel_has_data(release: Release, tenant: Tenant) -> None:
    dashboard = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())
    queries = [
        target["expr"].replace("$namespace", release.namespace).replace("$__rate_interval", "1m")
        for panel in dashboard["panels"]
        for target in panel.get("targets", [])
    ]
    assert queries
    failing = tenant.deploy(THROW)

    def all_have_data() -> bool:
        tenant.place_order()
        tenant.start(failing)
        if empty := [query for query in queries if not values(query)]:
            print("No data yet:", *empty, sep="\n")
        return not empty

    until("data in every panel", all_have_data)


def test_alerts_and_keda_follow_a_fleet_in_trouble(
    release: Release, host: Host, database: ExitStack, tenant: Tenant
) -> None:
    triggers = release.get("scaledobject", "flumen-worker")["spec"]["triggers"]
    keda = {one["name"]: one["metadata"]["query"] for one in triggers if one["type"] != "cpu"}
    rules = [rule for group in ask("rules")["groups"] for rule in group["rules"]]

    until("an idle fleet", lambda: [values(query) for query in keda.values()] == [[0], [0], [0]])
    until("no alert", lambda: not active_alerts())

    host.stop("worker")
    assert tenant.call("POST", BUILDER, ORDER)["code"] == "NO_WORKER"
    until("an edit to ask for a worker", lambda: values(keda["active"]) == [1])

    host.start("worker")
    until("the worker", lambda: values("flumen_workers") == [1])
    order = tenant.deploy()
    assert tenant.start(tenant.deploy(THROW))["status"] == "failed"
    # A rule that is quiet because it misspells a metric or a label would pass its unit test.
    for rule in rules:
        for selector in re.findall(r"\b(?:flumen_\w+|up)\b(?:\{.*?\})?", rule["query"]):
            until(f"{selector} of {rule['name']}", partial(values, selector))

    database.close()
    tenant.start(order)
    until("its alert", lambda: "FlumenHistoryErrors" in active_alerts())
    until("history to fall behind", lambda: values("flumen_history_lag_seconds > 5"))

    host.stop("worker")
    for _ in range(3):
        tenant.start(order, wait=False)
    until("the backlog", lambda: values(keda["queued"]) == [3])
    until("its alerts", lambda: {"FlumenNoWorker", "FlumenProcessDown"} <= active_alerts())

    host.stop("redis")
    until("its alert", lambda: "FlumenRedisUnreachable" in active_alerts())
    until("no backlog figure, which is not a zero", lambda: values(keda["queued"]) == [])

    host.stop("gateway")
    until("its alert", lambda: "FlumenNoGateway" in active_alerts())
    assert {rule["health"] for group in ask("rules")["groups"] for rule in group["rules"]} == {"ok"}
