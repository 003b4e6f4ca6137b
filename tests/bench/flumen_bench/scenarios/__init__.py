"""Every scenario, by the name that selects it."""

from collections.abc import Callable

from ..table import Effort, Row
from . import (
    against_peers,
    against_release,
    cluster,
    connections,
    footprint,
    growth,
    language,
    tenants,
)

SCENARIOS: dict[str, Callable[[Effort], list[Row]]] = {
    "order": against_peers.order,
    "best": against_peers.best,
    "latency": against_peers.latency,
    "paced": against_peers.paced,
    "always": against_peers.always,
    "calls": against_peers.calls,
    "drain": against_peers.drain,
    "floor": against_peers.floor,
    "release": against_release.order,
    "spread": against_release.spread,
    "trimming": against_release.trimming,
    "payload": against_release.payload,
    "cluster": cluster.order,
    "noisy": tenants.noisy,
    "files": tenants.files,
    "growth": growth.tenfold,
    "workers": growth.workers,
    "children": language.children,
    "signals": language.signals,
    "polling": language.polling,
    "debounce": language.debounce,
    "connection": connections.connection,
    "asleep": footprint.asleep,
    "idle": footprint.idle,
    "bytes": footprint.stored_bytes,
    "steady": footprint.steady,
}
