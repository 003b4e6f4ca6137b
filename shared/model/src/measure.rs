//! Measuring a JSON value against limits and budgets, whether it is parsed or text.

use std::fmt;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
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
    /// An object may have a key twice, which only text can. Readers disagree on what that means.
    pub(crate) may_repeat_keys: bool,
}

impl Measure {
    pub(crate) const EMPTY: Self = Self { bytes: 1, depth: 1, nodes: 3, may_repeat_keys: false };

    pub fn of(value: &Value) -> Self {
        Measuring(None).deserialize(value).unwrap_or_default()
    }

    /// Fails for exactly the text that would not parse, and builds nothing.
    pub fn of_text(json: &str) -> serde_json::Result<Self> {
        let (mut reader, mut keys) = (serde_json::Deserializer::from_str(json), Vec::new());
        let measure = Measuring(Some(&mut keys)).deserialize(&mut reader)?;
        reader.end().map(|()| measure)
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
        Self {
            bytes,
            depth: self.depth.saturating_sub(levels),
            nodes: self.nodes.min(3 * bytes),
            ..self
        }
    }

    fn scalar(bytes: usize) -> Self {
        Self { bytes, depth: 0, nodes: 1, may_repeat_keys: false }
    }

    /// Adds an item, a key or a key's value, with the mark that follows it.
    fn add(&mut self, inner: Self) {
        self.bytes += inner.bytes + 1;
        self.depth = self.depth.max(inner.depth + 1);
        self.nodes += inner.nodes;
        self.may_repeat_keys |= inner.may_repeat_keys;
    }
}

/// For text, it has the hashes of the keys so far of each object that it is inside.
struct Measuring<'a>(Option<&'a mut Vec<u64>>);

impl Measuring<'_> {
    fn inner(&mut self) -> Measuring<'_> {
        Measuring(self.0.as_deref_mut())
    }
}

impl<'de> DeserializeSeed<'de> for Measuring<'_> {
    type Value = Measure;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Measure, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Measuring<'_> {
    type Value = Measure;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Measure, E> {
        Ok(Measure::scalar(4))
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Measure, E> {
        Ok(Measure::scalar(4))
    }

    fn visit_u64<E: Error>(self, whole: u64) -> Result<Measure, E> {
        Ok(Measure::scalar(whole.checked_ilog10().unwrap_or(0) as usize + 1))
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<Measure, E> {
        Ok(Measure::scalar(8))
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Measure, E> {
        Ok(Measure::scalar(8))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Measure, E> {
        Ok(Measure::scalar(text.len() + 2))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Measure, A::Error> {
        let mut measure = Measure::EMPTY;
        while let Some(item) = items.next_element_seed(self.inner())? {
            measure.add(item);
        }
        Ok(measure)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Measure, A::Error> {
        let (mut measure, first) = (Measure::EMPTY, self.0.as_ref().map_or(0, |keys| keys.len()));
        while let Some(key) = entries.next_key_seed(Key(self.inner()))? {
            measure.add(key);
            measure.add(entries.next_value_seed(self.inner())?);
        }
        if let Some(keys) = self.0 {
            keys[first..].sort_unstable();
            measure.may_repeat_keys |= keys[first..].windows(2).any(|pair| pair[0] == pair[1]);
            keys.truncate(first);
        }
        Ok(measure)
    }
}

struct Key<'a>(Measuring<'a>);

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = Measure;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Measure, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = Measure;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_str<E: Error>(mut self, key: &str) -> Result<Measure, E> {
        if let Some(keys) = &mut self.0.0 {
            keys.push(FixedState::default().hash_one(key));
        }
        self.0.visit_str(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_repeated_only_within_one_object() {
        for (text, repeats) in [
            (r#"{"a": {"a": 1, "b": 2}, "b": [{"b": 1}, {"b": 2}]}"#, false),
            (r#"[1, {"a": {"x": 1}, "b": 2, "\u0061": 3}]"#, true),
        ] {
            assert_eq!(Measure::of_text(text).unwrap().may_repeat_keys, repeats, "{text}");
        }
    }

    #[test]
    fn text_measures_as_its_value_does() {
        let text = r#"{"a": [1, 22, "x", null], "b": {"c": true}}"#;
        let measure = Measure::of_text(text).unwrap();
        assert_eq!(measure, Measure::of(&serde_json::from_str(text).unwrap()));
        assert_eq!((measure.bytes, measure.depth), (text.replace(' ', "").len(), 2));
        assert!([r#""\ud800""#, "1e999", "[1,"].iter().all(|bad| Measure::of_text(bad).is_err()));
    }
}
