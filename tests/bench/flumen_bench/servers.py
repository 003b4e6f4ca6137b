"""What both sides stand on: Redis, a receiver for HTTP steps, and a client."""

import contextlib
import http.client
import json
import subprocess
import time
from collections.abc import Mapping
from typing import Any

from .processes import Stage, free_port, wait_for


class Redis:
    def __init__(self, stage: Stage, fsync: str, *options: str) -> None:
        self.port = free_port()
        settings = ["--save", "", "--appendonly", "yes", "--appendfsync", fsync, *options]
        self.pid = stage.spawn(
            "redis-server", "--bind", "127.0.0.1", "--port", self.port, *settings
        )
        wait_for("Redis", lambda: self.ask("ping") == "PONG")

    def ask(self, *words: str, commands: str | None = None) -> str:
        """Sends one command, or `commands`, one a line."""
        command = ["redis-cli", "-p", str(self.port), *words]
        return subprocess.run(
            command, input=commands, capture_output=True, text=True, check=False
        ).stdout.strip()

    def figure(self, name: str) -> float:
        return float(dict(line.partition(":")[::2] for line in self.ask("info").splitlines())[name])


def start_cluster(stage: Stage, size: int, fsync: str, *options: str) -> list[Redis]:
    """Starts primaries without replicas, and gives each an equal share of the slots."""
    slots, nodes = 16384, list[Redis]()
    for number in range(size):
        bus = str(free_port())
        files = ["--cluster-config-file", f"nodes-{bus}.conf", "--appenddirname", f"aof-{bus}"]
        settings = ["--cluster-enabled", "yes", "--cluster-port", bus, *files, *options]
        node = Redis(stage, fsync, *settings)
        first, last = slots * number // size, slots * (number + 1) // size - 1
        node.ask("cluster", "addslotsrange", str(first), str(last))
        node.ask("cluster", "set-config-epoch", str(number + 1))
        for other in nodes:
            other.ask("cluster", "meet", "127.0.0.1", str(node.port), bus)
        nodes.append(node)
    wait_for(
        "the Cluster",
        lambda: all("cluster_state:ok" in node.ask("cluster", "info") for node in nodes),
        60,
    )
    return nodes


class ErrorReply(OSError):
    """An answer whose status is not a success. `code` is empty unless the body gives one."""

    def __init__(self, request: str, status: int, text: bytes) -> None:
        super().__init__(f"{request} gave {status}: {text[:300]!r}")
        self.status, self.code = status, ""
        with contextlib.suppress(ValueError, KeyError, TypeError):
            self.code = json.loads(text)["code"]


class Client:
    def __init__(self, port: int, key: str = "", timeout: float = 120) -> None:
        self.port, self.key = port, key
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=timeout)
        self._used_at = 0.0

    def connect(self) -> bool:
        self._connection.connect()
        self._connection.close()
        return True

    def send(
        self,
        method: str,
        path: str,
        body: object = None,
        kind: str = "application/json",
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        all_headers = {"content-type": kind, "x-api-key": self.key, **(headers or {})}
        # A server may have closed a connection that was left idle.
        if time.monotonic() - self._used_at > 1:
            self._connection.close()
        self._used_at = time.monotonic()
        try:
            # A server may answer and hang up before it has read the whole body.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                self._connection.request(method, path, payload, all_headers)
            response = self._connection.getresponse()
            text = response.read()
        except OSError:
            self._connection.close()
            raise
        if response.status >= 300:
            self._connection.close()
            raise ErrorReply(f"{method} {path}", response.status, text)
        return json.loads(text) if "json" in response.getheader("content-type", "") else text


def start_receiver(stage: Stage) -> str:
    """nginx, because it takes the least of the cores that both sides share. It echoes `?id=`."""
    port = free_port()
    temporary = "".join(
        f"{kind}_temp_path .;" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    answer = '{"id":"$arg_id","total":135,"tier":"priority"}'
    (stage.directory / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; events {{ worker_connections 4096; }}
        http {{ access_log off; keepalive_requests 1000000; {temporary}
          default_type application/json;
          server {{ listen 127.0.0.1:{port}; return 200 '{answer}'; }} }}"""
    )
    stage.spawn("nginx", "-p", stage.directory, "-c", "nginx.conf", "-e", "stderr")
    wait_for("nginx", lambda: Client(port).send("GET", "/"))
    return f"http://127.0.0.1:{port}/"
