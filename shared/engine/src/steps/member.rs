//! `platform-action` and `leaderboard`: read a member's field or score, or change it exactly once.

use flumen_model::payload::Payload;
use flumen_model::protocol::StepId;
use serde_json::Value;

use crate::step_run::{Fault, StepRun};
use crate::{Effect, MemberOperation};

pub(super) async fn perform(run: &mut StepRun<'_>, options: Value) -> Result<Payload, Fault> {
    let text = Some(&options["value"]).filter(|value| value.is_string());
    let holds_credential =
        text.is_some_and(|text| run.execution.recorder.lock().scrubber.find_in(text).is_some());
    let operation = MemberOperation::decode(run.step.step_type, options)?;
    if run.step.has_side_effect {
        return run.perform_effect(Effect::Member { operation, holds_credential }).await;
    }
    run.ask_host()?;
    if let Some(mock) = skipped_write(run) {
        return Err(Fault::NeedsMock(mock));
    }
    let reading = run.unrecorded(run.execution.host.read(&operation, None)).await?;
    Ok(operation.output(reading).into())
}

/// If a dry run has skipped a write that this read might have seen, the mock that the write lacked.
fn skipped_write(run: &StepRun<'_>) -> Option<StepId> {
    let (plan, recorder) = (run.execution.plan, run.execution.recorder.lock());
    recorder.skipped.iter().find_map(|(uid, mock)| {
        let skipped = plan.by_uid(uid)?;
        let mut steps = plan.inside(skipped).iter().chain([skipped]);
        let writes = steps.any(|step| step.has_side_effect && step.step_type == run.step.step_type);
        writes.then(|| mock.clone())
    })
}
