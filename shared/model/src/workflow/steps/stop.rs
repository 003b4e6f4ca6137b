//! `stop`: ends a run early.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Kind;
use crate::protocol::arguments::schema_of;
use crate::workflow::references::TextForm;

pub(super) static KIND: Kind = Kind {
    name: "stop",
    description: "Ends the whole run, as succeeded, or as failed with the code STOPPED.",
    schema: schema_of::<StopOptions>,
    example: || json!({ "options": { "status": "failed", "message": "The order has no items." } }),
    text_forms: &[("message", TextForm::Plain)],
    ..Kind::PLAIN
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct StopOptions {
    #[serde(default)]
    pub status: StopStatus,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StopStatus {
    #[default]
    Succeeded,
    Failed,
}
