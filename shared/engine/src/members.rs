//! The steps on a member's fields and scores, as the engine and its hosts exchange them.

use flumen_model::protocol::{Result, arguments};
use flumen_model::workflow::{LeaderboardOptions, PlatformActionOptions, StepType};
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub enum MemberOperation {
    Field(PlatformActionOptions),
    Score(LeaderboardOptions),
}

/// One field or score of one member.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    pub member_id: String,
    /// The field's read key, or the leaderboard's id.
    pub subject: String,
    /// A number that was never set is 0, and any other value null.
    pub value: Value,
    /// `None` unless the member has a score on the leaderboard.
    pub rank: Option<u64>,
    /// What the operation does to the value, if it is a write.
    pub change: Option<ValueChange>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ValueChange {
    /// The amount is decimal text, and may be negative.
    Add(String),
    Set(Value),
}

impl MemberOperation {
    /// Reads the rendered options of a `platform-action` or `leaderboard` step.
    pub(crate) fn decode(step_type: StepType, options: Value) -> Result<Self> {
        match step_type {
            StepType::Leaderboard => arguments::decode(options).map(Self::Score),
            _ => arguments::decode(options).map(Self::Field),
        }
    }

    /// The step's output.
    pub fn output(&self, reading: Reading) -> Value {
        let Reading { member_id, value, rank, .. } = reading;
        match self {
            Self::Field(options) => {
                json!({ "memberId": member_id, "field": options.field, "value": value })
            }
            Self::Score(_) => json!({ "score": value, "rank": rank }),
        }
    }
}
