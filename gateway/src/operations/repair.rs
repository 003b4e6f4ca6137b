//! Seeing what has failed, and retrying or dismissing it.

use flumen_model::protocol::{
    Action, Error, Page, Permission, Reply, Result, Retried, RetryFrom, RunId, StepErrorCode,
    StepId,
};
use flumen_store::{BulkRetried, BulkRetry, FailureGroup, RetryMode, RunFilter};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{OnRun, OnWorkflow, Paged, Time, time_range};
use super::context::{Context, offset_in, unexpected_reply};
use super::operation::{OnRepeat, Operation, operations, route};

operations! {
    pub(crate) LIST_FAILURES: OnWorkflow<Paged> => Page<FailureGroup> =
        Operation::new("rai_list_failures", route!(GET W "/failures"), list_failures,
            "Groups the failed runs that have not been retried or dismissed by step and error code, the largest \
             group first. Next: rai_get_run with a `sampleRunId`, mend the cause, then rai_bulk_retry.")
            .full_toolset_only();

    pub(crate) DISMISS_FAILURES: OnWorkflow<Dismissal> => Dismissed =
        Operation::new("dismiss_failures", route!(POST W "/failures/dismiss"), dismiss,
            "Marks the unresolved failures that match as dealt with, or all of them if nothing is given. Bulk retry then \
             leaves them alone. They stay in the history, and can still be retried one by one or corrected.")
            .destructive()
            .rest_only(&[Permission::WorkflowBuilder]);

    pub(crate) RETRY_RUN: OnWorkflow<OnRun<Retry>> => Retried =
        Operation::new("rai_retry_run", route!(POST W "/runs/{runId}/retry"), retry,
            "Queues a failed run again, live, on the current revision. From \"start\" every step runs again and CAN \
             PAY TWICE; from \"failed-step\" the steps that succeeded keep their results, and a cancelled run can be resumed too. Read the run and mend the \
             cause first. The same idempotencyKey gives the same new run; any other retry within ten minutes is \
             RETRY_IN_PROGRESS. PLAN_CHANGED and OUTCOME_UNKNOWN mean that a resume might pay twice.")
            .on_repeat(OnRepeat::HandlerDecides)
            .destructive();

    pub(crate) BULK_RETRY: OnWorkflow<RetryFilter> => BulkRetried =
        Operation::new("rai_bulk_retry", route!(POST W "/retries"), retry_all,
            "Queues again, live, every failed run that matches and has not been retried. From \"failed-step\", steps \
             that succeeded are not repeated; from \"start\" they are, and CAN PAY TWICE. Runs that a resume might pay twice are `skipped`. Mend the cause and try one \
             with rai_retry_run first. Next: rai_get_stats.")
            .destructive()
            .full_toolset_only();
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Retry {
    /// By default `start`.
    pub from: Option<RetryFrom>,
    /// Resume in spite of PLAN_CHANGED or OUTCOME_UNKNOWN. Ask a person first.
    pub force: Option<bool>,
}

async fn retry(
    mut context: Context,
    OnWorkflow(id, OnRun(run, retry)): OnWorkflow<OnRun<Retry>>,
) -> Result<Retried> {
    let (from, idempotency_key) =
        (retry.from.unwrap_or(RetryFrom::Start), context.idempotency_key.take());
    let force = retry.force.unwrap_or_default();
    match context.command(id, Action::Retry { run, from, idempotency_key, force }).await? {
        Reply::Retried(retried) => Ok(retried),
        _ => Err(unexpected_reply()),
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RetryFilter {
    /// Only runs accepted from this time, such as 2027-01-31T09:00:00Z.
    pub since: Option<Time>,
    /// Only runs accepted up to this time.
    pub until: Option<Time>,
    pub batch_id: Option<String>,
    pub error_code: Option<StepErrorCode>,
    /// Only runs that failed in this step.
    pub node_id: Option<StepId>,
    /// By default `failed-step`.
    pub from: Option<RetryFrom>,
    /// Also resume the runs that would be skipped. Ask a person first.
    pub force: Option<bool>,
}

async fn retry_all(
    context: Context,
    OnWorkflow(id, selection): OnWorkflow<RetryFilter>,
) -> Result<BulkRetried> {
    let RetryFilter { since, until, batch_id, error_code, node_id, from, force } = selection;
    let filter = BulkRetry {
        accepted: time_range(since, until)?,
        batch_id,
        error_code,
        failed_step: node_id,
        mode: RetryMode::new(from.unwrap_or(RetryFrom::FailedStep), force.unwrap_or_default()),
    };
    context.store().bulk_retry(&context.workflow(id).await?, &filter).await
}

async fn list_failures(
    context: Context,
    OnWorkflow(id, page): OnWorkflow<Paged>,
) -> Result<Page<FailureGroup>> {
    let first = offset_in(page.cursor())?;
    let groups = context.store().failure_groups(&*context.workflow(id).await?).await?;
    let next = first.saturating_add(page.limit(&context));
    let next_cursor = (next < groups.len()).then(|| next.to_string());
    Ok(Page { items: groups.into_iter().take(next).skip(first).collect(), next_cursor })
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Dismissal {
    /// Only these runs. It goes with no other filter.
    #[schemars(length(max = 1000))]
    pub run_ids: Option<Vec<RunId>>,
    /// Only runs that failed in this step.
    pub node_id: Option<StepId>,
    pub error_code: Option<StepErrorCode>,
    pub batch_id: Option<String>,
    /// Only runs accepted from this time.
    pub since: Option<Time>,
    /// Only runs accepted up to this time.
    pub until: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Dismissed {
    pub dismissed: u64,
}

async fn dismiss(
    context: Context,
    OnWorkflow(id, mut which): OnWorkflow<Dismissal>,
) -> Result<Dismissed> {
    let (store, workflow) = (context.store(), context.workflow(id).await?);
    let dismissed = match which.run_ids.take() {
        Some(ids) if which == Dismissal::default() => store.dismiss_runs(&workflow, &ids).await?,
        Some(_) => return Err(Error::invalid("runIds", "Give `runIds` or filters, but not both.")),
        None => {
            let Dismissal { node_id: failed_step, error_code, batch_id, since, until, .. } = which;
            let accepted = time_range(since, until)?;
            let filter =
                RunFilter { failed_step, error_code, batch_id, accepted, ..RunFilter::default() };
            store.dismiss_failures(&workflow, filter).await?
        }
    };
    Ok(Dismissed { dismissed })
}
