//! A value that a tenant keeps for each member.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Field {
    /// What a `platform-action` step reads it by, such as `total_xp`.
    pub read_key: String,
    /// What a `platform-action` step changes it by, such as `xp`.
    pub write_key: String,
    #[serde(rename = "type")]
    pub field_type: FieldType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum FieldType {
    Number,
    Text,
    Boolean,
}
