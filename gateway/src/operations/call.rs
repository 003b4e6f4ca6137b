//! Calling an operation. Every face comes through here, so all meet the same checks.

use std::sync::Arc;

use flumen_model::protocol::{
    Action, Command, Error, ErrorCode, Reply, RequestId, Result, TenantId, WorkflowId, arguments,
};
use flumen_model::workflow::Workflow;
use flumen_store::Store;
use serde_json::Value;

use super::idempotency;
use super::operation::{LongReply, OnRepeat, Operation};
use crate::auth::Caller;
use crate::{State, truncate};

/// The interface through which an operation was called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interface {
    Rest,
    /// A model reads the reply, so a long one is truncated.
    Mcp,
    /// A person watches a test on its page, so the call does not wait for it.
    Console,
}

/// Checks the permission, the rate limit and the arguments, in that order, then does the work.
pub(crate) async fn call(
    gateway: &State,
    caller: &Caller,
    interface: Interface,
    name: &str,
    arguments: Value,
) -> Result<Value> {
    let operation = super::find(name).ok_or_else(|| {
        Error::new(ErrorCode::NotFound, format!("There is no operation {name:.64}."))
    })?;
    let context = Context {
        gateway: gateway.clone(),
        caller: caller.clone(),
        interface,
        request_id: RequestId::mint(),
        idempotency_key: None,
    };
    let outcome = perform(operation, context, arguments).await;
    gateway.metrics.count_operation(operation.name, outcome.as_ref().err().map(|error| error.code));
    outcome
}

async fn perform(operation: &Operation, mut context: Context, mut given: Value) -> Result<Value> {
    context.caller.require_any(operation.permissions)?;
    context.caller.check_rate_limit(&context.gateway).await?;
    arguments::check(operation.input_schema(), &mut given, context.store().limits())?;
    let mut given = super::arguments::into_object(given)?;

    let hint = match operation.long_reply {
        LongReply::Truncate { hint, unless } if context.interface == Interface::Mcp => {
            let is_given = |name: &&str| given.get(*name).is_some_and(|value| !value.is_null());
            (!unless.iter().any(is_given)).then_some(hint)
        }
        _ => None,
    };
    context.idempotency_key = idempotency::take_key(&mut given)?;
    let mut reply = match (context.idempotency_key.clone(), operation.on_repeat) {
        (Some(key), OnRepeat::SavedReply | OnRepeat::RedactedReply(_)) => {
            idempotency::run_once(operation, context, &key, given).await?
        }
        _ => (operation.handler)(context, given).await?,
    };
    if let Some(hint) = hint {
        truncate::reply(&mut reply, hint);
    }
    Ok(reply)
}

/// What a handler knows besides its arguments.
pub(super) struct Context {
    pub gateway: State,
    pub caller: Caller,
    pub interface: Interface,
    /// It is the same for every attempt with one idempotency key. The ids of new records derive
    /// from it.
    pub request_id: RequestId,
    pub idempotency_key: Option<String>,
}

impl Context {
    pub fn store(&self) -> &Store {
        &self.gateway.store
    }

    pub fn tenant(&self) -> TenantId {
        self.caller.tenant.id
    }

    pub async fn workflow(&self, id: WorkflowId) -> Result<Arc<Workflow>> {
        self.store().workflow(self.tenant(), id).await
    }

    /// Sends `action` to the workflow's actor on a worker, and waits for the reply.
    pub async fn command(&self, workflow: WorkflowId, action: Action) -> Result<Reply> {
        let author = self.caller.key.name.clone();
        let command = Command {
            id: self.request_id,
            idempotent: self.idempotency_key.is_some(),
            tenant: self.tenant(),
            workflow,
            author,
            action,
        };
        self.store().send_command(command).await
    }
}

/// The error for a worker's reply that does not match the command.
pub(super) fn unexpected_reply() -> Error {
    Error::internal("A worker gave the wrong kind of reply.")
}
