//! Turns a JSON Schema into items, in a way that does not depend on how the schema is spelt.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Item, SEPARATOR, Surface, child, members, text};

const ITEMS: &str = "[]";
/// Each keyword, and the types that it applies to.
const BOUNDS: [(&str, &[&str]); 6] = [
    ("minimum", &["integer", "number"]),
    ("maximum", &["integer", "number"]),
    ("minLength", &["string"]),
    ("maxLength", &["string"]),
    ("minItems", &["array"]),
    ("maxItems", &["array"]),
];

impl Surface {
    /// Adds a schema that stands alone, such as a tool's.
    pub fn add_arguments(&mut self, name: &str, schema: &Value) {
        self.add_schema(name, false, schema, schema);
    }

    /// `root` is the document that references point into.
    pub(super) fn add_schema(&mut self, name: &str, required: bool, schema: &Value, root: &Value) {
        let choices = choices(schema, root);
        self.add(name, describe(&choices, required));
        // Steps hold steps without end, so stop where a name comes up for the second time.
        let mut path = name.rsplit(SEPARATOR);
        if path.next().is_some_and(|last| last != ITEMS && path.any(|outer| outer == last)) {
            return;
        }
        let mut inner = BTreeMap::<&str, Vec<&Value>>::new();
        for choice in &choices {
            for (key, schema) in members(&choice["properties"]) {
                inner.entry(key).or_default().push(schema);
            }
            for (key, keyword) in [(ITEMS, "items"), ("*", "additionalProperties")] {
                if choice[keyword].is_object() {
                    inner.entry(key).or_default().push(&choice[keyword]);
                }
            }
        }
        let objects: Vec<_> =
            choices.iter().filter(|each| types(each).contains("object")).collect();
        for (key, schemas) in inner {
            let requires = |object: &&Value| list(&object["required"]).contains(&json!(key));
            let required = !objects.is_empty() && objects.iter().all(requires);
            self.add_schema(&child(name, key), required, &json!({ "anyOf": schemas }), root);
        }
    }
}

/// The schemas of which a value must fit one. None of them is a reference or a union.
fn choices(schema: &Value, root: &Value) -> Vec<Value> {
    let Some(mut rest) = schema.as_object().cloned() else {
        return if *schema == false { Vec::new() } else { vec![json!({})] };
    };
    assert!(!rest.contains_key("allOf"), "the comparison cannot read allOf yet: {schema}");
    let alternatives = if let Some(reference) = rest.remove("$ref") {
        vec![root.pointer(&text(&reference)[1..]).expect("a reference resolves").clone()]
    } else if let Some(union) = rest.remove("anyOf").or_else(|| rest.remove("oneOf")) {
        list(&union).to_vec()
    } else {
        return vec![schema.clone()];
    };
    let with_rest = |mut choice: Value| {
        for (keyword, value) in &rest {
            match (&mut choice[keyword], value) {
                (Value::Object(own), Value::Object(shared)) => own.extend(shared.clone()),
                (Value::Array(own), Value::Array(shared)) if keyword == "required" => {
                    own.extend(shared.clone());
                }
                (own @ Value::Null, shared) => *own = shared.clone(),
                _ => {}
            }
        }
        choices(&choice, root)
    };
    alternatives.iter().flat_map(|each| choices(each, root)).flat_map(with_rest).collect()
}

fn describe(choices: &[Value], required: bool) -> Item {
    let mut item = Item { required, ..Item::default() };
    for choice in choices {
        item.types.extend(types(choice));
        for value in list(&choice["enum"]).iter().chain(choice.get("const")) {
            if !item.values.contains(value) {
                item.values.push(value.clone());
            }
        }
    }
    for (keyword, _) in BOUNDS {
        let bounded = choices.iter().filter(|choice| is_bounded_by(&types(choice), keyword));
        let bounds: Option<Vec<_>> = bounded.map(|choice| choice[keyword].as_f64()).collect();
        let loosest = if keyword.starts_with("min") { f64::min } else { f64::max };
        let bound = bounds.into_iter().flatten().reduce(loosest);
        item.bounds.extend(bound.map(|bound| (keyword.to_owned(), bound)));
    }
    item
}

/// The types of which every value is allowed, so none for an enum.
fn types(choice: &Value) -> BTreeSet<String> {
    match &choice["type"] {
        _ if choice.get("enum").or(choice.get("const")).is_some() => BTreeSet::new(),
        Value::String(name) => [name.clone()].into(),
        Value::Array(names) => names.iter().map(|name| text(name).to_owned()).collect(),
        _ => ["any".to_owned()].into(),
    }
}

pub(super) fn is_bounded_by(types: &BTreeSet<String>, keyword: &str) -> bool {
    let applies = |name: &&str| types.contains(*name) || types.contains("any");
    BOUNDS.iter().any(|(each, names)| *each == keyword && names.iter().any(applies))
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
