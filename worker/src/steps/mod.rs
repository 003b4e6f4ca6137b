//! What each step type does with its rendered options.

mod code;
mod delay;
mod email;
mod http;
mod leaderboard;
mod r#loop;
mod platform_action;
mod router;
mod set;
mod stop;
mod wait;

use std::time::Duration;

use flumen_model::workflow::StepType;
use flumen_telemetry as telemetry;
use serde_json::Value;

use crate::interpreter::{Call, Fault};
use crate::outbound::Attempt;

const OUTBOUND_TIMEOUT: Duration = Duration::from_secs(30);

/// The larger futures are boxed, so that a run does not carry room for steps that it lacks.
pub(crate) async fn perform(call: &mut Call<'_>, options: Value) -> Result<Value, Fault> {
    match call.step.step_type {
        StepType::Set => Ok(set::perform(options)),
        StepType::Code => code::perform(call, options).await,
        StepType::Router => router::perform(call).await,
        StepType::Loop => Box::pin(r#loop::perform(call, options)).await,
        StepType::Delay => Box::pin(delay::perform(call, options)).await,
        StepType::Wait => Box::pin(wait::perform(call, options)).await,
        StepType::Stop => stop::perform(call, options),
        StepType::Http => Box::pin(http::perform(call, options)).await,
        StepType::Email => Box::pin(email::perform(call, options)).await,
        StepType::PlatformAction => Box::pin(platform_action::perform(call, options)).await,
        StepType::Leaderboard => Box::pin(leaderboard::perform(call, options)).await,
    }
}

async fn begin_outbound(call: &mut Call<'_>) -> Result<Attempt, Fault> {
    let effect_key = call.begin_effect().await?.key;
    let timeout = call.step.timeout.unwrap_or(OUTBOUND_TIMEOUT);
    Ok(Attempt { effect_key, timeout, traceparent: telemetry::current_traceparent() })
}
