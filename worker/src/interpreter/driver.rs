//! Takes a claimed run as far as it can go, then ends it or hands it back.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use flumen_model::duration::Span;
use flumen_model::protocol::{Error, Result, StepError, StepErrorCode};
use flumen_store::{Claimed, Transition};
use flumen_telemetry as telemetry;
use futures::FutureExt;
use tracing::Instrument;

use super::{Execution, Halt, LazyPlan, Plan, patiently};
use crate::Services;
use crate::dispatch::Assignment;
use crate::metrics::METRICS;

/// A sleep is spent in memory if it is short beside the cost of reading the journal again. That
/// keeps the last pass of a long loop of delays as cheap as the first.
const STAY_MS: u64 = 25;
const JOURNAL_BYTES_PER_STAY_MS: u64 = 200;
const LONGEST_STAY_MS: u64 = 30_000;

enum End {
    Finished(Option<StepError>),
    Parked { wake_at_ms: u64 },
    Lost,
}

pub(crate) async fn execute(services: Arc<Services>, plan: Arc<LazyPlan>, assignment: Assignment) {
    let Assignment { claimed, lease, mut lost, now_ms, claimed_at } = assignment;
    let id = claimed.lease_id.run;
    let prepared = tokio::select! {
        biased;
        prepared = prepare(services, &plan, claimed, now_ms) => prepared,
        _ = &mut lost => return,
    };
    let (mut execution, span) = match prepared {
        Ok(prepared) => prepared,
        // Another worker may be set up better. If none is, the run fails as crashed and can be retried.
        Err(error) => return tracing::error!(run_id = %id, %error, "cannot take up a run"),
    };
    (execution.lease, execution.claimed_at) = (Some(lease), claimed_at);
    let timeout = execution.plan.workflow.definition.settings.timeout;
    let deadline = timeout.map(|timeout| (timeout, execution.started_ms + timeout.millis()));
    let end = match deadline {
        Some((timeout, deadline_ms)) if deadline_ms <= now_ms => timed_out(timeout),
        _ => tokio::select! {
            biased;
            end = execution.advance().instrument(span.clone()) => end,
            _ = lost => End::Lost,
            () = execution.services.giving_up.cancelled() => End::Parked { wake_at_ms: 0 },
            Some(end) = time_out(&execution, deadline) => end,
        },
    };
    let transition = match end {
        End::Lost => return,
        End::Parked { wake_at_ms } => Transition::park(
            deadline.map_or(wake_at_ms, |(_, at)| at.min(wake_at_ms)),
            execution.signals.len(),
        ),
        End::Finished(error) => {
            let _entered = span.enter();
            report(&execution, error.as_ref());
            Transition::finish(execution.conclude(error))
        }
    };
    let (chunk, effects) = execution.ledger.get_mut().take_unsent();
    if let Some(lease) = execution.lease.take() {
        lease.release(chunk, effects, transition);
    }
}

async fn prepare(
    services: Arc<Services>,
    plan: &LazyPlan,
    claimed: Claimed,
    now_ms: u64,
) -> Result<(Execution, tracing::Span)> {
    let (workflow, revision, recorded_bytes) =
        (claimed.workflow, claimed.revision, claimed.recorded_bytes());
    let compile = || {
        Box::pin(async {
            let stored = patiently(|| services.store.workflow_at(workflow, revision)).await?;
            Plan::compile(
                stored.ok_or_else(|| Error::not_found(format_args!("workflow {workflow}")))?,
            )
            .map(Arc::new)
        })
    };
    let plan = Arc::clone(plan.get_or_try_init(compile).await?);
    let run = claimed.parse()?;
    let span =
        tracing::info_span!("run", run.id = %run.summary.id, workflow.id = %workflow, revision);
    if let Some(traceparent) = &run.head.traceparent {
        telemetry::adopt(&span, traceparent);
    }
    let mut execution = Execution::new(services, plan, run, now_ms)?;
    execution.ledger.get_mut().recorded_bytes = recorded_bytes;
    if execution.plan.needs_confidential() {
        Box::pin(execution.load_confidential()).await?;
    }
    Ok((execution, span))
}

impl Execution {
    async fn advance(&self) -> End {
        let draining = &self.services.draining;
        let (mut walk, mut drain) = (pin!(self.walk()), pin!(draining.cancelled().fuse()));
        poll_fn(|context| {
            if let Poll::Ready(ended) = walk.poll_unpin(context) {
                return Poll::Ready(match ended {
                    Err(Halt::LeaseLost) => End::Lost,
                    ended => End::Finished(ended.err().and_then(Halt::into_error)),
                });
            }
            // Polled only so that a drain wakes a run that sleeps in memory.
            let _ = drain.poll_unpin(context);
            let stay_until =
                || if draining.is_cancelled() { 0 } else { self.now_ms() + self.stay_ms() };
            self.strands
                .idle_until(stay_until)
                .map_or(Poll::Pending, |wake_at_ms| Poll::Ready(End::Parked { wake_at_ms }))
        })
        .await
    }

    fn stay_ms(&self) -> u64 {
        (STAY_MS + self.ledger.lock().recorded_bytes as u64 / JOURNAL_BYTES_PER_STAY_MS)
            .min(LONGEST_STAY_MS)
    }
}

async fn time_out(execution: &Execution, deadline: Option<(Span, u64)>) -> Option<End> {
    let (timeout, deadline_ms) = deadline?;
    tokio::time::sleep(Duration::from_millis(deadline_ms.saturating_sub(execution.now_ms()))).await;
    execution.ledger.lock().forget_last_words();
    Some(timed_out(timeout))
}

fn timed_out(timeout: Span) -> End {
    let message = format!("The run did not end within the workflow's timeout, {timeout}.");
    End::Finished(Some(StepError::new(StepErrorCode::Timeout, message)))
}

fn report(execution: &Execution, error: Option<&StepError>) {
    let Some(error) = error else {
        METRICS.runs_succeeded.inc();
        return;
    };
    METRICS.runs_failed.inc();
    // The message is left out, because it may quote a payload.
    let (workflow_id, step) =
        (execution.plan.workflow.id, error.node_id.as_ref().map(|id| id.as_str()));
    tracing::info!(run_id = %execution.id, %workflow_id, code = %error.code, step, "run failed");
}
