//! Typed arguments, and those that many operations share.

use flumen_model::protocol::{
    Error, ErrorCode, Result, Revision, RunId, StepId, WorkflowId, arguments,
};
use flumen_store::{PageRequest, TimeRange};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::context::{Context, Interface};
use crate::request::parse_id;

/// An operation's arguments, which are sent as one flat JSON object. Each wrapper below decodes its
/// own field, because serde's `flatten` would lose the path of an error.
pub(crate) trait Arguments: Sized {
    fn schema() -> Value;

    fn decode(object: Map<String, Value>) -> Result<Self>;
}

impl<T: JsonSchema + DeserializeOwned> Arguments for T {
    fn schema() -> Value {
        let closed = json!({ "type": "object", "properties": {}, "additionalProperties": false });
        merge_schemas(closed, arguments::schema_of::<T>())
    }

    fn decode(object: Map<String, Value>) -> Result<Self> {
        arguments::decode(Value::Object(object))
    }
}

/// Turns typed arguments into the object that `Arguments::decode` reads, so they can be checked.
pub(crate) trait Encode {
    fn encode(self) -> Result<Map<String, Value>>;
}

impl<T: Serialize> Encode for T {
    fn encode(self) -> Result<Map<String, Value>> {
        into_object(serde_json::to_value(self).map_err(Error::internal)?)
    }
}

/// Adds the properties of `second` to `first`.
pub(super) fn merge_schemas(mut first: Value, mut second: Value) -> Value {
    if let Value::Object(properties) = second["properties"].take() {
        properties.into_iter().for_each(|(name, schema)| first["properties"][name] = schema);
    }
    let required = [&first, &second].into_iter().filter_map(|schema| schema["required"].as_array());
    let required: Vec<_> = required.flatten().cloned().collect();
    if !required.is_empty() {
        first["required"] = required.into();
    }
    first
}

pub(super) fn into_object(arguments: Value) -> Result<Map<String, Value>> {
    match arguments {
        Value::Object(object) => Ok(object),
        _ => Err(Error::new(ErrorCode::ValidationFailed, "The arguments must be a JSON object.")),
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct NoArguments {}

/// Declares a wrapper that adds one argument, of type `$wire`, to those of `T`.
macro_rules! wrapper {
    ($(#[$doc:meta])* $name:ident($kept:ty), $(#[$field:meta])* $key:literal: $wire:ty, $convert:expr) => {
        $(#[$doc])*
        pub(crate) struct $name<T = NoArguments>(pub $kept, pub T);

        const _: () = {
            #[derive(Deserialize, JsonSchema)]
            struct Own {
                $(#[$field])*
                #[serde(rename = $key)]
                value: $wire,
            }

            impl<T: Encode> Encode for $name<T> {
                fn encode(self) -> Result<Map<String, Value>> {
                    let mut object = self.1.encode()?;
                    object.insert($key.into(), json!(self.0));
                    Ok(object)
                }
            }

            impl<T: Arguments> Arguments for $name<T> {
                fn schema() -> Value {
                    merge_schemas(Own::schema(), T::schema())
                }

                fn decode(mut object: Map<String, Value>) -> Result<Self> {
                    let own = Own::decode(object.shift_remove_entry($key).into_iter().collect())?;
                    Ok(Self($convert(own.value)?, T::decode(object)?))
                }
            }
        };
    };
}

wrapper!(OnWorkflow(WorkflowId), "workflowId": String, |id: String| parse_id("workflow", &id));
wrapper!(
    InWorkflow(Option<WorkflowId>),
    "workflowId": Option<String>,
    |id: Option<String>| id.map(|id| parse_id("workflow", &id)).transpose()
);
wrapper!(OnRun(RunId), "runId": String, |id: String| parse_id("run", &id));
wrapper!(OnNode(StepId), "nodeId": StepId, as_given);
wrapper!(WithId(String), "id": String, as_given);
wrapper!(
    OnKey(String),
    /// Percent-encoded in the path.
    "key": String,
    as_given
);
wrapper!(
    OnConnection(String),
    /// Its name.
    "connection": String,
    as_given
);
wrapper!(Named(String), "name": String, as_given);
wrapper!(
    OnMember(String),
    /// An email, in any letter case, or an id.
    "member": String,
    as_given
);
wrapper!(
    AtRevision(Option<Revision>),
    /// As last read.
    "revision": Option<Revision>,
    as_given
);
wrapper!(
    Limited(Option<usize>),
    #[schemars(range(min = 1, max = 1000))]
    "limit": Option<usize>,
    as_given
);
wrapper!(
    FromCursor(Option<String>),
    /// The last page's `nextCursor`.
    "cursor": Option<String>,
    |cursor: Option<String>| as_given(cursor.filter(|cursor| !cursor.is_empty()))
);

/// The arguments of a change to a workflow, with the revision that the caller expects it to have.
pub(crate) type ChangeWorkflow<T = NoArguments> = OnWorkflow<AtRevision<T>>;

/// One page of a list.
pub(crate) type Paged<T = NoArguments> = Limited<FromCursor<T>>;

fn as_given<T>(value: T) -> Result<T> {
    Ok(value)
}

impl<T> Paged<T> {
    pub fn limit(&self, context: &Context) -> usize {
        self.0.unwrap_or(match context.interface {
            Interface::Rest => 100,
            Interface::Mcp | Interface::Console => 25,
        })
    }

    pub fn cursor(&self) -> Option<&str> {
        self.1.0.as_deref()
    }

    pub fn request(&self, context: &Context) -> PageRequest<'_> {
        PageRequest { limit: self.limit(context), cursor: self.cursor() }
    }

    pub fn filter(&self) -> &T {
        &self.1.1
    }
}

/// The argument `since` or `until`.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, JsonSchema)]
#[schemars(inline, description = "")]
pub(crate) struct Time(#[schemars(with = "String")] Timestamp);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Timestamp::deserialize(deserializer).map(Self).map_err(|_| {
            de::Error::custom("expected a date, a time and a zone, such as 2027-01-31T09:00:00Z")
        })
    }
}

pub(super) fn time_range(since: Option<Time>, until: Option<Time>) -> Result<TimeRange> {
    if until.is_some() && since > until {
        let message = "`until` is before `since`, so nothing could match. Swap them.";
        return Err(Error::invalid("until", message));
    }
    Ok(TimeRange { since: since.map(|time| time.0), until: until.map(|time| time.0) })
}

pub(crate) const IDEMPOTENCY_KEY: &str = "idempotencyKey";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct IdempotencyArgument {
    pub idempotency_key: Option<String>,
}
