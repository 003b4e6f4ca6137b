//! Idempotency keys, which work in the same way for every write. A key is first bound to a request
//! id, from which the store derives whatever the write creates. So a repeat is safe even while the
//! first attempt is in progress, or after its gateway has died.

use flumen_model::crypto::fingerprint;
use flumen_model::protocol::{Error, ErrorCode, Result};
use flumen_store::RequestState;
use serde_json::{Map, Value};

use super::arguments::{Arguments, IDEMPOTENCY_KEY, IdempotencyArgument};
use super::context::Context;
use super::operation::{AnyReply, BoxedHandler, Entry, OnRepeat};
use crate::truncate;

const MAX_KEY_BYTES: usize = 255;

pub(super) enum Outcome {
    /// The handler ran and gave this reply.
    Ran(Box<dyn AnyReply>),
    /// The idempotency key had been used, and this is the reply that was saved for it.
    Repeated(Value),
}

pub(super) fn take_key(arguments: &mut Map<String, Value>) -> Result<Option<String>> {
    let IdempotencyArgument { idempotency_key } = IdempotencyArgument::decode(
        arguments.shift_remove_entry(IDEMPOTENCY_KEY).into_iter().collect(),
    )?;
    if idempotency_key.as_ref().is_some_and(|key| !(1..=MAX_KEY_BYTES).contains(&key.len())) {
        let message =
            format!("An idempotency key has 1 to {MAX_KEY_BYTES} bytes. A UUID makes a good one.");
        return Err(Error::invalid(IDEMPOTENCY_KEY, message));
    }
    Ok(idempotency_key)
}

pub(super) async fn run_once(
    operation: &Entry,
    handler: &BoxedHandler<Context>,
    mut context: Context,
    key: &str,
    arguments: Map<String, Value>,
) -> Result<Outcome> {
    let (store, tenant) = (context.store().clone(), context.tenant());
    let mut canonical = Value::Object(arguments.clone());
    canonical.sort_all_objects();
    let fingerprint = fingerprint(&[key, operation.name, &canonical.to_string()]);
    let request = match store.begin_request(tenant, key, &fingerprint).await? {
        RequestState::Fresh(request) | RequestState::Pending(request) => request,
        RequestState::Answered(reply) => return Ok(Outcome::Repeated(reply)),
    };
    context.request_id = request;

    let outcome = handler(context, arguments).await;
    let recorded = match &outcome {
        Ok(reply) => {
            store
                .finish_request(tenant, key, request, &reply_to_save(operation, reply.to_json()?))
                .await
        }
        Err(error) if may_have_happened(error) => Ok(()),
        Err(_) => store.abandon_request(tenant, key, request).await,
    };
    // The key stays bound to its request id, so the outcome is valid and a repeat is still safe.
    if let Err(error) = recorded {
        tracing::warn!(%error, operation = operation.name, "an idempotency key was left unsettled");
    }
    outcome.map(Outcome::Ran)
}

fn reply_to_save(operation: &Entry, mut reply: Value) -> Value {
    /// Saved replies are kept for a day, and a test's run can be far larger than this.
    const MAX_SAVED_BYTES: usize = 1 << 20;

    if let OnRepeat::RedactedReply(redact) = operation.on_repeat {
        redact(&mut reply);
    }
    truncate::value(&mut reply, MAX_SAVED_BYTES);
    reply
}

fn may_have_happened(error: &Error) -> bool {
    matches!(error.code, ErrorCode::Unavailable | ErrorCode::NoWorker | ErrorCode::Internal)
}
