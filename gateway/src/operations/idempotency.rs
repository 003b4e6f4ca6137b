//! Idempotency keys, which work in the same way for every write. A key is first bound to a request
//! id, from which the store derives whatever the write creates. So a repeat is safe even while the
//! first attempt is in progress, or after its gateway has died.

use flumen_model::crypto::fingerprint;
use flumen_model::protocol::{Error, ErrorCode, Result};
use flumen_store::RequestState;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::arguments::Arguments;
use super::call::Context;
use super::operation::{OnRepeat, Operation};
use crate::truncate;

pub(crate) const ARGUMENT: &str = "idempotencyKey";

const MAX_KEY_BYTES: usize = 255;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct IdempotencyArgument {
    idempotency_key: Option<String>,
}

pub(super) fn take_key(arguments: &mut Map<String, Value>) -> Result<Option<String>> {
    let IdempotencyArgument { idempotency_key } =
        IdempotencyArgument::decode(arguments.shift_remove_entry(ARGUMENT).into_iter().collect())?;
    if idempotency_key.as_ref().is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
        let message =
            format!("An idempotency key has 1 to {MAX_KEY_BYTES} bytes. A UUID makes a good one.");
        return Err(Error::invalid(ARGUMENT, message));
    }
    Ok(idempotency_key)
}

pub(super) async fn run_once(
    operation: &Operation,
    mut context: Context,
    key: &str,
    arguments: Map<String, Value>,
) -> Result<Value> {
    let (store, tenant) = (context.store().clone(), context.tenant());
    let mut canonical = Value::Object(arguments.clone());
    canonical.sort_all_objects();
    let fingerprint = fingerprint(&[key, operation.name, &canonical.to_string()]);
    let request = match store.begin_request(tenant, key, &fingerprint).await? {
        RequestState::Fresh(request) | RequestState::Pending(request) => request,
        RequestState::Answered(reply) => return Ok(reply),
    };
    context.request_id = request;

    let outcome = (operation.handler)(context, arguments).await;
    let recorded = match &outcome {
        Ok(reply) => {
            store.finish_request(tenant, key, request, &reply_to_save(operation, reply)).await
        }
        Err(error) if may_have_happened(error) => Ok(()),
        Err(_) => store.abandon_request(tenant, key, request).await,
    };
    // The key stays bound to its request id, so the outcome is valid and a repeat is still safe.
    if let Err(error) = recorded {
        tracing::warn!(%error, operation = operation.name, "an idempotency key was left unsettled");
    }
    outcome
}

fn reply_to_save(operation: &Operation, reply: &Value) -> Value {
    /// Saved replies are kept for a day, and a test's run can be far larger than this.
    const MAX_SAVED_BYTES: usize = 1 << 20;

    let mut kept = reply.clone();
    if let OnRepeat::RedactedReply(redact) = operation.on_repeat {
        redact(&mut kept);
    }
    truncate::value(&mut kept, MAX_SAVED_BYTES);
    kept
}

fn may_have_happened(error: &Error) -> bool {
    matches!(error.code, ErrorCode::Unavailable | ErrorCode::NoWorker | ErrorCode::Internal)
}
