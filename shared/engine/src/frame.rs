//! The loop passes that a step is in.

use flumen_model::protocol::StepId;
use flumen_model::workflow::Absent;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{PlanStep, StepAddress};

#[derive(Clone, Default)]
pub(crate) struct Frame<'a> {
    /// The index of each pass, outermost first.
    pub path: Vec<u32>,
    /// The loop and the item of each pass.
    passes: Vec<(&'a PlanStep, &'a Value)>,
    /// It is cancelled when another pass of one of these loops has failed or stopped the run.
    pub abandoned: Option<&'a CancellationToken>,
}

impl<'a> Frame<'a> {
    pub fn enter(
        &self,
        block: &'a PlanStep,
        index: u32,
        item: &'a Value,
        abandoned: Option<&'a CancellationToken>,
    ) -> Self {
        let mut inner = Self { abandoned, ..self.clone() };
        inner.path.push(index);
        inner.passes.push((block, item));
        inner
    }

    /// A token for a loop's passes, which is also cancelled when this pass is abandoned.
    pub fn child_token(&self) -> CancellationToken {
        self.abandoned.map(CancellationToken::child_token).unwrap_or_default()
    }

    /// The address of a step as seen from here, unless it is inside a loop that this frame is not.
    pub fn address_of(&self, step: &PlanStep) -> Option<StepAddress> {
        let shared = self.passes.get(..step.loops.len())?;
        let is_within = shared.iter().map(|(block, _)| &block.uid).eq(&step.loops);
        is_within.then(|| step.address(&self.path[..shared.len()]))
    }

    /// The index and the item of the named loop's pass, or of the innermost one.
    pub fn pass(&self, id: Option<&StepId>) -> Result<(u32, &'a Value), Absent> {
        let level = self.passes.iter().rposition(|(block, _)| id.is_none_or(|id| *id == block.id));
        level.map(|level| (self.path[level], self.passes[level].1)).ok_or_else(|| Absent::Missing {
            known: self.passes.iter().map(|(block, _)| block.id.to_string()).collect(),
        })
    }
}
