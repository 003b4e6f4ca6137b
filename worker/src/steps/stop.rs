//! `stop`: ends the run.

use flumen_model::protocol::{StepError, StepErrorCode};
use flumen_model::workflow::{StopOptions, StopStatus};
use serde_json::Value;

use crate::interpreter::{Call, Fault, Halt};

pub(super) fn perform(call: &Call<'_>, options: Value) -> Result<Value, Fault> {
    let StopOptions { status, message } = call.decode(options)?;
    let message = message.unwrap_or_else(|| format!("Step {} stopped the run.", call.step.id));
    let error =
        (status == StopStatus::Failed).then(|| StepError::new(StepErrorCode::Stopped, message));
    Err(Halt::Ended(error).into())
}
