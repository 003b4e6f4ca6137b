//! What an edit would have done to past runs.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use super::{Revision, RunId, StepId};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// The revision that the edits were tried on. Send it with them to apply exactly this.
    pub revision: Revision,
    /// Finished live runs that were replayed.
    pub replayed: usize,
    /// Those that would have gone differently.
    pub changed: usize,
    /// Each kind of difference at each step, over all replayed runs.
    pub summary: Vec<DifferenceCount>,
    /// What the replayed runs added or subtracted, and what they would have.
    pub payouts: Vec<Payout>,
    /// Changed runs, newest first, as many as fit in a reply.
    pub runs: Vec<ChangedRun>,
    pub notes: Vec<String>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum DifferenceKind {
    /// A router would take another branch.
    Branch,
    /// Something would be sent or paid that was not.
    EffectAdded,
    /// Something that was sent or paid would not be.
    EffectRemoved,
    /// Something else would be sent or paid.
    EffectChanged,
    /// The run would end with another status or error.
    Status,
    /// The run would give another output.
    Output,
    /// The step needs an answer that the run never recorded.
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DifferenceCount {
    pub kind: DifferenceKind,
    pub node_id: Option<StepId>,
    pub runs: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Payout {
    /// A member field's write key, or `leaderboard:ID`.
    pub target: String,
    pub before: Number,
    pub after: Number,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChangedRun {
    pub run_id: RunId,
    /// The revision that it ran on. If that is old, earlier edits show as differences too.
    pub revision: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_id: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    pub differences: Vec<Difference>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    pub kind: DifferenceKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_id: Option<StepId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loop_path: Vec<u32>,
    pub before: Value,
    pub after: Value,
}
