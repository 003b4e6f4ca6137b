//! The gateway's operations, over REST and MCP.

mod access;
mod bad_input;
mod credentials;
mod faces;
mod idempotency;
mod mcp;
mod reference;
mod revisions;
mod server;
mod tenant_data;

use flumen_tests::*;

const FULL_MCP: &str = "/v1/workflow-builder/data-workflows/mcp?toolset=full";

fn set(id: &str, value: Value) -> Value {
    json!({ "id": id, "type": "set", "options": { "value": value } })
}

fn behind_webhook(steps: Value) -> Value {
    json!({ "name": "Test", "trigger": { "type": "webhook" }, "steps": steps })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

/// One field of each item of an array.
fn each(items: &Value, field: &str) -> Value {
    items.as_array().expect("an array").iter().map(|item| item[field].clone()).collect()
}
