//! `leaderboard`: reads or changes a member's score.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::platform_action::{MemberRef, check_action};
use super::{Kind, SideEffect};
use crate::protocol::arguments::schema_of;
use crate::workflow::references::holds_reference;
use crate::workflow::{Step, StepType};

pub(super) static KIND: Kind = Kind {
    name: "leaderboard",
    description: "Reads or changes a member's score on one of the tenant's leaderboards; a change \
                  happens exactly once. Output: {score, rank}.",
    schema: schema_of::<LeaderboardOptions>,
    example: || {
        json!({ "options": {
            "leaderboardId": "{{trigger.body.leaderboardId}}",
            "action": "add",
            "member": { "email": "{{trigger.body.email}}" },
            "value": 5,
        } })
    },
    side_effect: SideEffect::UnlessRead,
    output: |_, _| json!({ "score": 0, "rank": 0 }),
    check: |step, _| check_action(step, true),
    ..Kind::PLAIN
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct LeaderboardOptions {
    pub leaderboard_id: String,
    pub action: LeaderboardAction,
    pub member: MemberRef,
    /// Required unless the action is `read`.
    #[schemars(with = "Option<serde_json::Number>")]
    pub value: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LeaderboardAction {
    Read,
    Add,
    Set,
}

pub(in crate::workflow) fn literal_id(step: &Step) -> Option<&str> {
    let id = step.options.get("leaderboardId").filter(|id| !holds_reference(id))?;
    id.as_str().filter(|_| step.step_type == StepType::Leaderboard)
}
