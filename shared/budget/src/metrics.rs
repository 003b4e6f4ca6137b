//! Each budget's Prometheus metrics.

use std::sync::LazyLock;

use flumen_telemetry::metrics::{register, seconds_histogram};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

type Label = [(&'static str, &'static str); 1];

struct Families {
    limit: Family<Label, Gauge>,
    used: Family<Label, Gauge>,
    waiting: Family<Label, Gauge>,
    wait_seconds: Family<Label, Histogram>,
}

static FAMILIES: LazyLock<Families> = LazyLock::new(|| Families {
    limit: register(
        "flumen_budget_limit",
        "The size of a budget, in its own unit",
        Family::default(),
    ),
    used: register("flumen_budget_used", "How much of a budget tenants hold", Family::default()),
    waiting: register(
        "flumen_budget_waiting",
        "Requests that wait for a budget",
        Family::default(),
    ),
    wait_seconds: register(
        "flumen_budget_wait_seconds",
        "How long a request waited for a budget, if it had to",
        Family::new_with_constructor(seconds_histogram),
    ),
});

pub(crate) struct Metrics {
    pub used: Gauge,
    pub waiting: Gauge,
    pub wait_seconds: Histogram,
}

impl Metrics {
    pub fn new(budget: &'static str, limit: usize) -> Self {
        let label = [("budget", budget)];
        FAMILIES.limit.get_or_create(&label).set(limit as i64);
        Self {
            used: FAMILIES.used.get_or_create_owned(&label),
            waiting: FAMILIES.waiting.get_or_create_owned(&label),
            wait_seconds: FAMILIES.wait_seconds.get_or_create_owned(&label),
        }
    }
}
