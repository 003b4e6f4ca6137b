//! A step of a run that resumes a failed one, whose trigger or definition may have changed since.

use std::collections::HashMap;

use flumen_model::protocol::{StepError, StepErrorCode, StepStatus};
use flumen_model::workflow::StepType;
use flumen_store::{Entry, Journal};
use serde_json::Value;

use super::{Call, Fault};
use crate::interpreter::PlanStep;

impl Call<'_> {
    /// Whether any of `steps` may have touched the world in an earlier run.
    pub fn acted_earlier(&self, steps: &[PlanStep]) -> bool {
        if !self.execution.resumes() {
            return false;
        }
        let ledger = self.execution.ledger.lock();
        steps.iter().any(|step| has_acted(ledger.journal(), step, &self.frame.path))
    }

    /// Renders the options. A loop that cannot go on keeps its earlier items for the next retry.
    pub(super) fn render_as_heir(&mut self) -> Result<Value, Fault> {
        let rendered = self.render();
        if !self.execution.resumes() || self.step.step_type != StepType::Loop {
            return rendered;
        }
        let ledger = self.execution.ledger.lock();
        let Some(earlier) = ledger.journal().provisional(&self.step.id, &self.frame.path) else {
            return rendered;
        };
        let checked = rendered.and_then(|options| {
            self.check_paid_items(ledger.journal(), &earlier.input["items"]).map(|()| options)
        });
        checked.inspect_err(|_| self.entry.input = earlier.input.clone())
    }

    /// Passes are known by their index, so an item that moves would be paid again, or not at all.
    fn check_paid_items(&self, journal: &Journal, earlier_items: &Value) -> Result<(), Fault> {
        let is_paid =
            |index| has_acted(journal, self.step, &[&self.frame.path[..], &[index]].concat());
        let items = &self.entry.input["items"];
        let mut displaced = HashMap::<_, bool>::new();
        for (index, item) in unlike(earlier_items, items) {
            *displaced.entry(item).or_default() |= is_paid(index);
        }
        let moved = unlike(items, earlier_items).find(|(index, item)| {
            displaced.get(item).is_some_and(|was_paid| *was_paid || is_paid(*index))
        });
        let Some((index, _)) = moved else { return Ok(()) };
        let message = format!(
            "The item at index {index} has moved since an earlier run acted on this list. Keep \
             every item where it was, and correct the failed ones in place."
        );
        Err(Fault::permanent(StepError::new(StepErrorCode::ItemsChanged, message)))
    }

    /// A step without side effects keeps its result unless its input has changed.
    pub(super) fn unchanged_result(&mut self) -> Option<Value> {
        let earlier = self.earlier(|earlier| {
            earlier.status == StepStatus::Succeeded && earlier.input == self.entry.input
        })?;
        self.entry.logs = earlier.logs;
        Some(earlier.output)
    }

    /// A failure is not tried again once a side effect has rested on it, as a fallback does.
    pub(super) fn standing_failure(&mut self) -> Option<StepError> {
        let earlier = self.earlier(|earlier| earlier.status == StepStatus::Failed)?;
        let (plan, ledger) = (&self.execution.plan, self.execution.ledger.lock());
        let stands = plan.effects_resting_on(&self.step.id).into_iter().any(|effect| {
            let pass = &self.frame.path[..plan.shared_loops(&self.step.id, effect)];
            ledger.journal().acted_earlier(effect, pass)
        });
        let error = earlier.error.filter(|_| stands)?;
        (self.entry.input, self.entry.logs) = (earlier.input, earlier.logs);
        Some(error)
    }

    /// The step's provisional entry. A router or a loop is always gone into again.
    fn earlier(&self, is_wanted: impl Fn(&Entry) -> bool) -> Option<Entry> {
        let step_type = self.step.step_type;
        if !self.execution.resumes() || matches!(step_type, StepType::Router | StepType::Loop) {
            return None;
        }
        let ledger = self.execution.ledger.lock();
        let earlier = ledger.journal().provisional(&self.step.id, &self.frame.path);
        earlier.filter(|earlier| earlier.step_type == step_type && is_wanted(earlier)).cloned()
    }
}

/// The items of `list` that `other` does not have at the same index.
fn unlike<'a>(list: &'a Value, other: &'a Value) -> impl Iterator<Item = (u32, &'a Value)> {
    let items = (0..).zip(list.as_array().into_iter().flatten());
    items.filter(|&(index, item)| other.get(index as usize) != Some(item))
}

fn has_acted(journal: &Journal, step: &PlanStep, loop_path: &[u32]) -> bool {
    journal.acted_earlier(&step.id, loop_path)
        || step.children().any(|child| has_acted(journal, child, loop_path))
}
