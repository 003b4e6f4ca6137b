//! `set`: builds a value.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Kind;
use crate::protocol::arguments::schema_of;
use crate::workflow::Template;

pub(super) static KIND: Kind = Kind {
    name: "set",
    description: "Builds a value from literals and references. Output: that value, so \
                  {\"value\": {\"a\": 1}} is read as {{steps.ID.a}}.",
    schema: schema_of::<SetOptions>,
    example: || json!({ "options": { "value": { "id": "{{trigger.body.id}}", "tier": "gold" } } }),
    output: |step, _| {
        let template = step.options.get("value").and_then(|value| Template::parse(value).ok());
        template.map(|template| template.shape()).unwrap_or_default()
    },
    ..Kind::PLAIN
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct SetOptions {
    /// Any JSON.
    #[serde(default)]
    pub value: Value,
}
