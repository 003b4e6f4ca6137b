//! Measuring a value against the limits on what a run may record.

use serde_json::Value;

/// A value's size as JSON, escapes aside, and its nesting.
#[derive(Clone, Copy, Default)]
pub(crate) struct Measure {
    pub bytes: usize,
    pub depth: usize,
}

impl Measure {
    pub fn of(value: &Value) -> Self {
        let nest = |all: Self, (key_bytes, inner): (usize, &Value)| {
            let inner = Self::of(inner);
            Self {
                bytes: all.bytes + key_bytes + inner.bytes + 1,
                depth: all.depth.max(inner.depth + 1),
            }
        };
        let empty = Self { bytes: 1, depth: 1 };
        let bytes = match value {
            Value::Array(items) => return items.iter().map(|item| (0, item)).fold(empty, nest),
            Value::Object(entries) => {
                return entries.iter().map(|(key, entry)| (key.len() + 3, entry)).fold(empty, nest);
            }
            Value::String(text) => text.len() + 2,
            Value::Number(number) => {
                number.as_u64().map_or(8, |whole| whole.checked_ilog10().unwrap_or(0) as usize + 1)
            }
            Value::Null | Value::Bool(_) => 4,
        };
        Self { bytes, depth: 0 }
    }
}
