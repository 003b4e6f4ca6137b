//! Measuring a JSON value against limits and budgets, whether it is parsed or text.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// About what a parsed value or key takes besides its text.
const NODE_BYTES: usize = 96;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Measure {
    /// Its size as compact JSON, escapes aside.
    pub bytes: usize,
    pub depth: usize,
    /// How many values and keys it has. A list or an object counts three times, for its spare room.
    nodes: usize,
}

impl Measure {
    pub(crate) const EMPTY: Self = Self { bytes: 1, depth: 1, nodes: 3 };

    pub fn of(value: &Value) -> Self {
        Self::deserialize(value).unwrap_or_default()
    }

    /// Fails for exactly the text that would not parse, and builds nothing.
    pub fn of_text(json: &str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// About how much memory the value takes when it is parsed.
    pub fn parsed_bytes(self) -> usize {
        self.bytes + self.nodes * NODE_BYTES
    }

    /// The measure once one more value has been put directly inside.
    pub fn around(mut self, inner: Self) -> Self {
        self.add(inner);
        self
    }

    /// At least the measure of a part of this value, which has these bytes and is this many levels inside.
    pub(crate) fn of_part(self, bytes: usize, levels: usize) -> Self {
        Self { bytes, depth: self.depth.saturating_sub(levels), nodes: self.nodes.min(3 * bytes) }
    }

    fn scalar(bytes: usize) -> Self {
        Self { bytes, depth: 0, nodes: 1 }
    }

    /// Adds an item, a key or a key's value, with the mark that follows it.
    fn add(&mut self, inner: Self) {
        self.bytes += inner.bytes + 1;
        self.depth = self.depth.max(inner.depth + 1);
        self.nodes += inner.nodes;
    }
}

impl<'de> Deserialize<'de> for Measure {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::EMPTY)
    }
}

impl<'de> Visitor<'de> for Measure {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Self, E> {
        Ok(Self::scalar(4))
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Self, E> {
        Ok(Self::scalar(4))
    }

    fn visit_u64<E: Error>(self, whole: u64) -> Result<Self, E> {
        Ok(Self::scalar(whole.checked_ilog10().unwrap_or(0) as usize + 1))
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<Self, E> {
        Ok(Self::scalar(8))
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Self, E> {
        Ok(Self::scalar(8))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self::scalar(text.len() + 2))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.add(item);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            self.add(key);
            self.add(value);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_measures_as_its_value_does() {
        let text = r#"{"a": [1, 22, "x", null], "b": {"c": true}}"#;
        let measure = Measure::of_text(text).unwrap();
        assert_eq!(measure, Measure::of(&serde_json::from_str(text).unwrap()));
        assert_eq!((measure.bytes, measure.depth), (text.replace(' ', "").len(), 2));
        assert!([r#""\ud800""#, "1e999", "[1,"].iter().all(|bad| Measure::of_text(bad).is_err()));
    }
}
