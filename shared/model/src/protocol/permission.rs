//! What a key may do.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "camelCase")]
#[value(rename_all = "camelCase")]
pub enum Permission {
    WorkflowBuilder,
    AgentRunner,
    EventIngest,
    Members,
    Admin,
    ApiDocs,
}

impl Permission {
    pub const ALL: [Self; 6] = [
        Self::WorkflowBuilder,
        Self::AgentRunner,
        Self::EventIngest,
        Self::Members,
        Self::Admin,
        Self::ApiDocs,
    ];
}

impl fmt::Display for Permission {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
