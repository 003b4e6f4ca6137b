//! What a step's references can see.

use std::borrow::Cow;

use flumen_model::protocol::{StepId, StepStatus};
use flumen_model::workflow::{Absent, Root, Scope, StepType};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Execution;
use super::ledger::Ledger;

/// The loop passes that a step is in, outermost first.
#[derive(Clone, Default)]
pub(crate) struct Frame<'a> {
    pub(super) path: Vec<u32>,
    passes: Vec<(&'a StepId, &'a Value)>,
    /// Cancelled when another pass of one of these loops has failed.
    pub(super) abandoned: Option<&'a CancellationToken>,
}

impl<'a> Frame<'a> {
    pub fn enter(
        &self,
        id: &'a StepId,
        index: u32,
        item: &'a Value,
        abandoned: Option<&'a CancellationToken>,
    ) -> Self {
        let mut inner = Self { abandoned, ..self.clone() };
        inner.path.push(index);
        inner.passes.push((id, item));
        inner
    }

    /// A token for a loop's passes, which the failure of an outer pass cancels too.
    pub fn abandonment(&self) -> CancellationToken {
        self.abandoned.map(CancellationToken::child_token).unwrap_or_default()
    }

    /// The path of a step in these loops, if this frame is in them too.
    fn path_within(&self, loops: &[StepId]) -> Option<&[u32]> {
        let shared = self.passes.get(..loops.len())?;
        shared.iter().map(|(id, _)| *id).eq(loops).then(|| &self.path[..loops.len()])
    }

    fn level(&self, id: Option<&StepId>) -> Result<usize, Absent> {
        let level = self.passes.iter().rposition(|(each, _)| id.is_none_or(|id| id == *each));
        level.ok_or_else(|| Absent::Missing {
            known: self.passes.iter().map(|(id, _)| id.to_string()).collect(),
        })
    }
}

pub(super) struct View<'a> {
    pub execution: &'a Execution,
    pub ledger: &'a Ledger,
    pub frame: &'a Frame<'a>,
}

impl Scope for View<'_> {
    fn lookup(&self, root: &Root) -> Result<Cow<'_, Value>, Absent> {
        let Self { execution, frame, .. } = self;
        Ok(match root {
            Root::Trigger => Cow::Borrowed(&execution.trigger),
            Root::Step(id) => Cow::Borrowed(self.step_output(id)?),
            Root::LoopItem(id) => Cow::Borrowed(frame.passes[frame.level(id.as_ref())?].1),
            Root::LoopIndex(id) => Cow::Owned(frame.path[frame.level(id.as_ref())?].into()),
            Root::RunId => Cow::Owned(execution.id.to_string().into()),
            Root::Secret(_) | Root::SignalUrl(_) => Cow::Borrowed(
                execution.confidential.get(root).ok_or(Absent::Missing { known: Vec::new() })?,
            ),
        })
    }
}

impl View<'_> {
    fn step_output(&self, id: &StepId) -> Result<&Value, Absent> {
        if let Some(position) = self.position(id) {
            let entry = self.ledger.journal().at(position);
            match entry.status {
                StepStatus::Simulated | StepStatus::Skipped => {
                    return Err(Absent::Simulated(self.mock_for(position)));
                }
                // A router's choice is known inside its branch.
                StepStatus::Running if entry.step_type == StepType::Router => {
                    return Ok(self.ledger.output(position));
                }
                status if status.is_finished() => return Ok(self.ledger.output(position)),
                _ => {}
            }
        }
        if let Some(mock) = self.execution.mocks.get(id).filter(|_| self.execution.only.is_some()) {
            return Ok(mock);
        }
        let containers =
            self.execution.plan.places.get(id).into_iter().flat_map(|place| &place.containers);
        let skipped = containers
            .filter_map(|container| self.position(container))
            .find(|position| self.ledger.journal().at(*position).status == StepStatus::Skipped);
        Err(skipped.map_or_else(
            || Absent::Missing { known: self.finished_steps() },
            |position| Absent::Simulated(self.mock_for(position)),
        ))
    }

    fn position(&self, id: &StepId) -> Option<usize> {
        let path = self.frame.path_within(&self.execution.plan.places.get(id)?.loops)?;
        self.ledger.journal().position(id, path)
    }

    fn mock_for(&self, position: usize) -> StepId {
        self.ledger.missing_mock(position).unwrap_or(&self.ledger.journal().at(position).id).clone()
    }

    /// The mock without which one of the roots, a router or a loop, lacks part of its output.
    pub fn missing_mock<'r>(&self, mut roots: impl Iterator<Item = &'r Root>) -> Option<StepId> {
        roots.find_map(|root| match root {
            Root::Step(id) => self.ledger.missing_mock(self.position(id)?).cloned(),
            _ => None,
        })
    }

    fn finished_steps(&self) -> Vec<String> {
        let is_finished = |position: usize| self.ledger.journal().at(position).status.is_finished();
        let ran = self
            .execution
            .plan
            .places
            .keys()
            .filter(|id| self.position(id).is_some_and(is_finished));
        let mocked = self.execution.mocks.keys().filter(|_| self.execution.only.is_some());
        let mut known: Vec<_> = ran.chain(mocked).map(StepId::to_string).collect();
        known.sort();
        known
    }
}
