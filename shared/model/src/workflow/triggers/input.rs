//! `input`: a run for each call by an agent, which passes text, JSON or a file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{EXAMPLE_TIME, Kind, TriggerOptions};
use crate::protocol::arguments::{decode, schema_of};
use crate::workflow::scalar::to_text;

pub(super) static KIND: Kind = Kind {
    description: "Starts a run when an agent calls the workflow as a tool (settings.exposeToAgents) \
                  with text, JSON or a file. Output: {contentType, timestamp, data}, and also \
                  `text` or `filePath`.",
    schema: schema_of::<InputOptions>,
    example: || json!({ "inputType": "json", "example": { "city": "Oslo" } }),
    read: |options| decode(options).map(TriggerOptions::Input),
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct InputOptions {
    #[serde(default)]
    pub input_type: InputType,
    /// Shown to agents. It is never used in a run that they start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub example: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum InputType {
    #[default]
    Text,
    Json,
    File,
}

impl InputOptions {
    pub(super) fn example_output(&self) -> Value {
        let text_or = |default: &'static str| self.example.as_ref().map_or(default.into(), to_text);
        match self.input_type {
            InputType::Text => {
                let text = text_or("Some text");
                json!({ "contentType": "text/plain", "timestamp": EXAMPLE_TIME, "data": text, "text": text })
            }
            InputType::Json => {
                let data = self.example.clone().unwrap_or_else(|| json!({}));
                json!({ "contentType": "application/json", "timestamp": EXAMPLE_TIME, "data": data })
            }
            InputType::File => json!({
                "contentType": "text/plain",
                "timestamp": EXAMPLE_TIME,
                "data": "The file's contents",
                "filePath": text_or("notes.txt"),
            }),
        }
    }
}
