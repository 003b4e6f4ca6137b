//! Reading JSON that comes from outside.

use serde::de::DeserializeOwned;

use crate::limits::{self, Limits};
use crate::protocol::{Error, ErrorCode, Result};

/// Parses JSON text within the nesting limit. `subject` names it in errors: "The request body".
pub fn parse<T: DeserializeOwned>(text: &str, subject: &str, limits: &Limits) -> Result<T> {
    if is_deeper_than(text, limits.max_json_depth) {
        return Err(limits::exceeded(
            &format!("{subject}'s nesting"),
            "maxJsonDepth",
            limits.max_json_depth,
        ));
    }
    serde_json::from_str(text).map_err(|error| {
        Error::new(ErrorCode::ValidationFailed, format!("{subject} is not valid JSON: {error}."))
    })
}

/// Looks at the text, so that a deep value is refused before any of it is built.
pub fn is_deeper_than(text: &str, limit: usize) -> bool {
    let mut depth = 0_usize;
    let mut in_string = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' if in_string => drop(bytes.next()),
            b'[' | b'{' if !in_string => {
                depth += 1;
                if depth > limit {
                    return true;
                }
            }
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_inside_strings_are_not_nesting() {
        assert!(!is_deeper_than(r#"[{"a": "[[\"[["}]"#, 2));
        assert!(is_deeper_than(r#"[{"a": ["\\"]}]"#, 2));
    }
}
