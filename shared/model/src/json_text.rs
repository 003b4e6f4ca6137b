//! JSON text that is known to be valid, and taking parts of it without building values.

use std::fmt;

use serde::de::{Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::measure::Measure;

/// It has no line break, because stored values have none.
#[derive(Clone, Debug, PartialEq)]
pub struct JsonText {
    pub(crate) text: String,
    pub(crate) measure: Measure,
}

impl JsonText {
    /// Takes JSON from outside. Line breaks become spaces.
    pub fn check(json: &str) -> serde_json::Result<Self> {
        Ok(Self { measure: Measure::of_text(json)?, text: json.replace('\n', " ") })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn measure(&self) -> Measure {
        self.measure
    }

    pub fn into_string(self) -> String {
        self.text
    }
}

/// The text of an object's field or a list's item. Of repeated keys the last counts, as in parsing.
pub(crate) fn child<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    let found = serde_json::Deserializer::from_str(json).deserialize_any(Child(key));
    Some(found.ok()??.get())
}

struct Child<'a>(&'a str);

impl<'de> Visitor<'de> for Child<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((key, value)) = entries.next_entry::<String, _>()? {
            if key == self.0 {
                found = Some(value);
            }
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let Ok(index) = self.0.parse::<usize>() else { return Ok(None) };
        for _ in 0..index {
            if items.next_element::<IgnoredAny>()?.is_none() {
                return Ok(None);
            }
        }
        let found = items.next_element()?;
        while found.is_some() && items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_is_the_text_that_parsing_would_give() {
        for (json, key, expected) in [
            (r#"{"a": 1, "b": [ 2 ], "c": 3}"#, "b", Some("[ 2 ]")),
            (r#"{"a": 1, "\u0061": "last"}"#, "a", Some(r#""last""#)),
            (r#"{"a": 1}"#, "b", None),
            ("[1, {}, 3]", "1", Some("{}")),
            ("[1]", "1", None),
            ("[1]", "length", None),
            (r#""{\"a\": 1}""#, "a", None),
        ] {
            assert_eq!(child(json, key), expected, "{key} of {json}");
        }
    }
}
