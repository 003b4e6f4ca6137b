"""The limits that the Helm chart sets, read from its files so that the two cannot drift apart."""

import re

from ..processes import BENCH

HELM = BENCH / "../../helm"


def memory_limit_mib(section: str) -> int:
    limit = _find("values.yaml", rf"^{section}:$.*?limits: {{[^}}]*memory: (\d+)([MG])i")
    return int(limit[1]) * (1024 if limit[2] == "G" else 1)


def redis_options() -> list[str]:
    size = _find("values.yaml", r"^ +maxmemory: (\w+)")[1]
    policy = _find("templates/redis.yaml", r"--maxmemory-policy, ([\w-]+)")[1]
    return ["--maxmemory", size, "--maxmemory-policy", policy]


def _find(file: str, pattern: str) -> re.Match[str]:
    found = re.search(pattern, (HELM / file).read_text(), re.MULTILINE | re.DOTALL)
    if not found:
        raise RuntimeError(f"nothing in helm/{file} matches {pattern}")
    return found
