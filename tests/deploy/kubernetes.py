"""A real API server, with no node and no controller, and the chart's releases in it."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from processes import run, serving, until

# Their operators are not installed, so the API server stores these without checking their fields.
CUSTOM_KINDS = {
    "ScaledObject": "keda.sh/v1alpha1",
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
}


@contextmanager
def api_server(directory: Path) -> Iterator[None]:
    """Points kubectl and helm at it."""
    token = secrets.token_hex()
    (directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", directory / "accounts.key", "2048")
    flags = """--etcd-servers=http://127.0.0.1:2379 --cert-dir=. --token-auth-file=tokens.csv
        --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none
        --service-cluster-ip-range=10.96.0.0/16 --disable-admission-plugins=ServiceAccount
        --service-account-issuer=test --service-account-key-file=accounts.key
        --service-account-signing-key-file=accounts.key"""
    os.environ["KUBECONFIG"] = str(directory / "kubeconfig")
    for line in (
        "set-cluster test --server=https://127.0.0.1:6443"
        f" --certificate-authority={directory}/apiserver.crt",
        f"set-credentials admin --token={token}",
        "set-context test --cluster=test --user=admin",
        "use-context test",
    ):
        run("kubectl", "config", *line.split())
    with serving(directory, "etcd"), serving(directory, "kube-apiserver", *flags.split()):
        until("the API server", lambda: run("kubectl", "get", "--raw", "/readyz"))
        for kind, api in CUSTOM_KINDS.items():
            run("kubectl", "create", "-f", "-", stdin=json.dumps(definition(kind, api)))
        run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
        yield


def definition(kind: str, api: str) -> dict[str, Any]:
    group, version = api.split("/")
    plural = f"{kind.lower()}s"
    anything = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": anything}],
        },
    }


class Release:
    """The release `flumen`, in a new namespace that admits only restricted pods."""

    def __init__(self) -> None:
        self.namespace = f"test-{secrets.token_hex(4)}"
        run("kubectl", "create", "namespace", self.namespace)
        label = "pod-security.kubernetes.io/enforce=restricted"
        run("kubectl", "label", "namespace", self.namespace, label)

    def install(self, *flags: str) -> None:
        self.helm("upgrade", "--install", "flumen", "./helm", *flags)

    def helm(self, *words: str) -> str:
        return run("helm", "-n", self.namespace, *words)

    def kubectl(self, *words: str, stdin: str = "") -> str:
        return run("kubectl", "-n", self.namespace, *words, stdin=stdin)

    def get(self, *words: str) -> Any:
        return json.loads(self.kubectl("get", *words, "-o", "json"))

    def create_secret(self, name: str, values: dict[str, str]) -> None:
        literals = (f"--from-literal={key}={value}" for key, value in values.items())
        self.kubectl("create", "secret", "generic", name, *literals)

    def pods(self) -> dict[str, Any]:
        """Each component's pod, as its controller would make it and the API server admits it."""
        pods = {}
        for owner in self.get("deployments,statefulsets")["items"]:
            spec = owner["spec"]["template"]["spec"]
            for claim in owner["spec"].get("volumeClaimTemplates", []):
                name = claim["metadata"]["name"]
                volume = {"name": name, "persistentVolumeClaim": {"claimName": name}}
                spec.setdefault("volumes", []).append(volume)
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}
            create = ("create", "--dry-run=server", "-o", "json", "-f", "-")
            admitted = json.loads(self.kubectl(*create, stdin=json.dumps(pod)))
            pods[spec["containers"][0]["name"]] = admitted["spec"]
        return pods
