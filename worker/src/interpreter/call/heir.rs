//! A step of a run that resumes a failed one, whose trigger or definition may have changed since.

use flumen_shared::protocol::{StepError, StepErrorCode, StepStatus};
use flumen_shared::store::Journal;
use flumen_shared::workflow::StepType;
use serde_json::Value;

use super::{Call, Fault};
use crate::interpreter::PlanStep;

impl Call<'_> {
    /// Whether any of `steps` may have touched the world in an earlier run.
    pub fn acted_earlier(&self, steps: &[PlanStep]) -> bool {
        let ledger = self.execution.ledger.lock();
        self.execution.resumes
            && steps.iter().any(|step| has_acted(ledger.journal(), step, &self.frame.path))
    }

    /// Renders the options. A loop that cannot go on keeps its earlier items for the next retry.
    pub(super) fn render_as_heir(&mut self) -> Result<Value, Fault> {
        let rendered = self.render();
        if !self.execution.resumes || self.step.step_type != StepType::Loop {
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

    /// Passes are known by their index, so an item that has moved would be paid again.
    fn check_paid_items(&self, journal: &Journal, earlier_items: &Value) -> Result<(), Fault> {
        let is_paid = |index: u32| {
            let pass = [&self.frame.path[..], &[index]].concat();
            let last = self.step.body.last().and_then(|last| {
                journal.get(&last.id, &pass).or_else(|| journal.provisional(&last.id, &pass))
            });
            last.is_some_and(|last| last.status == StepStatus::Succeeded)
                && has_acted(journal, self.step, &pass)
        };
        let items = &self.entry.input["items"];
        let mut earlier_items = (0..).zip(earlier_items.as_array().into_iter().flatten());
        let moved = earlier_items
            .find(|&(index, item)| items.get(index as usize) != Some(item) && is_paid(index));
        let Some((index, _)) = moved else { return Ok(()) };
        let message = format!(
            "The item at index {index} is not the one that an earlier run has acted on. Keep \
             finished items as and where they were, and correct the failed ones in place."
        );
        Err(Fault::permanent(StepError::new(StepErrorCode::ItemsChanged, message)))
    }

    /// A step without side effects keeps its result unless the correction has changed its input.
    pub(super) fn unchanged_result(&mut self) -> Option<Value> {
        if !self.execution.resumes || self.step.children().next().is_some() {
            return None;
        }
        let ledger = self.execution.ledger.lock();
        let earlier = ledger.journal().provisional(&self.step.id, &self.frame.path)?;
        let is_unchanged = earlier.status == StepStatus::Succeeded
            && earlier.step_type == self.step.step_type
            && earlier.step_type != StepType::Router
            && earlier.input == self.entry.input;
        is_unchanged.then(|| {
            self.entry.logs = earlier.logs.clone();
            earlier.output.clone()
        })
    }
}

fn has_acted(journal: &Journal, step: &PlanStep, loop_path: &[u32]) -> bool {
    journal.acted_earlier(&step.id, loop_path)
        || step.children().any(|child| has_acted(journal, child, loop_path))
}
