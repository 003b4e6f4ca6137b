//! `code`: a call into the sandbox.

use flumen_model::payload::Payload;
use serde_json::Value;

use crate::step_run::{Fault, StepRun};

pub(super) async fn perform(run: &mut StepRun<'_>, options: Value) -> Result<Payload, Fault> {
    run.ask_host()?;
    run.yield_to_drain().await?;
    let outcome = run.unrecorded(run.execution.host.run_code(run.step, &options["inputs"])).await;
    run.entry.logs = outcome.logs;
    Ok(outcome.result?)
}
