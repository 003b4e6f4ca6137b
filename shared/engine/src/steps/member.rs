//! `platform-action` and `leaderboard`: read a member's field or score, or change it exactly once.

use serde_json::Value;

use crate::step_run::{Fault, StepRun};
use crate::{Effect, MemberOperation};

pub(super) async fn perform(run: &mut StepRun<'_>, options: Value) -> Result<Value, Fault> {
    let operation = MemberOperation::decode(run.step.step_type, options)?;
    if run.step.has_side_effect {
        return run.perform_effect(Effect::Member(operation)).await;
    }
    run.ask_host()?;
    let reading = run.unrecorded(run.execution.host.read(&operation, None)).await?;
    Ok(operation.output(reading))
}
