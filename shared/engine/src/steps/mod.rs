//! What each type of step does with its rendered options.

mod code;
mod delay;
mod member;
mod stop;
mod wait;

use flumen_model::payload::Payload;
use flumen_model::workflow::StepType;
use serde_json::Value;

use crate::Effect;
use crate::blocks::{Block, Loop, Router};
use crate::step_run::{Fault, StepRun};

/// The larger futures are boxed, so that a run does not carry room for steps that it lacks.
pub(crate) async fn perform(run: &mut StepRun<'_>, mut options: Value) -> Result<Payload, Fault> {
    match run.step.step_type {
        StepType::Set => Ok(options["value"].take().into()),
        StepType::Code => code::perform(run, options).await,
        StepType::Router => Router.run(run, options).await,
        StepType::Loop => Loop.run(run, options).await,
        StepType::Delay => Box::pin(delay::perform(run, options)).await,
        StepType::Wait => Box::pin(wait::perform(run, options)).await,
        StepType::Stop => stop::perform(run, options),
        StepType::Http => Box::pin(run.perform_effect(Effect::Http(run.decode(options)?))).await,
        StepType::Email => Box::pin(run.perform_effect(Effect::Email(run.decode(options)?))).await,
        StepType::PlatformAction | StepType::Leaderboard => {
            Box::pin(member::perform(run, options)).await
        }
    }
}
