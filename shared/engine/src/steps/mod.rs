//! What each type of step does with its rendered options.

mod child;
mod code;
mod delay;
mod member;
mod respond;
mod shared_data;
mod stop;
mod wait;

use flumen_model::payload::Payload;
use flumen_model::workflow::{HttpOptions, StepType};
use serde_json::Value;

use crate::Effect;
use crate::blocks::{Block, Loop, Model, Parallel, Router, Try, model};
use crate::step_run::{Fault, StepRun};

/// The larger futures are boxed, so that a run does not carry room for steps that it lacks.
pub(crate) async fn perform(run: &mut StepRun<'_>, mut options: Value) -> Result<Payload, Fault> {
    match run.step.step_type {
        StepType::Set => Ok(options["value"].take().into()),
        StepType::Code => code::perform(run, options).await,
        StepType::Router => Router.run(run, options).await,
        StepType::Loop => Loop.run(run, options).await,
        StepType::Parallel => Parallel.run(run, options).await,
        StepType::Try => Try.run(run, options).await,
        StepType::Workflow | StepType::Mcp => {
            if let Some(output) = model::withheld_call(run) {
                return Ok(output);
            }
            let result = match run.step.step_type {
                StepType::Workflow => Box::pin(child::perform(run, options)).await,
                _ => Box::pin(run.perform_call(Effect::Mcp(run.decode(options)?))).await,
            };
            if run.step.is_part { model::refusal_as_output(result) } else { result }
        }
        StepType::Model => {
            match run.frame.part_input.as_ref().and_then(|input| input.request.clone()) {
                Some(request) => Box::pin(run.perform_call(Effect::Model(request))).await,
                None => Model.run(run, options).await,
            }
        }
        StepType::State => Box::pin(shared_data::state(run, options)).await,
        StepType::Signal => Box::pin(shared_data::signal(run, options)).await,
        StepType::Respond => Box::pin(respond::perform(run, options)).await,
        StepType::Delay => Box::pin(delay::perform(run, options)).await,
        StepType::Wait => Box::pin(wait::perform(run, options)).await,
        StepType::Stop => stop::perform(run, options),
        StepType::Http => {
            let mut options: Box<HttpOptions> = run.decode(options)?;
            options.json_text = run.json_text.take();
            Box::pin(run.perform_call(Effect::Http(options))).await
        }
        StepType::Email => Box::pin(run.perform_effect(Effect::Email(run.decode(options)?))).await,
        StepType::PlatformAction | StepType::Leaderboard => {
            Box::pin(member::perform(run, options)).await
        }
    }
}
