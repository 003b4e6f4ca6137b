//! Pieces of the OpenAPI document that the operations and the other routes share.

use serde_json::{Value, json};

/// A URL cannot express null, so null is removed from a parameter's schema.
pub(super) fn parameter(location: &str, name: &str, mut schema: Value) -> Value {
    for keyword in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    json!({ "in": location, "name": name, "required": location == "path", "schema": schema })
}

pub(super) fn idempotency_header() -> Value {
    let description = "A repeat with the same key gives the first answer and does nothing more.";
    parameter("header", "Idempotency-Key", json!({ "type": "string", "description": description }))
}

pub(super) fn json_content(description: &str, schema: impl Into<Value>) -> Value {
    json!({ "description": description, "content": { "application/json": { "schema": schema.into() } } })
}
