//! `wait`: holds the run until a signal comes.

use flumen_model::protocol::{StepError, StepErrorCode};
use flumen_model::workflow::WaitOptions;
use serde_json::Value;

use crate::interpreter::{Call, Fault};

pub(super) async fn perform(call: &mut Call<'_>, options: Value) -> Result<Value, Fault> {
    let WaitOptions { signal, expires_in } = call.decode(options)?;
    call.require_live()?;
    if let Some(data) = call.take_signal(&signal) {
        return Ok(data);
    }
    let expires_at_ms = call.entry.started_at_ms + expires_in.millis();
    if expires_at_ms <= call.signals_known_until_ms() {
        let message = format!("No signal {signal:?} came within {expires_in}.");
        return Err(Fault::permanent(StepError::new(StepErrorCode::WaitExpired, message)));
    }
    call.note_waiting(expires_at_ms);
    match call.leave_until(expires_at_ms).await? {}
}
