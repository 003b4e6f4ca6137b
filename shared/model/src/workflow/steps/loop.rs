//! `loop`: runs its steps for each item of a list.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use super::{Children, Kind, literal};
use crate::limits::{Limits, exceeded};
use crate::protocol::Result;
use crate::protocol::arguments::{describe, schema_of};
use crate::workflow::Step;
use crate::workflow::scalar::to_number;

pub(super) static KIND: Kind = Kind {
    name: "loop",
    description: "Runs its `steps` for each item, which they read as {{loop.item}} and \
                  {{loop.index}}. Output: {results}, each pass's last output in item order.",
    schema: schema_of::<LoopOptions>,
    example: || {
        json!({
            "options": { "items": "{{trigger.body.items}}" },
            "steps": [{ "type": "set", "options": { "value": "{{loop.item}}" } }],
        })
    },
    children: Children::Steps,
    output: |_, _| json!({ "results": [] }),
    check,
    ..Kind::PLAIN
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct LoopOptions {
    /// A list, or a reference to one.
    pub items: Vec<Value>,
    /// Passes that run at once. A run has at most 1,000 in flight.
    #[serde(default = "one", deserialize_with = "count")]
    #[schemars(range(min = 1))]
    pub concurrency: u32,
}

fn one() -> u32 {
    1
}

fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let count = to_number(&value).and_then(|number| u32::try_from(number.as_u64()?).ok());
    count.filter(|count| *count > 0).ok_or_else(|| {
        de::Error::custom(format!("expected a whole number from 1, not {}", describe(&value)))
    })
}

fn check(step: &Step, limits: &Limits) -> Result<()> {
    literal::<u32>(step, "concurrency")?;
    let items = step.options.get("items").and_then(Value::as_array);
    if items.is_some_and(|items| items.len() > limits.max_loop_items) {
        return Err(exceeded("The list", "maxLoopItems", limits.max_loop_items).at("options.items"));
    }
    Ok(())
}
