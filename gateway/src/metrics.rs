//! The gateway's metrics. No label takes its value from a request, so their number is bounded.

use std::sync::OnceLock;
use std::time::Duration;

use actix_web::http::StatusCode;
use flumen_model::protocol::ErrorCode;
use flumen_store::Store;
use flumen_telemetry::metrics::{self, register, seconds_histogram};
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::paths;

/// A request's `route` label is that of the first prefix that its path has.
const ROUTES: [(&str, &str); 9] = [
    ("/v1/hooks/", "webhook"),
    ("/v1/ingest/", "ingest"),
    ("/v1/signals/", "signal"),
    (paths::BUILDER_MCP, "builder_mcp"),
    ("/v1/workflow-builder/", "builder"),
    ("/v1/agents/", "agents"),
    ("/v1/docs/", "docs"),
    ("/v1/", "tenant"),
    ("", "other"),
];

const STATUSES: [&str; 5] = ["1xx", "2xx", "3xx", "4xx", "5xx"];

type Labels<const COUNT: usize> = [(&'static str, &'static str); COUNT];

pub(crate) struct Metrics {
    requests: Family<Labels<2>, Counter>,
    /// Each counter is looked up once and cached, so that a request hashes no labels.
    counters: [[OnceLock<Counter>; STATUSES.len()]; ROUTES.len()],
    durations: [Histogram; ROUTES.len()],
    operations: Family<[(&'static str, String); 2], Counter>,
}

impl Metrics {
    pub fn register() -> Self {
        let durations: Family<Labels<1>, Histogram> = register(
            "flumen_http_request_duration_seconds",
            "Time to answer a request, with any wait for its run",
            Family::new_with_constructor(seconds_histogram),
        );
        Self {
            requests: register("flumen_http_requests", "Requests answered", Family::default()),
            counters: Default::default(),
            durations: ROUTES.map(|(_, route)| durations.get_or_create_owned(&[("route", route)])),
            operations: register(
                "flumen_operations",
                "Operations called over REST or MCP, by OK or their error code",
                Family::default(),
            ),
        }
    }

    pub fn count_request(&self, path: &str, status: StatusCode, elapsed: Duration) {
        let route = ROUTES.iter().position(|(prefix, _)| path.starts_with(prefix));
        let route = route.unwrap_or(ROUTES.len() - 1);
        let class = usize::from(status.as_u16() / 100).min(STATUSES.len()) - 1;
        let labels = [("route", ROUTES[route].1), ("status", STATUSES[class])];
        self.counters[route][class]
            .get_or_init(|| self.requests.get_or_create_owned(&labels))
            .inc();
        self.durations[route].observe(elapsed.as_secs_f64());
    }

    pub fn count_operation(&self, name: &'static str, error_code: Option<ErrorCode>) {
        let code = error_code.map_or_else(|| "OK".into(), |code| code.to_string());
        self.operations.get_or_create(&[("operation", name.into()), ("code", code)]).inc();
    }
}

/// While Redis is out of reach the backlog is left out: a zero would make an autoscaler shrink.
pub(crate) async fn render(store: &Store) -> String {
    let mut fleet = Registry::with_prefix("flumen");
    if store.is_connected()
        && let Ok((backlog, workers)) = tokio::try_join!(store.backlog(), store.live_workers())
    {
        let queued = ConstGauge::new(backlog.queued);
        fleet.register("runs_queued", "Runs in the fleet that another worker could start", queued);
        let oldest = ConstGauge::new(backlog.oldest.as_secs_f64());
        fleet.register("oldest_queued_seconds", "The longest wait among those runs", oldest);
        let workers = ConstGauge::new(workers.len() as u64);
        fleet.register("workers", "Live workers in the fleet", workers);
    }
    if store.is_connected()
        && store.has_history()
        && let Ok(lag) = store.history_lag().await
    {
        let runs = ConstGauge::new(lag.runs);
        fleet.register(
            "history_backlog_runs",
            "Finished runs that the history database is still to get",
            runs,
        );
        let age = ConstGauge::new(lag.age.as_secs_f64());
        fleet.register(
            "history_lag_seconds",
            "The longest wait among those runs and the logs' entries",
            age,
        );
    }
    let mut text = String::new();
    encode_registry(&mut text, &fleet).expect("writing to a string succeeds");
    text + &metrics::render()
}
