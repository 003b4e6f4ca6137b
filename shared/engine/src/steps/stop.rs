//! `stop`: ends the run.

use flumen_model::payload::Payload;
use flumen_model::protocol::{StepError, StepErrorCode};
use flumen_model::workflow::{StopOptions, StopStatus};
use serde_json::Value;

use crate::step_run::{Fault, StepRun};
use crate::walk::Interruption;

pub(super) fn perform(run: &StepRun<'_>, options: Value) -> Result<Payload, Fault> {
    let StopOptions { status, message } = run.decode(options)?;
    let message = message.unwrap_or_else(|| format!("Step {} stopped the run.", run.step.id));
    let error =
        (status == StopStatus::Failed).then(|| StepError::new(StepErrorCode::Stopped, message));
    Err(Interruption::stop(error).into())
}
