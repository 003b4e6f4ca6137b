//! `wait`: holds the run until its answer comes.

use flumen_model::payload::Payload;
use flumen_model::protocol::{StepError, StepErrorCode};
use flumen_model::workflow::WaitOptions;
use serde_json::Value;

use crate::step_run::{Fault, StepRun};

pub(super) async fn perform(run: &mut StepRun<'_>, options: Value) -> Result<Payload, Fault> {
    let WaitOptions { signal: name, expires_in, .. } = run.decode(options)?;
    run.ask_host()?;
    let (execution, signals) = (run.execution, &run.execution.setup.signals);
    let expires_at_ms = run.entry.started_at_ms + expires_in.millis();
    run.entry.signal = run.entry.signal.or_else(|| {
        let (mut inbox, recorder) = (execution.inbox.lock(), execution.recorder.lock());
        inbox.take(signals, recorder.journal(), &run.entry.address(), &name, expires_at_ms)
    });
    if let Some(answer) = run.entry.signal.and_then(|index| signals.get(index)) {
        run.check_answer_still_holds(answer)?;
        return Ok(answer.data.clone());
    }
    if expires_at_ms <= execution.setup.signals_read_at_ms {
        let message = format!("No signal {name:?} came within {expires_in}.");
        return Err(StepError::new(StepErrorCode::WaitExpired, message).into());
    }
    run.record_waiting(expires_at_ms);
    match run.park_until(expires_at_ms).await? {}
}
