//! `delay`: sleeps for a duration or until a time.

use flumen_model::payload::Payload;
use flumen_model::workflow::DelayOptions;
use serde_json::{Value, json};

use crate::journal::timestamp;
use crate::step_run::{Fault, StepRun};

pub(super) async fn perform(run: &mut StepRun<'_>, options: Value) -> Result<Payload, Fault> {
    let DelayOptions { duration, until } = run.decode(options)?;
    run.ask_host()?;
    let wake_at_ms = match until {
        Some(until) => until.as_millisecond().max(0).unsigned_abs(),
        None => run.entry.started_at_ms + duration.map_or(0, |duration| duration.millis()),
    };
    run.record_waiting(wake_at_ms);
    run.sleep_until(wake_at_ms).await?;
    Ok(json!({ "resumedAt": timestamp(run.execution.host.now_ms().max(wake_at_ms)) }).into())
}
