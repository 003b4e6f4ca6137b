"""Runs what the chart or Compose describes, confined as they ask, without a container engine."""

import json
import os
import re
import shutil
import signal
import subprocess
from base64 import b64decode
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubernetes import Release
from processes import DEADLINE, run

# These two are deploy/Dockerfile's.
ENTRYPOINT = "/usr/local/bin/flumen"
IMAGE_USER = 65532


@dataclass
class Container:
    command: list[str]
    env: dict[str, str]
    user: int = IMAGE_USER
    # For each path inside, the directory outside. Only these are writable.
    mounts: dict[str, Path] = field(default_factory=dict)

    def confined(self, hosts: Path, command: list[str]) -> list[str]:
        """The root holds the two programs and the system's libraries, and no shell."""
        files = {
            ENTRYPOINT: os.environ["FLUMEN_BIN"],
            "/usr/local/bin/redis-server": shutil.which("redis-server"),
            "/usr/local/bin/setpriv": shutil.which("setpriv"),
            "/etc/hosts": hosts,
            **{path: path for path in ("/lib", "/lib64", "/usr/lib", "/etc/ssl/certs")},
        }
        words = [str(shutil.which("bwrap")), "--unshare-pid", "--as-pid-1", "--chdir", "/"]
        for directory in ("/etc", "/etc/ssl", "/usr", "/usr/local", "/usr/local/bin"):
            words += ["--dir", directory]
        for inside, outside in files.items():
            words += ["--ro-bind-try", str(outside), inside]
        for inside, outside in self.mounts.items():
            os.chown(outside, self.user, self.user)
            words += ["--dir", str(Path(inside).parent), "--bind", str(outside), inside]
        rest = f"""--proc /proc --dev /dev --remount-ro / --setenv PATH /usr/local/bin
            setpriv --reuid {self.user} --regid {self.user} --clear-groups
            --no-new-privs --bounding-set=-all --inh-caps=-all"""
        return words + rest.split() + command


class Host:
    """Runs one of each component. Every service's name resolves to loopback."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.hosts = directory / "hosts"
        self.containers: dict[str, Container] = {}
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def load_chart(self, release: Release) -> None:
        self.resolve([item["metadata"]["name"] for item in release.get("services")["items"]])
        for name, pod in release.pods().items():
            self.containers[name] = self.from_pod(release, pod)

    def load_compose(self, services: dict[str, Any]) -> None:
        self.resolve(list(services))
        for name in ("gateway", "worker", "redis"):
            service = services[name]
            paths = [entry.split(":")[0] for entry in service.get("tmpfs", [])]
            paths += [volume["target"] for volume in service.get("volumes", [])]
            self.containers[name] = Container(
                ([ENTRYPOINT] if "build" in service else []) + service["command"],
                service.get("environment", {}),
                mounts={path: self.volume(Path(path).name) for path in paths},
            )

    def from_pod(self, release: Release, pod: Any) -> Container:
        def secret(name: str) -> dict[str, str]:
            data = release.get("secret", name)["data"]
            return {key: b64decode(value).decode() for key, value in data.items()}

        [spec] = pod["containers"]
        assert spec["securityContext"]["readOnlyRootFilesystem"]
        env: dict[str, str] = {}
        for source in spec.get("envFrom", []):
            env |= secret(source["secretRef"]["name"])
        for variable in spec["env"]:
            if reference := variable.get("valueFrom", {}).get("secretKeyRef"):
                env[variable["name"]] = secret(reference["name"])[reference["key"]]
            else:
                env[variable["name"]] = variable["value"]
        for volume in pod.get("volumes", []):
            for item in volume.get("secret", {}).get("items", []):
                content = secret(volume["secret"]["secretName"])[item["key"]]
                (self.volume(volume["name"]) / item["path"]).write_text(content)
        words = spec.get("command", [ENTRYPOINT]) + spec["args"]
        return Container(
            [re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], word) for word in words],
            env,
            pod["securityContext"]["runAsUser"],
            {one["mountPath"]: self.volume(one["name"]) for one in spec.get("volumeMounts", [])},
        )

    def resolve(self, names: list[str]) -> None:
        self.hosts.write_text(f"127.0.0.1 localhost {' '.join(names)}\n")

    def volume(self, name: str) -> Path:
        (self.directory / name).mkdir(exist_ok=True)
        return self.directory / name

    def start(self, *names: str) -> None:
        for name in names:
            container = self.containers[name]
            words = container.confined(self.hosts, container.command)
            self.running[name] = subprocess.Popen(words, env=container.env)

    def pid(self, name: str) -> int:
        return int(run("pgrep", "--parent", str(self.running[name].pid)))

    def stop(self, *names: str) -> None:
        """SIGTERM, to a process that is its namespace's first and so has no default for it."""
        for name in names:
            os.kill(self.pid(name), signal.SIGTERM)
            assert self.running.pop(name).wait(DEADLINE) == 0

    def kill_all(self) -> None:
        for name, process in self.running.items():
            if process.poll() is None:
                os.kill(self.pid(name), signal.SIGKILL)
                process.wait()

    def flumen(self, line: str) -> str:
        """A command in the gateway's container, as `kubectl exec` would run it."""
        gateway = self.containers["gateway"]
        return run(*gateway.confined(self.hosts, ["flumen", *line.split()]), env=gateway.env)


def compose_services(directory: Path, secret_key: str, postgres_password: str = "c0ffee") -> Any:
    """Takes the directory for the project's, so that nobody's own deploy/.env is read."""
    variables = f"FLUMEN_SECRET_KEY={secret_key}\nPOSTGRES_PASSWORD={postgres_password}\n"
    (directory / ".env").write_text(variables)
    compose = ("docker-compose", "-f", "deploy/compose.yaml", "--project-directory", directory)
    env = {"PATH": os.environ["PATH"]}
    return json.loads(run(*compose, "config", "--format", "json", env=env))["services"]
