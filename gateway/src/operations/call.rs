//! Calling an operation. Every face comes through here, so all meet the same checks.

use std::sync::Arc;

use flumen_model::protocol::{
    Action, Command, Error, ErrorCode, Reply, RequestId, Result, TenantId, WorkflowId, arguments,
};
use flumen_model::workflow::Workflow;
use flumen_store::Store;
use serde_json::Value;

use super::idempotency;
use super::operation::{Operation, Overflow, Replay};
use crate::auth::Caller;
use crate::{State, fit};

/// Who will read the reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Face {
    Rest,
    /// A model, so long replies are cut.
    Mcp,
    /// A person, who watches a test on its page rather than waiting for it.
    Console,
}

/// Checks the permission, the rate limit and the arguments, in that order, then does the work.
pub(crate) async fn call(
    gateway: &State,
    caller: &Caller,
    face: Face,
    name: &str,
    arguments: Value,
) -> Result<Value> {
    let operation = super::find(name).ok_or_else(|| {
        Error::new(ErrorCode::NotFound, format!("There is no operation {name:.64}."))
    })?;
    let call = Call {
        gateway: gateway.clone(),
        caller: caller.clone(),
        face,
        request: RequestId::mint(),
        idempotency_key: None,
    };
    let outcome = perform(operation, call, arguments).await;
    gateway.metrics.count_operation(operation.name, outcome.as_ref().err().map(|error| error.code));
    outcome
}

async fn perform(operation: &Operation, mut call: Call, mut given: Value) -> Result<Value> {
    call.caller.require_any(operation.permissions)?;
    call.caller.take_turn(&call.gateway).await?;
    arguments::check(operation.input_schema(), &mut given, call.store().limits())?;
    let mut given = super::arguments::into_object(given)?;

    let rest = match operation.overflow {
        Overflow::Cut { rest, unless } if call.face == Face::Mcp => {
            let is_given = |name: &&str| given.get(*name).is_some_and(|value| !value.is_null());
            (!unless.iter().any(is_given)).then_some(rest)
        }
        _ => None,
    };
    call.idempotency_key = idempotency::take_key(&mut given)?;
    let mut answer = match (call.idempotency_key.clone(), operation.replay) {
        (Some(key), Replay::Answer | Replay::AnswerLess(_)) => {
            idempotency::once(operation, call, &key, given).await?
        }
        _ => (operation.handler)(call, given).await?,
    };
    if let Some(rest) = rest {
        fit::reply(&mut answer, rest);
    }
    Ok(answer)
}

/// What a handler knows besides its arguments.
pub(super) struct Call {
    pub gateway: State,
    pub caller: Caller,
    pub face: Face,
    /// The same for every try under one idempotency key. New things take their ids from it.
    pub request: RequestId,
    pub idempotency_key: Option<String>,
}

impl Call {
    pub fn store(&self) -> &Store {
        &self.gateway.store
    }

    pub fn tenant(&self) -> TenantId {
        self.caller.tenant.id
    }

    pub async fn workflow(&self, id: WorkflowId) -> Result<Arc<Workflow>> {
        self.store().workflow(self.tenant(), id).await
    }

    /// Has the workflow's actor, on a worker, carry out `action`.
    pub async fn command(&self, workflow: WorkflowId, action: Action) -> Result<Reply> {
        let author = self.caller.key.name.clone();
        let command = Command {
            id: self.request,
            idempotent: self.idempotency_key.is_some(),
            tenant: self.tenant(),
            workflow,
            author,
            action,
        };
        self.store().send_command(command).await
    }
}

/// For a reply that does not go with its command.
pub(super) fn unexpected() -> Error {
    Error::internal("A worker gave the wrong kind of reply.")
}
