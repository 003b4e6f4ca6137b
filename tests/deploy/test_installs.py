"""Each way to install Flumen gives one that runs the order workflow."""

import json
from pathlib import Path

import pytest
from containers import Host, compose_services
from kubernetes import Release
from postgres import await_stored_runs, postgres
from processes import Refused, run, serving, until
from tenant import Tenant, new_secret_key, probe


def status_of(pid: int | str) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def test_the_default_chart_runs_code_with_no_privileges(release: Release, host: Host) -> None:
    release.install()
    host.load_chart(release)
    host.start("gateway", "worker", "redis")
    Tenant.create(host).place_order()

    worker = status_of(host.pid("worker"))
    assert set(worker["Uid"].split()) == {"65532"}
    assert (int(worker["CapEff"], 16), int(worker["CapBnd"], 16)) == (0, 0)
    assert worker["NoNewPrivs"] == "1"
    sandbox = status_of(run("pgrep", "--oldest", "--parent", worker["Pid"]))
    assert int(sandbox["Seccomp_filters"]) > int(worker["Seccomp_filters"])

    pods = release.pods()
    for name in ("gateway", "worker"):
        [spec] = pods[name]["containers"]
        ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
        for kind in ("startupProbe", "livenessProbe", "readinessProbe"):
            request = spec[kind]["httpGet"]
            assert probe(ports[request["port"]], request["path"]) == 200
    assert probe(7070, "/metrics") == 404
    host.stop("gateway", "worker", "redis")


def test_the_generated_secret_outlives_an_upgrade_and_an_uninstall(release: Release) -> None:
    release.install()
    first = release.get("secret", "flumen-generated")["data"]
    release.install("--set", "networkPolicy.enabled=true")
    release.helm("uninstall", "flumen")
    release.install()
    assert release.get("secret", "flumen-generated")["data"] == first


def test_a_pod_that_is_not_locked_down_is_refused(release: Release) -> None:
    release.install("--set", "securityContext.allowPrivilegeEscalation=true")
    with pytest.raises(Refused, match="violates PodSecurity"):
        release.pods()


def test_the_production_overlay_is_admitted(release: Release) -> None:
    release.install("-f", "helm/values-production.yaml")
    assert set(release.pods()) == {"gateway", "worker"}
    kinds = "hpa,scaledobjects,pdb,ingresses,networkpolicies,servicemonitors"
    assert release.kubectl("get", kinds, "-o", "name").split() == [
        "horizontalpodautoscaler.autoscaling/flumen-gateway",
        "scaledobject.keda.sh/flumen-worker",
        "poddisruptionbudget.policy/flumen-gateway",
        "poddisruptionbudget.policy/flumen-worker",
        "ingress.networking.k8s.io/flumen-gateway",
        "networkpolicy.networking.k8s.io/flumen-gateway",
        "networkpolicy.networking.k8s.io/flumen-worker",
        "servicemonitor.monitoring.coreos.com/flumen-gateway-metrics",
        "servicemonitor.monitoring.coreos.com/flumen-worker-metrics",
    ]


def test_the_chart_with_every_option_runs_on_an_outside_redis_and_postgres(
    release: Release, host: Host, tmp_path: Path
) -> None:
    certificate = """openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=redis -keyout key.pem
        -out cert.pem -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"""
    redis = """redis-server --port 0 --tls-port 6380 --tls-cert-file cert.pem --tls-key-file key.pem
        --tls-auth-clients no --requirepass password"""
    run(*certificate.split(), cwd=tmp_path)
    for name in ("redis-ca", "database-ca"):
        release.create_secret(name, {"ca.crt": (tmp_path / "cert.pem").read_text()})
    url = "postgres://flumen:password@localhost/flumen"
    release.create_secret("database", {"url": f"{url}?sslmode=verify-full"})
    secrets = {"FLUMEN_SECRET_KEY": new_secret_key(), "FLUMEN_REDIS_PASSWORD": "password"}
    release.create_secret("flumen", secrets)
    release.install("-f", "tests/deploy/values-all.yaml")
    host.load_chart(release)
    with serving(tmp_path, *redis.split()), postgres("flumen", "password", "flumen", tmp_path):
        host.start("gateway", "worker")
        tenant = Tenant.create(host)
        tenant.place_order()
        await_stored_runs(url, 1)
        accepted = tenant.start(tenant.deploy(), wait=False)
        assert accepted["statusUrl"].startswith("https://flows.example.com/")


def test_compose(host: Host, tmp_path: Path) -> None:
    services = compose_services(tmp_path, new_secret_key())
    host.load_compose(services)
    variables = services["postgres"]["environment"]
    user, password, name = (variables[f"POSTGRES_{each}"] for each in ("USER", "PASSWORD", "DB"))
    with postgres(user, password, name):
        host.start("redis", "gateway", "worker")
        Tenant.create(host).place_order()
        await_stored_runs(f"postgres://{user}:{password}@127.0.0.1/{name}", 1)


def test_the_release_archive(own_network: None, tmp_path: Path) -> None:
    archive = Path(run("deploy/release.sh", tmp_path))
    run("sha256sum", "--check", f"{archive}.sha256", cwd=tmp_path)
    run("tar", "-xzf", archive, cwd=tmp_path)
    unpacked = tmp_path / archive.name.removesuffix(".tar.gz")
    run("helm", "lint", unpacked / "helm")
    with serving(tmp_path, unpacked / "flumen", "dev", "--data-dir", "data"):
        dev = json.loads(until("dev to be ready", (tmp_path / "data/dev.json").read_text))
        Tenant(dev["apiKey"]).place_order()
