//! Matching what a failed run did with the steps of the plan that resumes it.

use flumen_model::protocol::Uid;
use foldhash::HashSet;

use crate::{Entry, Journal, Plan, PlanStep, StepAddress};

pub(super) struct Counterparts<'a> {
    old_plan: Option<&'a Plan>,
    new_plan: &'a Plan,
    /// The blocks that hold a step which the old plan had elsewhere, or lacked.
    grown_blocks: HashSet<&'a Uid>,
}

impl<'a> Counterparts<'a> {
    pub fn new(old_plan: Option<&'a Plan>, new_plan: &'a Plan) -> Self {
        let has_moved_in = |step: &&PlanStep| {
            old_plan.is_some_and(|old_plan| {
                let old_branch = old_plan.by_uid(&step.uid).map(|old| old_plan.branch_of(old));
                old_branch.map(|branch| branch.map(|branch| &branch.uid))
                    != Some(new_plan.branch_of(step).map(|branch| &branch.uid))
            })
        };
        let moved_in = new_plan.steps().iter().filter(has_moved_in);
        let grown = moved_in.flat_map(|step| new_plan.ancestors(step)).map(|block| &block.uid);
        Self { old_plan, new_plan, grown_blocks: grown.collect() }
    }

    /// The step that an entry belongs to: the same step, of the same kind, in the same loops.
    pub fn of(&self, entry: &Entry, journal: &Journal) -> Option<&'a PlanStep> {
        let step = self.new_plan.by_uid(&entry.uid)?;
        let is_same_kind = step.step_type == entry.step_type
            && (entry.input.is_null() || step.has_side_effect == entry.has_side_effect());
        if !is_same_kind || step.loops.len() != entry.loop_path.len() {
            return None;
        }
        let old = self.old_plan.and_then(|plan| plan.by_uid(&entry.uid));
        let is_in_same_loops = match old.filter(|old| old.loops.len() == step.loops.len()) {
            Some(old) => old.loops == step.loops,
            // The entry is older than the old plan, so it is enough that those loops have run.
            None => step.loops.iter().enumerate().all(|(depth, uid)| {
                journal.position(&StepAddress::new(uid, &entry.loop_path[..depth])).is_some()
            }),
        };
        is_in_same_loops.then_some(step)
    }

    pub fn has_gained_steps(&self, block: &PlanStep) -> bool {
        self.grown_blocks.contains(&block.uid)
    }

    /// A side effect of the new plan that the old one lacked. Without the old plan, that may be any
    /// that the failed run did not reach.
    pub fn new_effect(&self, reached: impl Fn(&PlanStep) -> bool) -> Option<&'a PlanStep> {
        let is_old = |step: &PlanStep| match self.old_plan {
            Some(plan) => plan.by_uid(&step.uid).is_some_and(|old| {
                old.has_side_effect && old.step_type == step.step_type && old.loops == step.loops
            }),
            None => reached(step),
        };
        self.new_plan.steps().iter().find(|step| step.has_side_effect && !is_old(step))
    }
}
