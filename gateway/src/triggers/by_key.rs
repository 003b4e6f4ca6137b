//! `POST …/{workflowId}/runs`: a tenant's key starts any deployed workflow.

use std::future::ready;
use std::sync::LazyLock;

use actix_web::HttpRequest;
use actix_web::web::{Path, Payload};
use flumen_model::protocol::{Permission, Result, RunSource, arguments};
use flumen_model::workflow::{Object, Workflow};
use flumen_store::{Dedupe, NewRun};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::start::{no_workflow, require_deployed, start};
use super::status_url::StatusAuth;
use super::webhook::{idempotency_key, query, wants_wait};
use crate::auth::Caller;
use crate::body;
use crate::request::parse_id;
use crate::respond::Response;
use crate::state::State;

pub(super) const PERMISSIONS: [Permission; 2] =
    [Permission::EventIngest, Permission::WorkflowBuilder];

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[serde(default)]
    payload: Object,
    #[serde(default)]
    wait: bool,
}

pub(super) async fn receive(
    gateway: State,
    request: HttpRequest,
    id: Path<String>,
    payload: Payload,
) -> Response {
    static SCHEMA: LazyLock<Value> = LazyLock::new(arguments::schema_of::<Arguments>);

    let caller = Caller::authenticate(&gateway, &request).await?;
    caller.require_any(&PERMISSIONS)?;
    let id = parse_id("workflow", &id)?;
    let limits = gateway.store.limits();
    let body = body::read(&request, payload, limits).await?;
    let mut given = if body.is_empty() { json!({}) } else { body::json(&body, limits)? };
    arguments::check(&SCHEMA, &mut given, limits)?;
    let Arguments { payload, wait } = arguments::decode(given)?;
    let wait = wait || wants_wait(&mut query(&request)?)?;

    let check = |workflow: &Workflow| -> Result<NewRun> {
        if workflow.tenant != caller.tenant.id {
            return Err(no_workflow(id));
        }
        require_deployed(workflow)?;
        let webhook = workflow.definition.trigger.as_ref().and_then(|trigger| trigger.webhook());
        let window = webhook
            .map_or(gateway.store.settings().idempotency_ttl, |options| options.dedupe_window);
        let dedupe = idempotency_key(&request).map(|key| Dedupe::Window { key, window: window.0 });
        Ok(NewRun { trigger: payload.clone().into(), source: RunSource::Api, dedupe, batch: None })
    };
    let started = start(&gateway, id, wait, |workflow| ready(check(&workflow))).await?;
    started.answer(&gateway, wait, StatusAuth::Key).await
}
