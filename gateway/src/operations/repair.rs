//! Retrying failed runs, one or many.

use flumen_model::protocol::{Action, Error, Reply, Result, Retried, RetryFrom, StepErrorCode};
use flumen_store::{BulkRetried, BulkRetry, RetryMode};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::arguments::{OnRun, OnWorkflow};
use super::context::{Context, unexpected_reply};
use super::operation::{OnRepeat, Operation, operations, route};

operations! {
    pub(crate) RETRY_RUN: OnWorkflow<OnRun<Retry>> => Retried =
        Operation::new("rai_retry_run", route!(POST W "/runs/{runId}/retry"), retry,
            "Queues a failed run again, live, on the current revision. From \"start\" every step runs again and CAN \
             PAY TWICE; from \"failed-step\" the steps that succeeded keep their results, and a cancelled run can be resumed too. Read the run and mend the \
             cause first. The same idempotencyKey gives the same new run; any other retry within ten minutes is \
             RETRY_IN_PROGRESS. PLAN_CHANGED and OUTCOME_UNKNOWN mean that a resume might pay twice. Next: rai_get_run with the new runId.")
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
    #[serde(default, deserialize_with = "time")]
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// Only runs accepted up to this time.
    #[serde(default, deserialize_with = "time")]
    #[schemars(with = "Option<String>")]
    pub until: Option<Timestamp>,
    pub batch_id: Option<String>,
    pub error_code: Option<StepErrorCode>,
    /// By default `failed-step`.
    pub from: Option<RetryFrom>,
    /// Also resume the runs that would be skipped. Ask a person first.
    pub force: Option<bool>,
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Deserialize::deserialize(deserializer).map_err(|_| {
        de::Error::custom("expected a date, a time and a zone, such as 2027-01-31T09:00:00Z")
    })
}

async fn retry_all(
    context: Context,
    OnWorkflow(id, selection): OnWorkflow<RetryFilter>,
) -> Result<BulkRetried> {
    let RetryFilter { since, until, batch_id, error_code, from, force } = selection;
    if until.is_some() && since > until {
        return Err(Error::invalid(
            "until",
            "`until` is before `since`, so no run could match. Swap them.",
        ));
    }
    let filter = BulkRetry {
        since,
        until,
        batch_id,
        error_code,
        mode: RetryMode::new(from.unwrap_or(RetryFrom::FailedStep), force.unwrap_or_default()),
    };
    context.store().bulk_retry(&context.workflow(id).await?, &filter).await
}
