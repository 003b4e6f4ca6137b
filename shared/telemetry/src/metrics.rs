//! The process's Prometheus registry.
//!
//! A label takes its values from a fixed set, such as routes, statuses or step types: never a
//! tenant, a workflow or a run.

use std::sync::LazyLock;

use parking_lot::RwLock;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(|| {
    let mut registry = Registry::default();
    let build = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
    registry.register("flumen_build", "The running build", build);
    RwLock::new(registry)
});

/// Call it once for each name, which begins with `flumen_`. A counter gets `_total` appended.
pub fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.write().register(name, help, metric.clone());
    metric
}

/// The body of `/metrics`.
pub fn render() -> String {
    let mut text = String::new();
    encode(&mut text, &REGISTRY.read()).expect("writing to a String cannot fail");
    text
}

/// From a millisecond to a minute.
pub fn seconds_histogram() -> Histogram {
    Histogram::new([0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0])
}
