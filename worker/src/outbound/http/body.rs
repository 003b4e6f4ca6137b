//! The bytes of a request's body, and their content type.

use flumen_engine::Failure;
use flumen_model::crypto::fingerprint;
use flumen_model::data::file::{self, File};
use flumen_model::protocol::arguments::decode;
use flumen_model::protocol::{Error, StepErrorCode};
use flumen_model::workflow::scalar::to_text;
use flumen_model::workflow::{HttpOptions, Object};
use serde_json::Value;

pub(super) const MULTIPART: &str = "multipart/form-data";

pub(super) struct Body {
    pub content_type: String,
    pub bytes: Vec<u8>,
}

/// Takes the body out of the options. `key` is the effect key, so each attempt sends the same bytes.
pub(super) fn take(options: &mut HttpOptions, key: &str) -> Result<Option<Body>, Failure> {
    let (content_type, bytes) = if let Some(json) = options.json.take() {
        ("application/json".into(), serde_json::to_vec(&json).expect("a value serializes"))
    } else if let Some(text) = options.json_text.take() {
        ("application/json".into(), text.into_string().into())
    } else if let Some(form) = options.form.take() {
        ("application/x-www-form-urlencoded".into(), encode_form(&form).into())
    } else if let Some(text) = options.text.take() {
        ("text/plain; charset=utf-8".into(), text.into())
    } else if let Some(file) = options.file.take() {
        (file.content_type().into(), file.into_bytes().map_err(|error| not_a_file("file", error))?)
    } else if let Some(fields) = options.multipart.take() {
        // No sender can know the key in time to put this into a field.
        let boundary =
            fingerprint(&[key]).replace(|character: char| !character.is_ascii_alphanumeric(), "x");
        (format!("{MULTIPART}; boundary={boundary}"), encode_multipart(fields, &boundary)?)
    } else {
        return Ok(None);
    };
    Ok(Some(Body { content_type, bytes }))
}

fn encode_multipart(fields: Object, boundary: &str) -> Result<Vec<u8>, Failure> {
    // Browsers escape these three, and no other character.
    let escape = |name: &str| name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
    let mut bytes = Vec::new();
    for (name, value) in fields {
        let values = match value {
            Value::Array(items) => items,
            single => vec![single],
        };
        for value in values.into_iter().filter(|value| !value.is_null()) {
            let is_only_data =
                value["data"].is_string() && value.as_object().is_some_and(|it| it.len() == 1);
            let (rest_of_head, content) = if file::is_file(&value) || is_only_data {
                let refuse = |error| not_a_file(&format!("multipart.{name}"), error);
                let file: File = decode(value).map_err(refuse)?;
                let filename = escape(&file.filename().unwrap_or_else(|| name.clone()));
                (
                    format!("; filename=\"{filename}\"\r\nContent-Type: {}", file.content_type()),
                    file.into_bytes().map_err(refuse)?,
                )
            } else {
                let is_json = value.is_object() || value.is_array();
                (
                    if is_json { "\r\nContent-Type: application/json" } else { "" }.into(),
                    to_text(&value).into_owned().into(),
                )
            };
            let head = format!(
                "--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"{rest_of_head}\r\n\r\n",
                escape(&name)
            );
            bytes.reserve_exact(head.len() + content.len() + boundary.len() + 8);
            [head.as_bytes(), &content, b"\r\n"]
                .iter()
                .for_each(|part| bytes.extend_from_slice(part));
        }
    }
    bytes.extend_from_slice(format!("--{boundary}--\r\n").as_bytes());
    Ok(bytes)
}

fn not_a_file(option: &str, error: Error) -> Failure {
    Failure::permanent(StepErrorCode::TypeMismatch, format!("options.{option}: {}", error.message))
}

fn encode_form(form: &Object) -> String {
    let mut encoded = form_urlencoded::Serializer::new(String::new());
    for (key, value) in form {
        for_each_field(key, value, &mut |key, text| {
            encoded.append_pair(key, text);
        });
    }
    encoded.finish()
}

/// Flattens to `a[b]` and `a[0]`.
pub(super) fn for_each_field(key: &str, value: &Value, add: &mut impl FnMut(&str, &str)) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for (name, field) in fields {
                for_each_field(&format!("{key}[{name}]"), field, add);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                for_each_field(&format!("{key}[{index}]"), item, add);
            }
        }
        scalar => add(key, &to_text(scalar)),
    }
}
