//! Which side effects rest on a step's outcome, through references, branches or a `stop`.

use std::collections::HashSet;

use flumen_model::protocol::StepId;
use flumen_model::workflow::{Condition, Root, StepType};

use super::{Plan, PlanStep};

impl Plan {
    pub(super) fn effects_resting_on<'a>(&'a self, id: &'a StepId) -> Vec<&'a StepId> {
        let mut spread = Spread { reached: HashSet::from([id]), ..Spread::default() };
        for step in &self.steps {
            spread.visit(step, false);
        }
        spread.effects
    }

    /// How many loops are around both steps.
    pub(super) fn shared_loops(&self, one: &StepId, other: &StepId) -> usize {
        let loops = |id| self.places.get(id).into_iter().flat_map(|place| &place.loops);
        loops(one).zip(loops(other)).take_while(|(left, right)| left == right).count()
    }
}

#[derive(Default)]
struct Spread<'a> {
    reached: HashSet<&'a StepId>,
    effects: Vec<&'a StepId>,
    /// The outcome decided whether a `stop` ran, and so whether all later steps did.
    is_past_stop: bool,
}

impl<'a> Spread<'a> {
    /// Says whether the step's output rests on the outcome.
    fn visit(&mut self, step: &'a PlanStep, is_within_reached: bool) -> bool {
        let conditions = step.branches.iter().filter_map(|branch| branch.when.as_ref());
        let mut roots = step.options.roots().chain(conditions.flat_map(Condition::roots));
        let rests = is_within_reached
            || self.is_past_stop
            || roots.any(|root| matches!(root, Root::Step(id) if self.reached.contains(id)));
        if rests && step.has_side_effect {
            self.effects.push(&step.id);
        }
        self.is_past_stop |= rests && step.step_type == StepType::Stop;
        let mut is_reached = rests || self.reached.contains(&step.id);
        for child in step.children() {
            is_reached |= self.visit(child, rests);
        }
        self.reached.extend(is_reached.then_some(&step.id));
        is_reached
    }
}
