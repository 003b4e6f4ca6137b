//! `leaderboard`: reads a member's score, or changes it exactly once.

use serde_json::Value;

use super::platform_action::act;
use crate::interpreter::{Call, Fault};

pub(super) async fn perform(call: &mut Call<'_>, options: Value) -> Result<Value, Fault> {
    let (options, execution) = (call.decode(options)?, call.execution);
    let tenant = execution.plan.workflow.tenant;
    act(call, |effect| execution.services.store.leaderboard_action(tenant, &options, effect)).await
}
