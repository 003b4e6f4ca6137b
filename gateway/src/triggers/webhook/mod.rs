//! `POST /v1/hooks/{workflowId}`: one request, one run. With a cached workflow it calls Redis once.

pub(super) mod content;
mod signature;

use std::borrow::Cow;
use std::cell::Cell;
use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::header::CONTENT_TYPE;
use actix_web::web::Payload;
use bytes::Bytes;
use flumen_model::crypto::same_secret;
use flumen_model::protocol::{Error, ErrorCode, Result, RunSource, WorkflowId};
use flumen_model::workflow::credentials::{is_credential_header, is_credential_name};
use flumen_model::workflow::{FieldPath, Object, SigningSecret, WebhookOptions, Workflow, scalar};
use flumen_store::{Dedupe, NewRun};
use jiff::Timestamp;
use serde_json::Value;

use super::start::{require_deployed, start};
use super::status_url::StatusAuth;
use crate::auth::unauthorized;
use crate::body;
use crate::request::{header, parse_id, presented_key};
use crate::respond::Response;
use crate::state::{Gateway, State};

pub(super) async fn receive(gateway: State, request: HttpRequest, payload: Payload) -> Response {
    let id = parse_id("workflow", request.match_info().query("workflowId"))?;
    deliver(&gateway, id, &request, payload).await
}

pub(super) async fn deliver(
    gateway: &Gateway,
    id: WorkflowId,
    request: &HttpRequest,
    payload: Payload,
) -> Response {
    let mut query = query(request)?;
    let wait = wants_wait(&mut query)?;
    let raw = body::read_raw(request, payload, gateway.store.limits()).await?;
    let delivery = Delivery { gateway, request, query, raw, has_key: Cell::default() };
    let started = start(gateway, id, wait, |workflow| delivery.admit(workflow)).await?;
    let status_auth = if delivery.has_key.get() { StatusAuth::Key } else { StatusAuth::Token };
    started.answer(gateway, wait, status_auth).await
}

pub(super) fn options(workflow: &Workflow) -> Option<&WebhookOptions> {
    workflow.definition.trigger.as_ref()?.webhook()
}

/// `x-api-key` counts beside a bearer token, which may be meant for a proxy on the way.
pub(super) fn has_key(request: &HttpRequest, options: &WebhookOptions) -> bool {
    let mut presented = presented_key(request).into_iter().chain(header(request, "x-api-key"));
    options.key().is_some_and(|key| presented.any(|given| same_secret(given, key)))
}

pub(super) fn idempotency_key(request: &HttpRequest) -> Option<String> {
    let key = request.headers().get("idempotency-key")?.as_bytes().trim_ascii();
    (!key.is_empty()).then(|| format!("header {}", key.escape_ascii()))
}

pub(super) fn query(request: &HttpRequest) -> Result<Object> {
    content::form(request.query_string().as_bytes(), encoding_rs::UTF_8)
}

/// Removes `wait` from a query, because it is for the gateway and not for the workflow.
pub(super) fn wants_wait(query: &mut Object) -> Result<bool> {
    let Some(wait) = query.shift_remove("wait") else { return Ok(false) };
    match wait.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "1" | "") => Ok(true),
        Some("false" | "0") => Ok(false),
        _ => Err(Error::invalid("wait", "Give wait once, as true or false.")),
    }
}

struct Delivery<'a> {
    gateway: &'a Gateway,
    request: &'a HttpRequest,
    query: Object,
    raw: Bytes,
    /// Whether the request has the webhook's key, according to the revision that was checked last.
    has_key: Cell<bool>,
}

impl Delivery<'_> {
    async fn admit(&self, workflow: Arc<Workflow>) -> Result<NewRun> {
        let options = options(&workflow).ok_or_else(|| {
            let message = "The workflow has no webhook. Give it one with rai_set_trigger.";
            Error::new(ErrorCode::NotFound, message)
        })?;
        self.has_key.set(has_key(self.request, options));
        if !self.has_key.get() {
            Box::pin(self.check_signature(&workflow, options)).await?;
        }
        require_deployed(&workflow)?;
        let limits = self.gateway.store.limits();
        let body = body::inflate(self.request, self.raw.clone(), limits)?;
        let body = content::parse(header(self.request, CONTENT_TYPE), &body, limits).await?;
        let holds_key = |text: &str| options.key().is_some_and(|key| text.contains(key));
        let mut query = self.query.clone();
        query
            .retain(|name, value| !is_credential_name(name) && !holds_key(&scalar::to_text(value)));
        let parts = [("body", body), ("headers", self.headers(holds_key)), ("query", query.into())];
        let trigger: Value = parts.into_iter().collect();
        let event =
            options.dedupe_path.as_ref().map(|path| event_id(path, &trigger)).transpose()?;
        let window = options.dedupe_window.0;
        let dedupe = (event.flatten().or_else(|| idempotency_key(self.request)))
            .map(|key| Dedupe::Window { key, window });
        Ok(NewRun { trigger, source: RunSource::Webhook, dedupe, batch: None })
    }

    async fn check_signature(&self, workflow: &Workflow, options: &WebhookOptions) -> Result<()> {
        let Some(signature) = &options.signature else {
            return Err(unauthorized(
                "Send this webhook's own key, shown once as trigger.options.key, as \
                 `Authorization: Bearer KEY` or `x-api-key: KEY`. An API key does not work here.",
            ));
        };
        let store = &self.gateway.store;
        let secret = match signature.secret() {
            SigningSecret::Literal(secret) => Cow::from(secret),
            SigningSecret::Named(name) => {
                let secrets = store.read_secrets(workflow.tenant, &[name]).await?;
                secrets.into_values().next().unwrap_or_default().into()
            }
            SigningSecret::Unset => Cow::default(),
        };
        let verify = |body: &[u8]| {
            signature::verify(signature.scheme, &secret, self.request, body, Timestamp::now())
        };
        match verify(&self.raw) {
            // An HTTP client may compress a body after it was signed.
            Err(rejection) if body::is_gzipped(self.request) == Ok(true) => verify(
                &body::inflate(self.request, self.raw.clone(), store.limits())
                    .or(Err(rejection))?,
            ),
            outcome => outcome,
        }
    }

    fn headers(&self, holds_key: impl Fn(&str) -> bool) -> Value {
        let mut headers = Object::with_capacity(self.request.headers().len_keys());
        for (name, value) in self.request.headers() {
            let (name, text) = (name.as_str(), String::from_utf8_lossy(value.as_bytes()));
            if is_credential_header(name) || name.contains("signature") || holds_key(&text) {
                continue;
            }
            match headers.get_mut(name) {
                Some(Value::String(earlier)) => earlier.extend([", ", &text]),
                _ => drop(headers.insert(name.to_owned(), text.into())),
            }
        }
        headers.into()
    }
}

/// The event's id at the dedupe path. An event without one is never a duplicate.
fn event_id(path: &FieldPath, trigger: &Value) -> Result<Option<String>> {
    match path.find(trigger) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) if text.is_empty() => Ok(None),
        Some(Value::Number(number)) if super::media::has_lost_digits(number) => {
            Err(Error::invalid(
                path.to_string(),
                "The event's id is a number too long to keep every digit. Send it as a string.",
            ))
        }
        Some(value) => Ok(Some(format!("path {}", scalar::to_text(value)))),
    }
}
