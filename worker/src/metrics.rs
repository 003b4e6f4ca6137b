//! A worker's Prometheus metrics.

use std::sync::LazyLock;
use std::time::Duration;

use flumen_model::protocol::StepStatus;
use flumen_model::workflow::StepType;
use flumen_telemetry::metrics::{register, seconds_histogram};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

type Label = [(&'static str, &'static str); 1];

pub(crate) static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::register);

pub(crate) struct Metrics {
    pub runs_succeeded: Counter,
    pub runs_failed: Counter,
    pub runs_handed_off: Counter,
    pub leases_lost: Counter,
    pub commands: Counter,
    pub commits_deferred: Counter,
    pub quota_exceeded: Counter,
    pub runs_dropped_for_room: Counter,
    pub runs_archived: Counter,
    pub messages_relayed: Counter,
    pub dispatch_restarts: Counter,
    pub exchange_seconds: Histogram,
    held: Gauge,
    capacity: Gauge,
    /// Indexed by step type, so that a step pays for no look-up.
    steps: Vec<(Histogram, Counter)>,
}

impl Metrics {
    fn register() -> Self {
        let runs = register(
            "flumen_runs_finished",
            "Runs that this worker ended",
            Family::<Label, Counter>::default(),
        );
        let seconds = Family::<Label, Histogram>::new_with_constructor(seconds_histogram);
        let seconds = register("flumen_step_seconds", "From a step's start to its end", seconds);
        let failures = register(
            "flumen_steps_failed",
            "Steps that failed",
            Family::<Label, Counter>::default(),
        );
        let of_type = |step_type: &StepType| {
            let label = [("type", step_type.name())];
            (seconds.get_or_create_owned(&label), failures.get_or_create_owned(&label))
        };
        Self {
            runs_succeeded: runs.get_or_create_owned(&[("status", "succeeded")]),
            runs_failed: runs.get_or_create_owned(&[("status", "failed")]),
            runs_handed_off: register(
                "flumen_runs_handed_off",
                "Runs that came straight from a gateway's accept, without being queued",
                Counter::default(),
            ),
            leases_lost: register(
                "flumen_leases_lost",
                "Runs taken from this worker: cancelled, deleted, or silent past the lease",
                Counter::default(),
            ),
            commands: register(
                "flumen_commands",
                "Commands that this worker's actors took",
                Counter::default(),
            ),
            commits_deferred: register(
                "flumen_commits_deferred",
                "Times that results had to wait, because their tenant was over its storage quota",
                Counter::default(),
            ),
            quota_exceeded: register(
                "flumen_quota_exceeded",
                "Checks, about one a second, that found a tenant over its storage quota",
                Counter::default(),
            ),
            runs_dropped_for_room: register(
                "flumen_runs_dropped_for_quota",
                "Runs that left the history early, to keep their tenant within its storage quota",
                Counter::default(),
            ),
            messages_relayed: register(
                "flumen_messages_relayed",
                "Children's results, cancellations, keyed signals and failures that this worker took from an outbox",
                Counter::default(),
            ),
            runs_archived: register(
                "flumen_history_runs_written",
                "Runs that this worker wrote to the history database",
                Counter::default(),
            ),
            dispatch_restarts: register(
                "flumen_dispatch_restarts",
                "Times that the loop that claims and commits runs panicked",
                Counter::default(),
            ),
            exchange_seconds: register(
                "flumen_commit_seconds",
                "A round trip that commits and claims",
                seconds_histogram(),
            ),
            held: register(
                "flumen_worker_runs_held",
                "Runs that this worker holds",
                Gauge::default(),
            ),
            capacity: register(
                "flumen_worker_capacity",
                "Runs that this worker may hold",
                Gauge::default(),
            ),
            steps: StepType::ALL.iter().map(of_type).collect(),
        }
    }

    pub fn report_load(&self, held: usize, capacity: usize) {
        self.held.set(held as i64);
        self.capacity.set(capacity as i64);
    }

    pub fn count_step(&self, step_type: StepType, status: StepStatus, took: Duration) {
        let (seconds, failures) = &self.steps[step_type as usize];
        seconds.observe(took.as_secs_f64());
        if status == StepStatus::Failed {
            failures.inc();
        }
    }
}
