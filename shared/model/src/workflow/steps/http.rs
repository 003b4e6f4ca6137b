//! `http`: calls an outside service.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Kind, SideEffect, invalid_option, is_given};
use crate::data::file::File;
use crate::json_text::JsonText;
use crate::limits::Limits;
use crate::protocol::arguments::{child_path, quote, schema_of};
use crate::protocol::{Error, Result};
use crate::workflow::credentials::{Slot, is_credential_header, is_credential_name};
use crate::workflow::references::TextForm;
use crate::workflow::{Object, Step, scalar};

pub const BODIES: [&str; 5] = ["json", "form", "text", "file", "multipart"];

pub(super) static KIND: Kind = Kind {
    name: "http",
    description: "Sends a request to a public address, with an Idempotency-Key that is the same on \
                  every attempt. Give at most one of `json`, `form`, `text`, `file` and `multipart`. \
                  Output: {status, headers, body, cookies?}. `body` is parsed JSON, or text, which a path reads as XML too; \
                  a binary reply's is base64, beside `encoding: \"base64\"`. With response \"file\" it is a file, to pass on whole. Fails with HTTP_STATUS on 4xx and 5xx, \
                  whose details are {status, headers, body}. A dry run simulates even a GET, unless it has `readOnly`.",
    schema: schema_of::<HttpOptions>,
    example: || {
        json!({ "options": {
            "method": "POST",
            "url": "https://example.com/orders/{{trigger.body.id}}",
            "json": { "total": "{{trigger.body.total}}" },
        } })
    },
    side_effect: SideEffect::Always,
    output: |_, _| json!({ "status": 0, "headers": null, "body": null, "encoding": "", "cookies": null }),
    tidy,
    check,
    text_forms: &[("url", TextForm::Url), ("text", TextForm::Plain)],
    written_out: &["readOnly"],
    credential_slots,
    retry_can_repeat: |step| match step.option_text("method") {
        _ if !step.has_side_effect() => false,
        Some(method) => matches!(method, "POST" | "PATCH"),
        None => BODIES.iter().any(|body| is_given(step, body)),
    },
    ..Kind::PLAIN
};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct HttpOptions {
    /// By default GET, or POST when there is a body.
    pub method: Option<Method>,
    /// References are percent-encoded, except one that begins the URL.
    pub url: String,
    /// Added to the URL. A list repeats its key.
    #[serde(default)]
    pub query: Object,
    #[serde(default)]
    #[schemars(extend("additionalProperties" = { "type": ["string", "number", "boolean", "null"] }))]
    pub headers: Object,
    /// {"connection": NAME}; or {"bearer"} or {"username", "password"}, best as {{secrets.NAME}}.
    #[serde(default)]
    #[schemars(schema_with = "auth_schema")]
    pub auth: Option<Auth>,
    /// A JSON body.
    pub json: Option<Value>,
    /// It stands for `json` when that was rendered straight to text.
    #[serde(skip)]
    pub json_text: Option<JsonText>,
    /// A form body. Nested keys are sent as a[b].
    pub form: Option<Object>,
    /// A text body.
    pub text: Option<String>,
    /// A file as the whole body.
    pub file: Option<File>,
    /// The fields of a multipart form. A value may be a file, and a list repeats its field.
    pub multipart: Option<Object>,
    /// With `file`, the output's `body` is a file, with the bytes that came.
    #[serde(default)]
    pub response: BodyForm,
    #[serde(rename = "followRedirects")]
    #[schemars(extend("default" = true))]
    pub follows_redirects: Option<bool>,
    /// Declares that the call changes nothing, so it is also made in dry runs.
    #[serde(default, rename = "readOnly")]
    pub is_read_only: bool,
}

impl HttpOptions {
    pub fn method(&self) -> Method {
        let has_body = self.json.is_some() || self.json_text.is_some();
        let has_body = has_body || self.form.is_some() || self.text.is_some();
        let has_body = has_body || self.file.is_some() || self.multipart.is_some();
        self.method.unwrap_or(if has_body { Method::Post } else { Method::Get })
    }
}

/// How a body that comes in is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum BodyForm {
    #[default]
    Auto,
    File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[serde(alias = "get")]
    Get,
    #[serde(alias = "post")]
    Post,
    #[serde(alias = "put")]
    Put,
    #[serde(alias = "patch")]
    Patch,
    #[serde(alias = "delete")]
    Delete,
    #[serde(alias = "head")]
    Head,
    #[serde(alias = "options")]
    Options,
}

impl Method {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Patch => "PATCH",
            Self::Delete => "DELETE",
            Self::Head => "HEAD",
            Self::Options => "OPTIONS",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected {\"connection\"}, {\"bearer\"} or {\"username\", \"password\"}, as text")]
pub enum Auth {
    Connection {
        connection: String,
    },
    Bearer {
        #[serde(deserialize_with = "scalar::text")]
        bearer: String,
    },
    Basic {
        #[serde(deserialize_with = "scalar::text")]
        username: String,
        #[serde(default, deserialize_with = "scalar::text")]
        password: String,
    },
}

impl Auth {
    pub fn connection(&self) -> Option<&str> {
        match self {
            Self::Connection { connection } => Some(connection),
            _ => None,
        }
    }
}

pub(super) fn auth_schema(_: &mut SchemaGenerator) -> Schema {
    let text = json!({ "type": "string" });
    json_schema!({
        "type": "object",
        "properties": { "connection": text, "bearer": text, "username": text, "password": text },
        "additionalProperties": false,
    })
}

fn tidy(options: &mut Object) {
    if let Some(Value::String(method)) = options.get_mut("method")
        && !method.contains("{{")
    {
        method.make_ascii_uppercase();
    }
}

fn check(step: &Step, _: &Limits) -> Result<()> {
    if let Some(second) = BODIES.iter().filter(|body| is_given(step, body)).nth(1) {
        let message = "A request has one body: give only one of `json`, `form`, `text`, `file` and `multipart`.";
        return Err(invalid_option(second, message));
    }
    check_destination(step)
}

/// Checks `url`, `auth` and `headers`.
pub(super) fn check_destination(step: &Step) -> Result<()> {
    if let Some(url) = step.option_text("url") {
        check_url(url)?;
    }
    if let Some(Value::Object(auth)) = step.options.get("auth") {
        let has = |key| auth.contains_key(key);
        if auth.len() > 1 && (has("bearer") || has("connection")) || has("password") && !has("username") {
            let message = "Give one of {\"connection\"}, {\"bearer\"} or {\"username\", \"password\"}.";
            return Err(invalid_option("auth", message));
        }
    }
    check_headers(step)
}

pub(super) fn check_headers(step: &Step) -> Result<()> {
    let mut headers = step.options.get("headers").and_then(Value::as_object).into_iter().flatten();
    headers.try_for_each(|(name, value)| check_header(name, value)).map_err(|it| it.within("options"))
}

fn check_url(url: &str) -> Result<()> {
    let url = url.trim_start();
    let written = url.split("{{").next().unwrap_or(url);
    let is_whole = written.len() == url.len();
    let scheme = written.split(':').next().unwrap_or(written).to_ascii_lowercase();
    if !matches!(scheme.as_str(), "http" | "https") && (is_whole || !written.is_empty()) {
        return Err(invalid_option("url", "A URL begins with https://, http:// or a reference."));
    }
    let password = authority(url).rsplit_once('@').and_then(|(user, _)| user.split_once(':'));
    if password.is_some_and(|(_, password)| !password.contains("{{")) {
        let message = "A password in a URL could be read by anyone who reads the workflow. \
                       Put it in `auth`, as {\"username\", \"password\"}.";
        return Err(invalid_option("url", message));
    }
    match url::Url::parse(url) {
        Err(error) if is_whole => Err(invalid_option("url", format!("This is not a URL: {error}."))),
        _ => Ok(()),
    }
}

pub(crate) fn is_header_name(name: &str) -> bool {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(is_token)
}

pub(super) fn check_header(name: &str, value: &Value) -> Result<()> {
    let refuse = |message: String| Err(Error::invalid(child_path("headers", name), message));
    if !is_header_name(name) {
        return refuse(format!("{} is not a header name; write one like X-Order-Id.", quote(name)));
    }
    if value.as_str().is_some_and(|text| text.contains(['\r', '\n', '\0'])) {
        return refuse("A header's value cannot hold a line break or a NUL.".to_owned());
    }
    Ok(())
}

pub(super) fn credential_slots(options: &Object) -> Vec<Slot> {
    let named = |option: &'static str, is_credential: fn(&str) -> bool| {
        let names = options.get(option).and_then(Value::as_object).into_iter().flat_map(Object::keys);
        names.filter(move |name| is_credential(name)).map(move |name| Slot::entry(option, name))
    };
    let auth = options.get("auth").filter(|auth| auth.get("connection").is_none()).map(|_| Slot::option("auth"));
    auth.into_iter()
        .chain(named("headers", is_credential_header))
        .chain(named("query", is_credential_name))
        .collect()
}

fn authority(url: &str) -> &str {
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    rest.split(['/', '?', '#']).next().unwrap_or(rest)
}
