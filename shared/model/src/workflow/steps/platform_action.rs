//! `platform-action`: reads or changes one field of a member.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Kind, SideEffect, invalid_option, is_given, literal};
use crate::protocol::Result;
use crate::protocol::arguments::{describe, schema_of};
use crate::workflow::references::holds_reference;
use crate::workflow::{Field, FieldType, Step, StepType, scalar};

pub(super) static KIND: Kind = Kind {
    name: "platform-action",
    description: "Reads or changes one field of a member; a change happens exactly once. `read` \
                  takes a read key (total_xp), the other actions a write key (xp). Output: \
                  {memberId, field, value}. Fails with MEMBER_NOT_FOUND.",
    schema: schema_of::<PlatformActionOptions>,
    example: || {
        json!({ "options": {
            "action": "add", "member": { "email": "{{trigger.body.email}}" }, "field": "xp", "value": 10,
        } })
    },
    side_effect: SideEffect::UnlessRead,
    output: |step, fields| {
        let value = match field_of(step, fields).map(|field| field.field_type) {
            Some(FieldType::Number) => json!(0),
            Some(FieldType::Text) => json!(""),
            Some(FieldType::Boolean) => json!(false),
            None => Value::Null,
        };
        json!({ "memberId": "", "field": "", "value": value })
    },
    check: |step, _| check_action(step, step.option_text("action") != Some("set")),
    ..Kind::PLAIN
};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct PlatformActionOptions {
    pub action: MemberAction,
    pub member: MemberRef,
    /// One of the tenant's `platformActionFields`.
    pub field: String,
    /// Required unless the action is `read`.
    #[schemars(extend("type" = ["number", "string", "boolean"]))]
    pub value: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MemberAction {
    Read,
    Add,
    Subtract,
    Set,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MemberRef {
    Email(#[serde(deserialize_with = "scalar::text")] String),
    Id(#[serde(deserialize_with = "scalar::text")] String),
}

impl JsonSchema for MemberRef {
    fn schema_name() -> Cow<'static, str> {
        "MemberRef".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "object",
            "properties": { "email": { "type": "string" }, "id": { "type": "string" } },
            "additionalProperties": false,
            "minProperties": 1,
            "maxProperties": 1,
        })
    }
}

/// The field key that a `platform-action` step names outright.
pub(in crate::workflow) fn literal_field(step: &Step) -> Option<&str> {
    let field = step.options.get("field").filter(|field| !holds_reference(field))?;
    field.as_str().filter(|_| step.step_type == StepType::PlatformAction)
}

/// The key by which this step would name `field`.
pub(in crate::workflow) fn key_for<'a>(step: &Step, field: &'a Field) -> &'a str {
    if step.has_side_effect() { &field.write_key } else { &field.read_key }
}

pub(in crate::workflow) fn field_of<'a>(step: &Step, fields: &'a [Field]) -> Option<&'a Field> {
    let key = literal_field(step)?;
    fields.iter().find(|field| key_for(step, field) == key)
}

/// Checks `action` and `value`, which a leaderboard step has too.
pub(super) fn check_action(step: &Step, is_numeric: bool) -> Result<()> {
    if step.options.get("action").is_some_and(holds_reference) {
        return Err(invalid_option(
            "action",
            "The action decides whether the step has a side effect, so it cannot be a reference. \
             Use a router to choose between steps.",
        ));
    }
    if !step.has_side_effect() {
        return Ok(());
    }
    if !is_given(step, "value") {
        return Err(invalid_option("value", "`value` is required unless the action is \"read\"."));
    }
    match literal::<Value>(step, "value")? {
        Some(value) if is_numeric && scalar::to_number(&value).is_none() => {
            Err(invalid_option("value", format!("Expected a number, not {}.", describe(&value))))
        }
        _ => Ok(()),
    }
}
