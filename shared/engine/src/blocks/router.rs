//! `router`: runs the first true branch, else the fallback.
//!
//! Its choice is recorded in its output before the branch begins, and every later turn follows it.

use flumen_model::payload::Payload;
use flumen_model::protocol::StepStatus;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::{Block, BlockEdit};
use crate::journal::BranchMark;
use crate::plan::PlanBranch;
use crate::step_run::{Fault, StepRun};
use crate::{Entry, Plan, PlanStep};

const BRANCH: &str = "branch";
const BRANCH_INDEX: &str = "branchIndex";

pub(crate) struct Router;

impl Block for Router {
    fn run<'a>(&self, run: &'a mut StepRun<'_>, _: Value) -> BoxFuture<'a, Result<Payload, Fault>> {
        run_branch(run).boxed()
    }

    fn chooses(&self) -> bool {
        true
    }

    fn always_enters(&self, step: &PlanStep) -> bool {
        step.branches.iter().any(|branch| branch.when.is_none())
    }

    fn may_still_enter(&self, entry: &Entry, branch: usize, _: Option<u32>) -> bool {
        recorded_index(entry).is_none_or(|taken| taken == branch)
    }

    fn shows_output_inside(&self) -> bool {
        true
    }

    /// A router stands for its branch's last step, which may be another router.
    fn result_in(&self, output: &Payload) -> Payload {
        let mut inner = &**output;
        while inner.get(BRANCH_INDEX).is_some() && inner.get(BRANCH).is_some() {
            inner = &inner["output"];
        }
        inner.clone().into()
    }

    fn passes_on_output(&self, entry: &Entry) -> bool {
        entry.status == StepStatus::Succeeded
    }

    fn follow_edit(&self, entry: &Entry, edit: &BlockEdit<'_>) -> Option<Entry> {
        let (plan, router) = edit.new;
        let has_acted = |plan: &Plan, branch: &PlanBranch| {
            edit.journal.may_have_acted(plan.inside_branch(branch), &entry.loop_path)
        };
        let old = edit.old.and_then(|(plan, router)| {
            Some((plan, &router.branches[taken_branch(entry, edit, plan, router)?]))
        });
        let index = match old {
            Some((old_plan, old)) => counterpart(old_plan, old, plan, router),
            None => taken_branch(entry, edit, plan, router),
        };
        let is_paid = matches!(entry.branch_mark, Some(BranchMark::Paid | BranchMark::Outdated))
            || old.is_some_and(|(plan, branch)| has_acted(plan, branch))
            || index.is_some_and(|index| has_acted(plan, &router.branches[index]));

        let mut entry = entry.clone();
        entry.branch_mark = match entry.branch_mark {
            Some(BranchMark::Outdated) if !edit.is_forced => entry.branch_mark,
            _ if is_paid && (index.is_some() || !edit.is_forced) => Some(BranchMark::Paid),
            Some(BranchMark::Opened) if !edit.is_forced => entry.branch_mark,
            _ => None,
        };
        let name = match (index, old) {
            (Some(index), _) => router.branches[index].name.as_str().into(),
            (None, Some((_, deleted))) => deleted.name.as_str().into(),
            (None, None) if recorded_index(&entry).is_some() => entry.output[BRANCH].clone(),
            (None, None) => return Some(entry),
        };
        entry.output.edit(|output| (output[BRANCH], output[BRANCH_INDEX]) = (name, json!(index)));
        entry.output.keep_only_text();
        Some(entry)
    }

    fn reopen(&self, entry: &mut Entry, is_in_doubt: bool) {
        // The failure may have to stand, if a fallback has paid for it.
        if entry.failed_but_continued() && entry.failed_by_itself() {
            return entry.inherit();
        }
        let (name, index) = (entry.output[BRANCH].clone(), recorded_index(entry));
        let took_none = entry.status == StepStatus::Succeeded && name.is_null();
        let is_paid = matches!(entry.branch_mark, Some(BranchMark::Paid | BranchMark::Outdated));
        (entry.error, entry.sealed, entry.wake_at_ms, entry.attempts) = (None, None, None, 1);
        entry.is_retryable = false;
        entry.output = json!({ BRANCH: name, BRANCH_INDEX: index }).into();
        match index {
            Some(_) if !is_in_doubt => entry.status = StepStatus::Running,
            // If the branch that paid has been deleted, choosing again could pay along a second.
            None if is_paid || (took_none && !is_in_doubt) => {
                (entry.status, entry.is_inherited) = (StepStatus::Succeeded, false);
                entry.output.edit(|output| output["output"] = Value::Null);
            }
            _ => entry.inherit(),
        }
    }
}

async fn run_branch(run: &mut StepRun<'_>) -> Result<Payload, Fault> {
    let (execution, router, frame) = (run.execution, run.step, run.frame);
    let chosen = match recorded_index(&run.entry) {
        Some(index) => Some(index),
        None => choose_and_mark(run)?,
    };
    let Some((index, branch)) = chosen.and_then(|index| Some((index, router.branches.get(index)?)))
    else {
        return Ok(json!({ BRANCH: null, BRANCH_INDEX: null, "output": null }).into());
    };
    let mut output = json!({ BRANCH: branch.name, BRANCH_INDEX: index });
    run.entry.output = output.clone().into();
    run.record_running();
    execution.run_steps(&branch.steps, frame).await?;
    match execution.last_output(&branch.steps, frame) {
        Ok(last) => output["output"] = last.into_value(),
        Err(mock) => run.entry.needs_mock = Some(mock),
    }
    Ok(output.into())
}

/// In a resumed run, this also marks how the choice relates to the earlier runs'.
fn choose_and_mark(run: &mut StepRun<'_>) -> Result<Option<usize>, Fault> {
    let setup = run.execution.setup;
    let earlier = run.inherited.as_deref();
    let (mark, index) = (earlier.and_then(|it| it.branch_mark), earlier.and_then(recorded_index));
    let chosen = choose(run);
    if matches!(mark, Some(BranchMark::Paid | BranchMark::Outdated)) && index.is_some() {
        // A condition that can no longer be judged is no reason for the payment either.
        run.mark_paid(chosen.is_ok_and(|chosen| chosen == index));
        return Ok(index);
    }
    let chosen = chosen?;
    let is_new = chosen != index || mark == Some(BranchMark::Opened);
    if setup.is_resumed() && !setup.is_forced && chosen.is_some() && is_new {
        run.entry.branch_mark = Some(BranchMark::Opened);
    }
    Ok(chosen)
}

fn choose(run: &StepRun<'_>) -> Result<Option<usize>, Fault> {
    for (index, branch) in run.step.branches.iter().enumerate() {
        if let Some(when) = &branch.when
            && run.evaluate(when)?
        {
            return Ok(Some(index));
        }
    }
    Ok(run.step.branches.iter().position(|branch| branch.when.is_none()))
}

fn recorded_index(entry: &Entry) -> Option<usize> {
    entry.output.view().get(BRANCH_INDEX)?.as_u64()?.try_into().ok()
}

/// The branch that the entry records. If the router is of another revision than the entry, or an
/// error has replaced the entry's output, the steps that ran and the name tell which it is.
fn taken_branch(
    entry: &Entry,
    edit: &BlockEdit<'_>,
    plan: &Plan,
    router: &PlanStep,
) -> Option<usize> {
    let (branches, name) = (&router.branches, &entry.output.view()[BRANCH].clone());
    if name.is_null() && !entry.failed_but_continued() {
        return None;
    }
    let has_name = |branch: &PlanBranch| *name == branch.name;
    let has_acted = |branch: &PlanBranch| {
        edit.journal.may_have_acted(plan.inside_branch(branch), &entry.loop_path)
    };
    let has_begun = |branch: &PlanBranch| {
        plan.list(&branch.steps)
            .any(|step| edit.journal.get(&step.address(&entry.loop_path)).is_some())
    };
    (recorded_index(entry).filter(|index| branches.get(*index).is_some_and(has_name)))
        .or_else(|| branches.iter().position(has_acted))
        .or_else(|| branches.iter().position(has_begun))
        .or_else(|| branches.iter().position(has_name))
}

/// The branch with the same uid, or else one that has taken over steps of the old one.
fn counterpart(old_plan: &Plan, old: &PlanBranch, plan: &Plan, router: &PlanStep) -> Option<usize> {
    let shares_a_step = |branch: &PlanBranch| {
        let old_steps = old_plan.inside_branch(old);
        plan.inside_branch(branch).iter().any(|new| old_steps.iter().any(|old| old.uid == new.uid))
    };
    (router.branches.iter().position(|branch| branch.uid == old.uid))
        .or_else(|| router.branches.iter().position(shares_a_step))
}
