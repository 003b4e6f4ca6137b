"""A tenant's calls to the gateway on its default port."""

import json
from dataclasses import dataclass
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from containers import Host
from processes import DEADLINE, ROOT, run, until

BUILDER = "/v1/workflow-builder/data-workflows"
ORDER = json.loads((ROOT / "examples/order.json").read_text())


def new_secret_key() -> str:
    return run("openssl", "rand", "-base64", "32")


def probe(port: int, path: str) -> int:
    try:
        with urlopen(f"http://127.0.0.1:{port}{path}", timeout=DEADLINE) as response:
            return int(response.status)
    except HTTPError as error:
        return error.code


def await_ready() -> None:
    until("the gateway", lambda: probe(7072, "/readyz") == 200)
    until("the worker", lambda: probe(7071, "/readyz") == 200)


@dataclass
class Tenant:
    key: str

    @classmethod
    def create(cls, host: Host) -> "Tenant":
        await_ready()
        host.flumen("tenant create acme")
        return cls(host.flumen("key create --tenant acme --permissions workflowBuilder,admin"))

    def call(self, method: str, path: str, body: object = None) -> Any:
        """Gives the answer, be it an error."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        request = Request(f"http://127.0.0.1:7070{path}", data, headers, method=method)
        try:
            with urlopen(request, timeout=DEADLINE) as response:
                return json.load(response)
        except HTTPError as error:
            return json.load(error)

    def deploy(self, *steps: object) -> str:
        """Gives the workflow's path. With no steps, it is the order workflow."""
        created = self.call("POST", BUILDER, ORDER | {"steps": steps or ORDER["steps"]})
        assert "id" in created, created
        path = f"{BUILDER}/{created['id']}"
        deployed = self.call("POST", f"{path}/deploy", {})
        assert "code" not in deployed, deployed
        return path

    def start(self, workflow: str, wait: bool = True) -> Any:
        order = {"id": "A-1", "items": [{"price": 45, "qty": 3}]}
        return self.call("POST", f"{workflow}/runs", {"payload": {"body": order}, "wait": wait})

    def place_order(self) -> None:
        result = self.start(self.deploy())
        assert result.get("output") == {"id": "A-1", "total": 135, "tier": "priority"}, result
