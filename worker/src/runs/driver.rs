//! Takes a claimed run as far as it can go, then ends it or hands it back.

use std::future::pending;
use std::sync::Arc;

use flumen_engine::{DryRun, Execution, Host, JournalUpdate, Outcome, Progress, RunSetup};
use flumen_model::duration::Span;
use flumen_model::protocol::{Error, Mode, Result, StepError, StepErrorCode};
use flumen_store::{Claimed, Transition};
use flumen_telemetry as telemetry;
use tracing::Instrument;

use super::{Clock, LazyPlan, LiveHost, LoadedPlan, retry_while_unavailable};
use crate::Services;
use crate::dispatch::{Assignment, Lease};
use crate::metrics::METRICS;

pub(crate) async fn execute(services: Arc<Services>, plan: Arc<LazyPlan>, assignment: Assignment) {
    let Assignment { claimed, lease, lost, now_ms, claimed_at } = assignment;
    let (id, clock) = (claimed.lease_id.run, Clock { redis_ms: now_ms, at: claimed_at });
    let turn = tokio::select! {
        biased;
        turn = take_turn(&services, &plan, claimed, &lease, clock) => turn,
        _ = lost => return,
    };
    match turn {
        Ok((update, transition)) => lease.release(update, transition),
        // Another worker may be set up better. If none is, the run fails as crashed.
        Err(error) => tracing::error!(run_id = %id, %error, "cannot take up a run"),
    }
}

/// Returns the run's last commit under this lease.
async fn take_turn(
    services: &Services,
    plan: &LazyPlan,
    claimed: Claimed,
    lease: &Lease,
    clock: Clock,
) -> Result<(JournalUpdate, Transition)> {
    let (store, workflow, revision) = (&services.store, claimed.workflow, claimed.revision);
    let compile = || {
        Box::pin(async {
            let stored = retry_while_unavailable(|| store.workflow_at(workflow, revision)).await?;
            LoadedPlan::compile(
                stored.ok_or_else(|| Error::not_found(format_args!("workflow {workflow}")))?,
            )
        })
    };
    let loaded = plan.get_or_try_init(compile).await?;
    let recorded_bytes = claimed.recorded_bytes();
    let run = claimed.parse()?;
    let span =
        tracing::info_span!("run", run.id = %run.summary.id, workflow.id = %workflow, revision);
    if let Some(traceparent) = &run.head.traceparent {
        telemetry::adopt(&span, traceparent);
    }
    let (mode, started_ms) = (run.summary.mode, run.started_at_ms().unwrap_or(clock.redis_ms));
    let (setup, journal) = loaded.set_up(store, run, clock.redis_ms).await?;
    let setup = RunSetup { recorded_bytes, ..setup };

    let live = LiveHost::new(services, loaded, clock, Some(lease));
    let dry_run = (mode == Mode::DryRun).then(|| Box::new(DryRun::new(&live, &journal)));
    let host = dry_run.as_deref().map_or(&live as &dyn Host, |dry_run| dry_run);
    let execution = Execution::new(&loaded.plan, &setup, journal, host)?;

    let timeout = loaded.workflow.definition.settings.timeout;
    let deadline_ms = timeout.map_or(u64::MAX, |timeout| started_ms + timeout.millis());
    let progress = advance(services, &execution, &live, deadline_ms).instrument(span.clone()).await;
    let transition =
        match progress.unwrap_or_else(|| Progress::Finished(execution.fail(timed_out(timeout)))) {
            Progress::Parked { wake_at_ms } => {
                Transition::park(wake_at_ms.min(deadline_ms), setup.signals.len())
            }
            Progress::Finished(outcome) => {
                span.in_scope(|| report(&setup, loaded, &outcome));
                Transition::finish(outcome)
            }
        };
    Ok((execution.take_update(), transition))
}

/// Returns `None` at the run's deadline.
async fn advance(
    services: &Services,
    execution: &Execution<'_>,
    host: &LiveHost<'_>,
    deadline_ms: u64,
) -> Option<Progress> {
    if deadline_ms <= host.now_ms() {
        return None;
    }
    let deadline = async {
        match deadline_ms {
            u64::MAX => pending().await,
            _ => host.sleep_until(deadline_ms).await,
        }
    };
    // Waiting for the drain to begin also wakes a run that sleeps in memory, so that it parks.
    let drained = async {
        services.draining.cancelled().await;
        services.giving_up.cancelled().await;
    };
    tokio::select! {
        biased;
        progress = execution.advance() => Some(progress),
        () = drained => Some(Progress::Parked { wake_at_ms: 0 }),
        () = deadline => None,
    }
}

fn timed_out(timeout: Option<Span>) -> StepError {
    let limit = timeout.map(|timeout| format!(", {timeout}")).unwrap_or_default();
    let message = format!("The run did not end within the workflow's timeout{limit}.");
    StepError::new(StepErrorCode::Timeout, message)
}

fn report(setup: &RunSetup, plan: &LoadedPlan, outcome: &Outcome) {
    let Some(error) = &outcome.error else {
        METRICS.runs_succeeded.inc();
        return;
    };
    METRICS.runs_failed.inc();
    // The message is left out, because it may quote a payload.
    let (workflow_id, step) = (plan.workflow.id, error.node_id.as_ref().map(|id| id.as_str()));
    tracing::info!(run_id = %setup.id, %workflow_id, code = %error.code, step, "run failed");
}
