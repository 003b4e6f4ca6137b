//! Matching what a failed run did with the steps of the plan that resumes it.

use flumen_model::protocol::Uid;
use foldhash::HashSet;

use crate::{Entry, Journal, Plan, PlanStep, StepAddress};

pub(super) struct Counterparts<'a> {
    pub old_plan: Option<&'a Plan>,
    pub new_plan: &'a Plan,
    /// The blocks that hold a step which is new, has moved, or has a new prompt.
    changed_blocks: HashSet<&'a Uid>,
}

impl<'a> Counterparts<'a> {
    pub fn new(old_plan: Option<&'a Plan>, new_plan: &'a Plan) -> Self {
        let mut this = Self { old_plan, new_plan, changed_blocks: HashSet::default() };
        let changed = new_plan
            .steps()
            .iter()
            .filter(|step| this.has_moved(step) || this.has_new_prompt(step));
        let blocks = changed.flat_map(|step| new_plan.ancestors(step)).map(|block| &block.uid);
        this.changed_blocks = blocks.collect();
        this
    }

    /// Whether the old plan had the step directly inside another branch, or lacked it.
    pub fn has_moved(&self, step: &PlanStep) -> bool {
        self.old_plan.is_some_and(|old_plan| {
            let old_branch = old_plan.by_uid(&step.uid).map(|old| old_plan.branch_of(old));
            old_branch.map(|branch| branch.map(|branch| &branch.uid))
                != Some(self.new_plan.branch_of(step).map(|branch| &branch.uid))
        })
    }

    pub fn has_new_prompt(&self, step: &PlanStep) -> bool {
        self.old_plan
            .and_then(|plan| plan.by_uid(&step.uid))
            .is_some_and(|old| old.prompt != step.prompt)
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

    pub fn has_changed_inside(&self, block: &PlanStep) -> bool {
        self.changed_blocks.contains(&block.uid)
    }

    /// The side effects of the new plan that the old one lacked. Without the old plan, those may be
    /// any that the failed run did not reach.
    pub fn new_effects(&self, reached: impl Fn(&PlanStep) -> bool) -> Vec<&'a PlanStep> {
        let is_old = |step: &PlanStep| match self.old_plan {
            Some(plan) => plan.by_uid(&step.uid).is_some_and(|old| {
                old.has_side_effect && old.step_type == step.step_type && old.loops == step.loops
            }),
            None => reached(step),
        };
        self.new_plan.steps().iter().filter(|step| step.has_side_effect && !is_old(step)).collect()
    }
}
