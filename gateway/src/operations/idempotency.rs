//! Idempotency keys: one mechanism for every write.
//!
//! A key is first bound to a request id, from which the store derives whatever the write makes.
//! So a repeat is safe even while the first try is under way, or after its gateway has died.

use flumen_model::crypto::fingerprint;
use flumen_model::protocol::{Error, ErrorCode, Result};
use flumen_store::RequestState;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::arguments::Arguments;
use super::call::Call;
use super::operation::{Operation, Replay};
use crate::fit;

pub(crate) const ARGUMENT: &str = "idempotencyKey";

const LONGEST_KEY: usize = 255;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Keyed {
    idempotency_key: Option<String>,
}

pub(super) fn take_key(arguments: &mut Map<String, Value>) -> Result<Option<String>> {
    let Keyed { idempotency_key } =
        Keyed::decode(arguments.shift_remove_entry(ARGUMENT).into_iter().collect())?;
    if idempotency_key.as_ref().is_some_and(|key| !(1..=LONGEST_KEY).contains(&key.len())) {
        let message =
            format!("An idempotency key has 1 to {LONGEST_KEY} bytes. A UUID makes a good one.");
        return Err(Error::invalid(ARGUMENT, message));
    }
    Ok(idempotency_key)
}

pub(super) async fn once(
    operation: &Operation,
    mut call: Call,
    key: &str,
    arguments: Map<String, Value>,
) -> Result<Value> {
    let (store, tenant) = (call.store().clone(), call.tenant());
    let mut canonical = Value::Object(arguments.clone());
    canonical.sort_all_objects();
    let fingerprint = fingerprint(&[key, operation.name, &canonical.to_string()]);
    let request = match store.begin_request(tenant, key, &fingerprint).await? {
        RequestState::Fresh(request) | RequestState::Pending(request) => request,
        RequestState::Answered(answer) => return Ok(answer),
    };
    call.request = request;

    let outcome = (operation.handler)(call, arguments).await;
    let settled = match &outcome {
        Ok(answer) => store.finish_request(tenant, key, request, &to_keep(operation, answer)).await,
        Err(error) if may_have_happened(error) => Ok(()),
        Err(_) => store.abandon_request(tenant, key, request).await,
    };
    // The key stays bound to its request id, so the outcome stands and a repeat is still safe.
    if let Err(error) = settled {
        tracing::warn!(%error, operation = operation.name, "an idempotency key was left unsettled");
    }
    outcome
}

fn to_keep(operation: &Operation, answer: &Value) -> Value {
    /// A test's run can be far larger, and an answer is kept for a day.
    const MOST_KEPT_BYTES: usize = 1 << 20;

    let mut kept = answer.clone();
    if let Replay::AnswerLess(conceal) = operation.replay {
        conceal(&mut kept);
    }
    fit::cut(&mut kept, MOST_KEPT_BYTES);
    kept
}

fn may_have_happened(error: &Error) -> bool {
    matches!(error.code, ErrorCode::Unavailable | ErrorCode::NoWorker | ErrorCode::Internal)
}
