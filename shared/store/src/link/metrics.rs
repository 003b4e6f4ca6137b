//! What this process sees of Redis.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;

use super::Link;
use flumen_telemetry::metrics::register;

pub(super) struct Metrics {
    pub calls: Counter,
    pub unavailable: Counter,
    pub disconnects: Counter,
    pub up: Gauge,
    used_memory: Gauge,
    max_memory: Gauge,
}

pub(super) static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let counter = |name, help| register(name, help, Counter::default());
    let gauge = |name, help| register(name, help, Gauge::default());
    Metrics {
        calls: counter("flumen_redis_calls", "Scripts called; a batch is one"),
        unavailable: counter("flumen_redis_unavailable", "Calls given up with UNAVAILABLE"),
        disconnects: counter("flumen_redis_disconnects", "Times that a primary was lost"),
        up: gauge("flumen_redis_up", "1 while every primary answers"),
        used_memory: gauge("flumen_redis_memory_used_bytes", "Memory used by the fullest primary"),
        max_memory: gauge("flumen_redis_memory_max_bytes", "Its maxmemory, or 0 if it has none"),
    }
});

impl Link {
    pub(super) fn update_gauges(&self) {
        METRICS.up.set(self.is_connected().into());
        let memory = self.nodes().into_iter().map(|node| {
            let info = node.info.read();
            (info.used_memory, info.max_memory)
        });
        let fullest = memory.max_by_key(|&(used, max)| (max.map(|max| used * 1_000 / max), used));
        if let Some((used, max)) = fullest {
            METRICS.used_memory.set(used.cast_signed());
            METRICS.max_memory.set(max.unwrap_or(0).cast_signed());
        }
    }
}
