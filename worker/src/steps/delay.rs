//! `delay`: sleeps for a duration or until a time.

use flumen_model::workflow::DelayOptions;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::interpreter::{Call, Fault};

pub(super) async fn perform(call: &mut Call<'_>, options: Value) -> Result<Value, Fault> {
    let DelayOptions { duration, until } = call.decode(options)?;
    call.require_live()?;
    let wake_at_ms = match until {
        Some(until) => until.as_millisecond().max(0).unsigned_abs(),
        None => call.entry.started_at_ms + duration.map_or(0, |duration| duration.millis()),
    };
    call.note_waiting(wake_at_ms);
    call.sleep_until(wake_at_ms).await?;
    let resumed_at =
        Timestamp::from_millisecond(call.execution.now_ms().max(wake_at_ms).cast_signed());
    Ok(json!({ "resumedAt": resumed_at.unwrap_or(Timestamp::MAX) }))
}
