//! The filters that may follow a reference's path.

use std::borrow::Cow;

use serde_json::Value;

use super::template::{MOST_RENDERED, too_large};
use crate::protocol::StepErrorCode;
use crate::protocol::arguments::describe;
use crate::workflow::scalar::{to_number, to_text};

#[derive(Clone, Debug)]
pub(in crate::workflow) enum Filter {
    Default(Value),
    Json,
    Length,
    Number,
    Lower,
    Upper,
    Trim,
}

impl Filter {
    pub const NAMES: [&str; 7] = ["default", "json", "length", "number", "lower", "upper", "trim"];

    /// A filter that takes no argument.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "json" => Self::Json,
            "length" => Self::Length,
            "number" => Self::Number,
            "lower" => Self::Lower,
            "upper" => Self::Upper,
            "trim" => Self::Trim,
            _ => return None,
        })
    }

    /// On failure, says in a clause what the filter needs.
    pub fn apply<'a>(&'a self, value: Cow<'a, Value>) -> Result<Cow<'a, Value>, String> {
        let needs = |what: &str| format!("{what}, not {}", describe(&value));
        let text = || match &*value {
            Value::String(_) | Value::Number(_) | Value::Bool(_) => Ok(to_text(&value)),
            _ => Err(needs("`lower`, `upper` and `trim` need text")),
        };
        Ok(Cow::Owned(match self {
            Self::Default(default) if value.is_null() => return Ok(Cow::Borrowed(default)),
            Self::Default(_) => return Ok(value),
            Self::Json => value.to_string().into(),
            Self::Length => match &*value {
                Value::String(text) => text.chars().count().into(),
                Value::Array(items) => items.len().into(),
                Value::Object(object) => object.len().into(),
                _ => return Err(needs("`length` needs text, a list or an object")),
            },
            Self::Number => {
                to_number(&value).ok_or_else(|| needs("`number` needs numeric text"))?.into()
            }
            Self::Lower => text()?.to_lowercase().into(),
            Self::Upper => text()?.to_uppercase().into(),
            Self::Trim => text()?.trim().into(),
        }))
    }
}

/// A missing or null value skips ahead to the first `default`, wherever that stands.
pub(super) fn apply_all<'a>(
    mut filters: &'a [Filter],
    mut value: Option<Cow<'a, Value>>,
) -> Result<Option<Cow<'a, Value>>, (StepErrorCode, String)> {
    if value.as_deref().is_none_or(Value::is_null)
        && let Some(first) = filters.iter().position(|filter| matches!(filter, Filter::Default(_)))
    {
        (filters, value) = (&filters[first..], Some(Cow::Owned(Value::Null)));
    }
    let Some(mut value) = value else { return Ok(None) };
    for filter in filters {
        value = filter.apply(value).map_err(|fault| (StepErrorCode::TypeMismatch, fault))?;
        // Each `json` can double the text by escaping it again.
        if value.as_str().is_some_and(|text| text.len() > MOST_RENDERED) {
            return Err((StepErrorCode::LimitExceeded, too_large("the text")));
        }
    }
    Ok(Some(value))
}
