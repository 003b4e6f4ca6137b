//! Takes a claimed run as far as it can go, then ends it or hands it back.

use std::future::pending;
use std::sync::Arc;

use flumen_engine::{DryRun, Execution, Host, JournalUpdate, Outcome, Progress, RunSetup};
use flumen_model::duration::Span;
use flumen_model::protocol::{Error, ErrorCode, Mode, Result, StepError, StepErrorCode};
use flumen_store::{Claimed, Clock, JOURNAL_MEMORY_FACTOR, Parent, RunData, StoredRun, Transition};
use flumen_telemetry as telemetry;
use tracing::Instrument;

use super::{
    LazyPlan, LiveHost, LoadedPlan, PAUSE_WHILE_UNAVAILABLE, RunIdentity, retry_while_unavailable,
};
use crate::Services;
use crate::budgets::{Account, threads};
use crate::dispatch::{Assignment, Lease};
use crate::metrics::METRICS;

/// A large run forgets its finished passes as it is read, so more than this is seldom kept.
const MOST_RESERVED_FOR_READING: usize = 128 << 20;

/// How a turn ended: the run's last commit under this lease, and its data if it is worth keeping.
struct TurnEnd {
    update: JournalUpdate,
    transition: Transition,
    parked: Option<RunData>,
}

pub(crate) async fn execute(services: Arc<Services>, plan: Arc<LazyPlan>, assignment: Assignment) {
    let (tenant, is_large) = (assignment.claimed.tenant, assignment.claimed.is_large());
    let mut work =
        Box::pin(take_and_end_turn(Arc::clone(&services), Arc::clone(&plan), assignment));
    // Compiling a plan, and reading a large run, may take long.
    let needs_pool = is_large || plan.loaded.get().is_none_or(|loaded| loaded.needs_pool);
    if !needs_pool && !plan.is_slow() {
        if threads::run_while_quick(&mut work).await {
            return plan.note_quick_run();
        }
        plan.note_slow_run();
    }
    if threads::run_in_pool(&services.budgets.run_threads, tenant, work).await {
        plan.note_quick_run();
    }
}

async fn take_and_end_turn(services: Arc<Services>, plan: Arc<LazyPlan>, assignment: Assignment) {
    let Assignment { claimed, mut lease, clock } = assignment;
    let id = claimed.lease_id.run;
    let account = Account::new(&services.budgets, claimed.tenant, claimed.lease_id.order);
    match take_turn(&services, &plan, claimed, &lease, clock, &account).await {
        Ok(TurnEnd { update, transition, parked }) => {
            let writer = lease.release(update, transition);
            parked.into_iter().for_each(|data| services.store.keep_parked(writer, data));
        }
        // Another try would end in the same way, and would only hide the reason.
        Err(error) => {
            tracing::error!(run_id = %id, %error, "cannot prepare a run");
            METRICS.runs_failed.inc();
            let message = format!("The run could not be prepared. {}", error.message);
            let error = Some(StepError::new(StepErrorCode::Internal, message));
            let outcome = Outcome { error, ..Outcome::default() };
            lease.release(JournalUpdate::default(), Transition::finish(outcome));
        }
    }
}

async fn take_turn(
    services: &Services,
    plan: &LazyPlan,
    mut claimed: Claimed,
    lease: &Lease,
    clock: Clock,
    account: &Account<'_>,
) -> Result<TurnEnd> {
    let (store, workflow, revision) = (&services.store, claimed.workflow, claimed.revision);
    let compile = || {
        Box::pin(async {
            let stored = retry_while_unavailable(|| store.workflow_at(workflow, revision)).await?;
            let stored =
                stored.ok_or_else(|| Error::not_found(format_args!("workflow {workflow}")))?;
            LoadedPlan::compile(stored, &services.budgets)
        })
    };
    let loaded = plan.loaded.get_or_try_init(compile).await?;
    let (stored_bytes, is_large) = (claimed.stored_bytes(), claimed.is_large());
    let run = match is_large {
        true => Box::pin(read_large(services, &mut claimed, loaded, account)).await?,
        false => store.read_claimed(&mut claimed, &loaded.plan).await?,
    };
    account.set_base(run.data.signal_memory());
    let span =
        tracing::info_span!("run", run.id = %run.summary.id, workflow.id = %workflow, revision);
    if let Some(traceparent) = &run.head.traceparent {
        telemetry::adopt(&span, traceparent);
    }
    let (read, started_ms) = (run.data.read, run.started_at_ms().unwrap_or(clock.redis_ms));
    let may_be_kept = is_large && run.summary.mode == Mode::Live && run.head.handovers.is_empty();
    let parent = loaded
        .calls_children
        .then(|| Parent::new(&claimed, &run.head).map(Box::new))
        .transpose()?;
    let identity = RunIdentity { parent, ..RunIdentity::of(&run) };
    let (setup, journal) = loaded.set_up(store, run, clock.redis_ms).await?;
    let setup = RunSetup { stored_bytes, ..setup };

    let live = LiveHost::new(services, loaded, clock, Some(lease), account, identity);
    let dry_run = (setup.mode == Mode::DryRun).then(|| Box::new(DryRun::new(&live, &journal)));
    let host = dry_run.as_deref().map_or(&live as &dyn Host, |dry_run| dry_run);
    let execution = Execution::new(&loaded.plan, &setup, journal, host)?;

    let timeout = loaded.workflow.definition.settings.timeout;
    let deadline_ms = timeout.map_or(u64::MAX, |timeout| started_ms + timeout.millis());
    let progress = advance(services, &execution, &live, deadline_ms).instrument(span.clone()).await;
    let progress =
        progress.unwrap_or_else(|| Progress::Finished(execution.fail(timed_out(timeout))));
    let (update, journal) = (execution.take_update(), execution.into_journal());
    Ok(match progress {
        Progress::Parked { wake_at_ms } => {
            let RunSetup { trigger, signals, .. } = setup;
            let transition = Transition::park(wake_at_ms.min(deadline_ms), signals.len());
            let parked = may_be_kept.then_some(RunData { trigger, journal, signals, read });
            TurnEnd { update, transition, parked }
        }
        Progress::Finished(outcome) => {
            span.in_scope(|| report(&setup, loaded, &outcome));
            TurnEnd { update, transition: Transition::finish(outcome), parked: None }
        }
    })
}

async fn read_large(
    services: &Services,
    claimed: &mut Claimed,
    plan: &LoadedPlan,
    account: &Account<'_>,
) -> Result<StoredRun> {
    let bytes = claimed.stored_bytes().saturating_mul(JOURNAL_MEMORY_FACTOR);
    let _memory = account.reserve(bytes.min(MOST_RESERVED_FOR_READING)).await;
    loop {
        match services.store.read_claimed(claimed, &plan.plan).await {
            Err(error) if error.code == ErrorCode::Unavailable => {
                tokio::time::sleep(PAUSE_WHILE_UNAVAILABLE).await
            }
            run => return run,
        }
    }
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
