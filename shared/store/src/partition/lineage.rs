//! Where a child comes from. It bounds how deep and how often workflows call one another.

use flumen_model::crypto::fingerprint;
use flumen_model::limits::{MAX_CALL_DEPTH, describe_excess};
use flumen_model::protocol::{Result, RunId, StepError, StepErrorCode, TenantId, WorkflowId};
use flumen_model::workflow::Workflow;
use serde::{Deserialize, Serialize};

use super::run_meta::RunMeta;
use super::{Claimed, Head};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Lineage {
    pub parent: RunId,
    /// The parent waits for this run's result.
    #[serde(default)]
    pub is_awaited: bool,
    /// The run at the top, which no other called.
    first: RunId,
    /// From that run down to the parent.
    callers: Vec<Caller>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Caller {
    workflow: WorkflowId,
    /// Its concurrency lane, if it waits for the child.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lane: Option<String>,
}

/// A run that may start children.
pub struct Parent {
    pub(super) tenant: TenantId,
    pub(super) is_unreported: bool,
    /// That of a child which it waits for.
    lineage: Lineage,
}

impl Parent {
    pub fn new(claimed: &Claimed, head: &Head) -> Result<Self> {
        let (id, RunMeta { workflow, lane, .. }) =
            (claimed.lease_id.run, claimed.lease_id.meta.parsed.clone());
        let mut lineage =
            head.lineage.as_deref().cloned().unwrap_or_else(|| Lineage::only_parent(id));
        lineage.parent = id;
        lineage.callers.push(Caller { workflow, lane });
        Ok(Self {
            tenant: claimed.tenant,
            is_unreported: head.is_unreported || head.test.is_some(),
            lineage,
        })
    }

    /// `lane` is the child's own.
    pub(super) fn lineage_for(
        &self,
        child: &Workflow,
        lane: Option<&str>,
        waits: bool,
    ) -> Result<Lineage, StepError> {
        let mut lineage = Lineage { is_awaited: waits, ..self.lineage.clone() };
        if lineage.callers.len() > MAX_CALL_DEPTH {
            let message =
                describe_excess("This call", "on calls inside one another", MAX_CALL_DEPTH);
            return Err(StepError::new(StepErrorCode::LimitExceeded, message));
        }
        if !waits {
            lineage.callers.iter_mut().for_each(|caller| caller.lane = None);
        }
        let holds_lane =
            |it: &&Caller| it.workflow == child.id && lane.is_some() && it.lane.as_deref() == lane;
        let held = lineage.callers.iter().filter(holds_lane).count();
        if child
            .definition
            .settings
            .concurrency
            .as_ref()
            .is_some_and(|it| held >= it.limit as usize)
        {
            let message = "The child would wait for a concurrency key that its own callers hold while they wait \
                           for it. Use `wait: false`, or a key that differs.";
            return Err(StepError::new(StepErrorCode::ChildUnavailable, message));
        }
        Ok(lineage)
    }
}

impl Lineage {
    /// All that the history database's summary has of it.
    pub fn only_parent(parent: RunId) -> Self {
        Self { parent, is_awaited: false, first: parent, callers: Vec::new() }
    }

    /// If the call comes back to one of its callers' workflows, the name under which it is counted.
    pub fn recursion(&self, child: WorkflowId) -> Option<String> {
        let is_recursive = self.callers.iter().any(|caller| caller.workflow == child);
        is_recursive.then(|| fingerprint(&[self.first.0.as_bytes(), child.0.as_bytes()]))
    }
}
