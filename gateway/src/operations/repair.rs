//! Retrying failed runs, one or many.

use flumen_model::protocol::{Action, Error, Reply, Result, Retried, RetryFrom, StepErrorCode};
use flumen_store::BulkRetry;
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
             PAY TWICE; from \"failed-step\" the steps that succeeded keep their results. Read the run and mend the \
             cause first. The same idempotencyKey gives the same new run; any other retry within ten minutes is \
             RETRY_IN_PROGRESS. Next: rai_get_run with the new runId.")
            .on_repeat(OnRepeat::HandlerDecides)
            .destructive();

    pub(crate) BULK_RETRY: OnWorkflow<RetryFilter> => Queued =
        Operation::new("rai_bulk_retry", route!(POST W "/retries"), retry_all,
            "Queues again, live, every failed run that matches and has not been retried. From \"failed-step\", steps \
             that succeeded are not repeated; from \"start\" they are, and CAN PAY TWICE. Mend the cause and try one \
             with rai_retry_run first. Next: rai_get_stats.")
            .destructive()
            .full_toolset_only();
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Retry {
    /// By default `start`.
    pub from: Option<RetryFrom>,
}

async fn retry(
    mut context: Context,
    OnWorkflow(id, OnRun(run, retry)): OnWorkflow<OnRun<Retry>>,
) -> Result<Retried> {
    let (from, idempotency_key) =
        (retry.from.unwrap_or(RetryFrom::Start), context.idempotency_key.take());
    match context.command(id, Action::Retry { run, from, idempotency_key }).await? {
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
}

fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Deserialize::deserialize(deserializer).map_err(|_| {
        de::Error::custom("expected a date, a time and a zone, such as 2027-01-31T09:00:00Z")
    })
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Queued {
    pub queued: u64,
}

async fn retry_all(
    context: Context,
    OnWorkflow(id, selection): OnWorkflow<RetryFilter>,
) -> Result<Queued> {
    let RetryFilter { since, until, batch_id, error_code, from } = selection;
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
        from: from.unwrap_or(RetryFrom::FailedStep),
    };
    Ok(Queued { queued: context.store().bulk_retry(&context.workflow(id).await?, &filter).await? })
}
