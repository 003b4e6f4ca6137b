//! `POST /v1/hooks/{workflowId}`: one request, one run. With a cached workflow it calls Redis once.

pub(super) mod content;
mod sender;
mod signature;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use actix_web::HttpRequest;
use actix_web::http::header::{CONTENT_TYPE, HeaderMap};
use actix_web::web::Payload;
use bytes::Bytes;
use flumen_model::protocol::{Error, Result, Revision, RunSource, WorkflowId};
use flumen_model::workflow::credentials::{is_credential_header, is_credential_name};
use flumen_model::workflow::{FieldPath, Object, Workflow, scalar};
use flumen_store::{Dedupe, NewRun};
use serde_json::Value;

use self::sender::Credential;
pub(super) use self::sender::{has_key, options};
use super::start::{Started, check_workflow, require_deployed, start};
use super::status_url::StatusAuth;
use crate::body::{self, Body, RawBody};
use crate::memory::Owner;
use crate::request::{Headers, header, parse_id};
use crate::respond::Response;
use crate::state::{Gateway, State};

pub(super) async fn receive(gateway: State, request: HttpRequest, payload: Payload) -> Response {
    let id = parse_id("workflow", request.match_info().query("workflowId"))?;
    deliver(&gateway, id, &request, payload).await
}

pub(super) async fn deliver(
    gateway: &State,
    id: WorkflowId,
    request: &HttpRequest,
    payload: Payload,
) -> Response {
    let mut query = query(request)?;
    let wait = wants_wait(&mut query)?;
    let (started, status_auth) = accept(gateway, id, request, payload, query, wait).await?;
    started.answer(gateway, wait, status_auth).await
}

/// Checks the sender, reads the body and stores the run. Nothing of the body outlasts it.
async fn accept(
    gateway: &State,
    id: WorkflowId,
    request: &HttpRequest,
    payload: Payload,
    query: Object,
    wait: bool,
) -> Result<(Started, StatusAuth)> {
    let headers = request.headers();
    let (tenant, mut checked) = check_workflow(gateway, id, async |workflow| {
        Ok((workflow.tenant, (workflow.revision, sender::check_headers(workflow, headers)?)))
    })
    .await?;
    let is_signed = checked.1 == Credential::Signature;
    let owner = if is_signed { Owner::Unverified(tenant) } else { Owner::Tenant(tenant) };
    let received = body::receive(gateway, Some(owner), request, payload).await?;
    let raw = received.raw.clone();
    if is_signed {
        checked = Box::pin(check_workflow(gateway, id, async |workflow| {
            Ok((workflow.revision, sender::check(gateway, workflow, headers, &raw).await?))
        }))
        .await?;
    }
    let syntax = content::syntax(header(headers, CONTENT_TYPE));
    let Body { bytes, reservation } = received.open(gateway, Owner::Tenant(tenant), syntax).await?;
    let delivery = Delivery { id, wait, query, raw, body: bytes, checked };
    if !reservation.is_large() {
        return delivery.start(gateway, headers).await;
    }
    let (gateway, headers) = (gateway.clone(), headers.clone());
    Box::pin(reservation.run(async move { delivery.start(&gateway, &headers).await })).await
}

pub(super) fn idempotency_key(request: &impl Headers) -> Option<String> {
    let key = request.all().get("idempotency-key")?.as_bytes().trim_ascii();
    (!key.is_empty()).then(|| format!("header {}", key.escape_ascii()))
}

/// A dedupe key without its first word, which says where the value was found.
pub(super) fn sent_value(key: Option<&str>) -> Option<String> {
    Some(key?.split_once(' ')?.1.to_owned())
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

struct Delivery {
    id: WorkflowId,
    wait: bool,
    query: Object,
    raw: RawBody,
    body: Bytes,
    /// The revision under which the sender was checked, and what the sender showed.
    checked: (Revision, Credential),
}

impl Delivery {
    async fn start(&self, gateway: &Gateway, headers: &HeaderMap) -> Result<(Started, StatusAuth)> {
        // This follows the revision that was checked last.
        let has_key = &AtomicBool::default();
        let started = start(gateway, self.id, self.wait, |workflow: Arc<Workflow>| async move {
            let credential = match self.checked {
                (revision, credential) if revision == workflow.revision => credential,
                _ => Box::pin(sender::check(gateway, &workflow, headers, &self.raw)).await?,
            };
            has_key.store(credential == Credential::Key, Relaxed);
            self.new_run(gateway, &workflow, headers).await
        })
        .await?;
        Ok((started, if has_key.load(Relaxed) { StatusAuth::Key } else { StatusAuth::Token }))
    }

    async fn new_run(
        &self,
        gateway: &Gateway,
        workflow: &Workflow,
        headers: &HeaderMap,
    ) -> Result<NewRun> {
        let options = sender::require_options(workflow)?;
        require_deployed(workflow)?;
        let limits = gateway.store.limits();
        let body = content::parse(header(headers, CONTENT_TYPE), &self.body, limits).await?;
        let holds_key = |text: &str| options.key().is_some_and(|key| text.contains(key));
        let mut query = self.query.clone();
        query
            .retain(|name, value| !is_credential_name(name) && !holds_key(&scalar::to_text(value)));
        let parts = [
            ("body", body),
            ("headers", visible_headers(headers, holds_key)),
            ("query", query.into()),
        ];
        let trigger: Value = parts.into_iter().collect();
        let event =
            options.dedupe_path.as_ref().map(|path| event_id(path, &trigger)).transpose()?;
        let window = options.dedupe_window.0;
        let key = event.flatten().or_else(|| idempotency_key(headers));
        let (event_id, dedupe) =
            (sent_value(key.as_deref()), key.map(|key| Dedupe::Window { key, window }));
        Ok(NewRun { trigger, source: RunSource::Webhook, dedupe, event_id, batch: None })
    }
}

/// The headers that the workflow may see, which leaves out credentials.
fn visible_headers(sent: &HeaderMap, holds_key: impl Fn(&str) -> bool) -> Value {
    let mut headers = Object::with_capacity(sent.len_keys());
    for (name, value) in sent {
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
