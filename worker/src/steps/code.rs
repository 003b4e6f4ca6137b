//! `code`: a call into the sandbox.

use flumen_model::protocol::Error;
use serde_json::Value;

use crate::interpreter::{Call, Fault};

pub(super) async fn perform(call: &mut Call<'_>, options: Value) -> Result<Value, Fault> {
    call.recall()?;
    call.yield_to_drain().await?;
    let services = &call.execution.services;
    let source =
        call.step.source.as_ref().ok_or_else(|| Error::internal("The step has no source."))?;
    let timeout = call.step.timeout.unwrap_or(services.store.limits().code_time.0);
    let outcome = services
        .sandbox
        .run(call.execution.plan.workflow.tenant, source, &options["inputs"], timeout)
        .await;
    call.entry.logs = outcome.logs;
    outcome.result.map_err(Fault::passing)
}
