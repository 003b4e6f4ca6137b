//! `router`: the first true branch, else the fallback.

use serde_json::{Value, json};

use crate::interpreter::{Call, Fault};

pub(super) async fn perform(call: &mut Call<'_>) -> Result<Value, Fault> {
    // Choosing again could pay along a second branch.
    let paid = call.step.branches.iter().position(|branch| call.acted_earlier(&branch.steps));
    let chosen = match chosen_earlier(call).or(paid) {
        Some(index) => Some(index),
        None => choose(call)?,
    };
    let Some(index) = chosen else {
        return Ok(json!({ "branch": null, "branchIndex": null, "output": null }));
    };
    let branch = &call.step.branches[index];
    call.entry.output = json!({ "branch": branch.name, "branchIndex": index });
    call.note_running();
    call.execution.run_steps(&branch.steps, call.frame).await?;
    let mut output = call.entry.output.clone();
    match call.execution.last_output(&branch.steps, call.frame) {
        Ok(last) => output["output"] = last,
        Err(simulated) => call.missing_mock = Some(simulated),
    }
    Ok(output)
}

/// A retry runs the current revision, in which the branch may have moved or been renamed.
fn chosen_earlier(call: &Call<'_>) -> Option<usize> {
    let name = call.entry.output.get("branch")?;
    let branches = || call.step.branches.iter();
    let index =
        call.entry.output["branchIndex"].as_u64().and_then(|index| usize::try_from(index).ok());
    let begun = branches().position(|branch| call.execution.has_begun(&branch.steps, call.frame));
    let in_place = index
        .filter(|index| call.step.branches.get(*index).is_some_and(|branch| *name == branch.name));
    in_place.or(begun).or_else(|| branches().position(|branch| *name == branch.name))
}

fn choose(call: &Call<'_>) -> Result<Option<usize>, Fault> {
    for (index, branch) in call.step.branches.iter().enumerate() {
        if let Some(when) = &branch.when
            && call.evaluate(when)?
        {
            return Ok(Some(index));
        }
    }
    Ok(call.step.branches.iter().position(|branch| branch.when.is_none()))
}
