//! Strict arguments: checks a value against its JSON schema at every depth, and says what to mend.
//!
//! It knows the keywords that our own schemas use. An object whose schema lists `properties` takes
//! no others unless `additionalProperties` allows them.

#[cfg(test)]
mod tests;
mod wording;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use wording::{child_path, describe, describe_type, did_you_mean, list, quote};
pub(crate) use wording::{describe_types, is_name_char};

use super::{Error, Result};
use crate::json::is_deeper_than;
use crate::limits::{Limits, exceeded};

/// Checks `value`, and mends two habits of clients in place: JSON sent as a string is decoded where
/// the schema allows no string, and an optional argument sent as `null` is dropped where it allows
/// no null.
pub fn check(schema: &Value, value: &mut Value, limits: &Limits) -> Result<()> {
    check_allowing(schema, value, limits, |_, _| false)
}

/// Like `check`, but lets pass a value for which `stands_in(value, text_is_allowed)` is true.
pub(crate) fn check_allowing(
    schema: &Value,
    value: &mut Value,
    limits: &Limits,
    stands_in: fn(&Value, bool) -> bool,
) -> Result<()> {
    Checker { root: schema, limits, stands_in }.check(schema, value, 0)
}

/// Reads a value into its type, with the path of whatever does not fit.
pub fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().iter().fold(String::new(), |path, segment| match segment {
            serde_path_to_error::Segment::Seq { index } => format!("{path}[{index}]"),
            serde_path_to_error::Segment::Unknown => path,
            named => child_path(&path, &named.to_string()),
        });
        Error::invalid(path, wording::sentence(&error.inner().to_string()))
    })
}

/// The schema of `T` in one piece, without the words that tell a caller nothing.
pub fn schema_of<T: JsonSchema>() -> Value {
    let trim = schemars::transform::RecursiveTransform(|schema: &mut schemars::Schema| {
        let Some(keywords) = schema.as_object_mut() else { return };
        keywords.retain(|keyword, value| match keyword.as_str() {
            "title" | "format" => false,
            "default" => !value.is_null(),
            _ => true,
        });
    });
    let settings = SchemaSettings::draft2020_12().with_transform(trim).with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    // Some models' APIs refuse a tool whose schema has no `properties`.
    if schema["type"] == "object" && schema.get("properties").is_none() {
        schema["properties"] = serde_json::json!({});
    }
    schema
}

/// The JSON types that a schema names. None means any.
pub(crate) fn types_of(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::Array(types) => types.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

struct Checker<'a> {
    root: &'a Value,
    limits: &'a Limits,
    stands_in: fn(&Value, bool) -> bool,
}

impl<'a> Checker<'a> {
    fn check(&self, schema: &'a Value, value: &mut Value, depth: usize) -> Result<()> {
        let choices = self.choices(schema);
        let allows = |value: &Value| choices.iter().any(|choice| has_type_for(choice, value));
        let text_is_allowed = allows(&Value::String(String::new()));
        if let Value::String(text) = value
            && !text_is_allowed
        {
            if is_deeper_than(text, self.limits.max_json_depth.saturating_sub(depth)) {
                return Err(exceeded("The nesting", "maxJsonDepth", self.limits.max_json_depth));
            }
            let fits = |decoded: &Value| allows(decoded) || (self.stands_in)(decoded, false);
            if let Some(decoded) = serde_json::from_str(text).ok().filter(fits) {
                *value = decoded;
            }
        }
        if (self.stands_in)(value, text_is_allowed) {
            return Ok(());
        }
        let fitting: Vec<_> = choices.iter().filter(|choice| has_type_for(choice, value)).collect();
        match fitting.as_slice() {
            [] => Err(wrong_type(&choices, value)),
            [only] => self.check_one(only, value, depth),
            [first, ..] => {
                for choice in &fitting {
                    let mut copy = value.clone();
                    if self.check_one(choice, &mut copy, depth).is_ok() {
                        *value = copy;
                        return Ok(());
                    }
                }
                check_listed(fitting.iter().flat_map(|choice| listed(choice)), value)?;
                self.check_one(first, value, depth)
            }
        }
    }

    /// The plain schemas that `schema` stands for, once references and unions are opened.
    fn choices(&self, schema: &'a Value) -> Vec<&'a Value> {
        if let Some(target) =
            schema["$ref"].as_str().and_then(|to| self.root.pointer(to.strip_prefix('#')?))
        {
            return self.choices(target);
        }
        match schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
            Some(choices) => choices.iter().flat_map(|choice| self.choices(choice)).collect(),
            None => vec![schema],
        }
    }

    fn check_one(&self, schema: &'a Value, value: &mut Value, depth: usize) -> Result<()> {
        if !value.is_null() {
            check_listed(listed(schema), value)?;
        }
        match value {
            Value::Object(object) => self.check_object(schema, object, depth + 1),
            Value::Array(items) => {
                check_range(schema, ["minItems", "maxItems"], items.len() as f64, " items")?;
                let Some(item_schema) = schema.get("items") else { return Ok(()) };
                items.iter_mut().enumerate().try_for_each(|(index, item)| {
                    self.check(item_schema, item, depth + 1)
                        .map_err(|error| error.within(&format!("[{index}]")))
                })
            }
            Value::String(text)
                if schema.get("minLength").or(schema.get("maxLength")).is_some() =>
            {
                check_range(
                    schema,
                    ["minLength", "maxLength"],
                    text.chars().count() as f64,
                    " characters",
                )
            }
            Value::Number(number) => {
                let float = number.as_f64().unwrap_or_default();
                if number.is_f64() && types_of(schema).contains(&"integer") && is_whole(float) {
                    *number = (float as i64).into();
                }
                check_range(schema, ["minimum", "maximum"], float, "")
            }
            _ => Ok(()),
        }
    }

    fn check_object(
        &self,
        schema: &'a Value,
        object: &mut Map<String, Value>,
        depth: usize,
    ) -> Result<()> {
        let properties = schema["properties"].as_object();
        let known: Vec<_> = properties.into_iter().flat_map(Map::keys).collect();
        let required =
            || schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let declared = |key: &str| properties.and_then(|properties| properties.get(key));
        object.retain(|key, value| {
            let allows_null =
                |schema| self.choices(schema).iter().any(|choice| has_type_for(choice, value));
            !value.is_null()
                || declared(key).is_none_or(allows_null)
                || required().any(|name| name == key)
        });
        for (key, value) in object.iter_mut() {
            match (declared(key), &schema["additionalProperties"]) {
                (Some(schema), _) | (None, schema @ Value::Object(_)) => {
                    self.check(schema, value, depth)
                }
                (None, Value::Bool(true)) => Ok(()),
                (None, Value::Null) if properties.is_none() => Ok(()),
                (None, _) => Err(wording::undeclared(key, &known)),
            }
            .map_err(|error| error.within(&child_path("", key)))?;
        }
        if let Some(key) = required().find(|key| !object.contains_key(*key)) {
            return Err(wording::missing(key, declared(key).unwrap_or(&Value::Null)));
        }
        let unit = || format!(" of these keys: {}", list(&known));
        if schema.get("minProperties").or(schema.get("maxProperties")).is_some() {
            check_range(schema, ["minProperties", "maxProperties"], object.len() as f64, &unit())?;
        }
        Ok(())
    }
}

fn has_type_for(schema: &Value, value: &Value) -> bool {
    let types = types_of(schema);
    let has = |name| types.contains(&name);
    types.is_empty()
        || match value {
            Value::Null => has("null"),
            Value::Bool(_) => has("boolean"),
            Value::String(_) => has("string"),
            Value::Array(_) => has("array"),
            Value::Object(_) => has("object"),
            Value::Number(number) => {
                has("number")
                    || has("integer") && (!number.is_f64() || number.as_f64().is_some_and(is_whole))
            }
        }
}

/// Whole, and small enough to be exact.
fn is_whole(float: f64) -> bool {
    float.fract() == 0.0 && float.abs() <= 2_f64.powi(53)
}

/// Shows no value, because the one at fault may be a credential.
fn wrong_type(choices: &[&Value], value: &Value) -> Error {
    let types: Vec<_> = choices.iter().flat_map(|choice| types_of(choice)).collect();
    let example =
        choices.iter().find_map(|choice| choice["examples"].get(0).or(listed(choice).next()));
    let example = example.map(|example| format!(", such as {example}")).unwrap_or_default();
    Error::invalid(
        "",
        format!("Expected {}{example}, not {}.", describe_types(&types), describe_type(value)),
    )
}

/// The only values that a schema allows, if it lists them.
fn listed(schema: &Value) -> impl Iterator<Item = &Value> {
    schema["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .chain(schema.get("const"))
        .filter(|value| !value.is_null())
}

fn check_listed<'a>(allowed: impl Iterator<Item = &'a Value>, value: &Value) -> Result<()> {
    let allowed: Vec<_> = allowed.collect();
    if allowed.is_empty() || allowed.contains(&value) {
        return Ok(());
    }
    Err(wording::not_listed(value, &allowed))
}

fn check_range(schema: &Value, [least, most]: [&str; 2], amount: f64, unit: &str) -> Result<()> {
    let (least, most) = (schema[least].as_f64(), schema[most].as_f64());
    if least.is_none_or(|least| amount >= least) && most.is_none_or(|most| amount <= most) {
        return Ok(());
    }
    let range = match (least, most) {
        (Some(least), Some(most)) if least == most => format!("exactly {least}"),
        (Some(least), Some(most)) => format!("from {least} to {most}"),
        (Some(least), None) => format!("at least {least}"),
        (None, most) => format!("at most {}", most.unwrap_or_default()),
    };
    Err(Error::invalid("", format!("Expected {range}{unit}, not {amount}.")))
}
