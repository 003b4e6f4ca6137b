//! A JSON value that stays text until someone looks into it. Parsed, it takes many times the room.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use crate::json_text::{self, JsonText};
use crate::measure::Measure;

/// A larger value is worth turning into text while it is only kept.
pub const LARGE_PAYLOAD_BYTES: usize = 8 << 10;

/// Clones share their content. The default is null.
#[derive(Clone, Debug, Default)]
pub struct Payload(Option<Arc<Form>>);

#[derive(Debug)]
enum Form {
    Parsed(Value, Measure),
    Text {
        text: Arc<RawValue>,
        parsed: OnceLock<Box<Value>>,
        measure: OnceLock<Measure>,
        /// The name of an object's last field and where its value starts, if that is known.
        last_field: Option<(&'static str, usize)>,
    },
}

impl Payload {
    /// `measure` is the value's, or close to it.
    pub fn measured(value: Value, measure: Measure) -> Self {
        Self((!value.is_null()).then(|| Arc::new(Form::Parsed(value, measure))))
    }

    /// Takes JSON from outside, and parses it only if it is small.
    pub fn read(json: &str) -> serde_json::Result<Self> {
        if json.len() < LARGE_PAYLOAD_BYTES {
            return serde_json::from_str::<Value>(json).map(Self::from);
        }
        Self::checked(json)
    }

    /// Keeps JSON from outside as text.
    pub fn checked(json: &str) -> serde_json::Result<Self> {
        let JsonText { text, measure } = JsonText::check(json)?;
        Ok(Self::from_text(RawValue::from_string(text)?.into(), measure.into()))
    }

    /// An object with these fields and one more.
    pub fn object_with(mut fields: Map<String, Value>, name: &'static str, last: Self) -> Self {
        let Some(text) = last.text() else {
            fields.insert(name.into(), last.into_value());
            return Value::Object(fields).into();
        };
        Self::join(fields, name, text, last.measure())
    }

    /// Like `object_with`, for a last field that is not yet a payload.
    pub fn object_with_text(
        fields: Map<String, Value>,
        name: &'static str,
        last: &JsonText,
    ) -> Self {
        Self::join(fields, name, &last.text, last.measure)
    }

    fn join(
        mut fields: Map<String, Value>,
        name: &'static str,
        text: &str,
        measure: Measure,
    ) -> Self {
        fields.insert(name.into(), Value::Null);
        let frame = Value::Object(fields);
        let (measure, start) = (Measure::of(&frame).around(measure), frame.to_string());
        let start = start.trim_end_matches("null}");
        let text = RawValue::from_string([start, text, "}"].concat()).expect("both parts are JSON");
        let (parsed, last_field) = (OnceLock::new(), Some((name, start.len())));
        let form = Form::Text { text: text.into(), parsed, measure: measure.into(), last_field };
        Self(Some(Arc::new(form)))
    }

    fn from_text(text: Arc<RawValue>, measure: OnceLock<Measure>) -> Self {
        let is_null = text.get() == "null";
        Self((!is_null).then(|| {
            Arc::new(Form::Text { text, parsed: OnceLock::new(), measure, last_field: None })
        }))
    }

    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    /// Its JSON, if it is held as text.
    pub fn text(&self) -> Option<&str> {
        match self.0.as_deref()? {
            Form::Text { text, .. } => Some(text.get()),
            Form::Parsed(..) => None,
        }
    }

    /// The JSON of one of its fields or items, if it is held as text.
    pub(crate) fn child_text(&self, key: &str) -> Option<&str> {
        match (self.0.as_deref()?, self.text()?) {
            (Form::Text { last_field: Some((name, start)), .. }, text) if *name == key => {
                Some(text[*start..text.len() - 1].trim_ascii())
            }
            (_, text) => json_text::child(text, key),
        }
    }

    pub fn is_parsed(&self) -> bool {
        !matches!(self.0.as_deref(), Some(Form::Text { parsed, .. }) if parsed.get().is_none())
    }

    pub fn measure(&self) -> Measure {
        match self.0.as_deref() {
            None => Measure::default(),
            Some(Form::Parsed(_, measure)) => *measure,
            Some(Form::Text { text, measure, .. }) => {
                *measure.get_or_init(|| Measure::of_text(text.get()).unwrap_or_default())
            }
        }
    }

    /// About its size as JSON. It takes no time to tell.
    pub fn bytes(&self) -> usize {
        self.text().map_or_else(|| self.measure().bytes, str::len)
    }

    /// About how much memory it takes, without what was parsed from its text.
    pub fn memory(&self) -> usize {
        self.text().map_or_else(|| self.measure().parsed_bytes(), str::len)
    }

    pub fn memory_with_parsed(&self) -> usize {
        match self.text().filter(|_| self.is_parsed()) {
            Some(text) if text.len() >= LARGE_PAYLOAD_BYTES => {
                text.len() + self.measure().parsed_bytes()
            }
            _ => self.memory(),
        }
    }

    /// Keeps only the text of a large value.
    pub fn compact(&mut self) {
        if self.is_parsed() && self.bytes() >= LARGE_PAYLOAD_BYTES {
            self.keep_only_text();
        }
    }

    pub fn keep_only_text(&mut self) {
        *self = match self.0.as_deref() {
            None => return,
            Some(Form::Parsed(value, measure)) => {
                let text = to_raw_value(value).expect("a JSON value can be written");
                Self::from_text(text.into(), (*measure).into())
            }
            Some(Form::Text { text, measure, .. }) => {
                Self::from_text(text.clone(), measure.clone())
            }
        };
    }

    /// Unlike dereferencing, this does not keep what it parses.
    pub fn view(&self) -> Cow<'_, Value> {
        match self.text().filter(|_| !self.is_parsed()) {
            Some(text) => Cow::Owned(parse(text)),
            None => Cow::Borrowed(self),
        }
    }

    pub fn into_value(self) -> Value {
        match self.0.map(Arc::try_unwrap) {
            None => Value::Null,
            Some(Ok(Form::Parsed(value, _))) => value,
            Some(Ok(form)) => Self(Some(Arc::new(form))).view().into_owned(),
            Some(Err(shared)) => Self(Some(shared)).view().into_owned(),
        }
    }

    pub fn edit(&mut self, change: impl FnOnce(&mut Value)) {
        let mut value = std::mem::take(self).into_value();
        change(&mut value);
        *self = value.into();
    }

    /// For a field that may be read from other formats than JSON text.
    pub fn deserialize_parsed<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Value::deserialize(from).map(Self::from)
    }
}

/// The text was checked, or was written from a value.
fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

impl From<Value> for Payload {
    fn from(value: Value) -> Self {
        let measure = Measure::of(&value);
        Self::measured(value, measure)
    }
}

impl Deref for Payload {
    type Target = Value;

    fn deref(&self) -> &Value {
        match self.0.as_deref() {
            None => &Value::Null,
            Some(Form::Parsed(value, _)) => value,
            Some(Form::Text { text, parsed, .. }) => {
                parsed.get_or_init(|| parse(text.get()).into())
            }
        }
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        (self.text().is_some() && self.text() == other.text()) || self.view() == other.view()
    }
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_deref() {
            Some(Form::Text { text, .. }) => text.serialize(serializer),
            _ => (**self).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_text(Box::<RawValue>::deserialize(deserializer)?.into(), OnceLock::new()))
    }
}

impl JsonSchema for Payload {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        Value::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        Value::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_has_the_same_text_after_the_payload_was_stored() {
        let fields = Map::from_iter([("status".into(), 200.into())]);
        let made =
            Payload::object_with_text(fields, "body", &JsonText::check(" [1,\n2]\r\n").unwrap());
        let stored: Payload = serde_json::from_str(made.text().unwrap()).unwrap();
        for payload in [made, stored] {
            assert_eq!(
                ["body", "status"].map(|key| payload.child_text(key)),
                [Some("[1, 2]"), Some("200")]
            );
        }
    }

    #[test]
    fn a_large_value_reads_the_same_in_each_form() {
        let value = json!({ "rows": vec![json!({ "n": 1 }); LARGE_PAYLOAD_BYTES] });
        let mut payload = Payload::from(value.clone());
        let parsed_memory = payload.memory();
        payload.compact();
        assert!(!payload.is_parsed() && payload.memory() * 10 < parsed_memory);
        assert_eq!(payload, Payload::checked(&format!("{value:#}")).unwrap());
        assert_eq!(serde_json::to_string(&payload).unwrap(), value.to_string());
        assert!(!payload.is_parsed());
        assert!(*payload == value && payload.is_parsed());
    }
}
