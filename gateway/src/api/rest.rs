//! Operations as routes: the path, the query and the body make one object of arguments.

use actix_web::web::{Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::protocol::{Error, ErrorCode, Result};
use serde_json::{Map, Value};

use crate::auth::Caller;
use crate::body;
use crate::operations::arguments::IDEMPOTENCY_KEY;
use crate::operations::context::Interface;
use crate::operations::dispatch::Dispatcher;
use crate::operations::operation::{Effect, Entry};
use crate::operations::table;
use crate::request::header;
use crate::respond::Response;
use crate::routes::{Routes, path_parameters};
use crate::state::State;

pub(super) fn routes(routes: &mut Routes) {
    for operation in table::all() {
        let handler = move |gateway, request, path, payload| {
            handle(operation, gateway, request, path, payload)
        };
        routes.add(operation.method.clone(), operation.path, handler);
    }
}

async fn handle(
    operation: &'static Entry,
    gateway: State,
    request: HttpRequest,
    path: Path<Vec<String>>,
    payload: Payload,
) -> Response {
    let caller = Caller::authenticate(&gateway, &request).await?;
    // Check the permission before reading the body, so that a rejected call is cheap.
    caller.require_any(operation.permissions)?;

    let limits = gateway.store.limits();
    let body = body::read(&request, payload, limits).await?;
    let mut arguments = match body.trim_ascii() {
        [] => Map::new(),
        _ => object(body::json(&body, limits)?)?,
    };
    for (name, text) in path_parameters(operation.path).zip(path.into_inner()) {
        add(&mut arguments, name, &text)?;
    }
    // The query counts for every method: ignoring `?mode=dry-run` on a POST would run it live.
    for (name, text) in form_urlencoded::parse(request.query_string().as_bytes()) {
        add(&mut arguments, &name, &text)?;
    }
    if let Some(key) = header(&request, "idempotency-key")
        && operation.effect != Effect::ReadOnly
    {
        add(&mut arguments, IDEMPOTENCY_KEY, key)?;
    }

    let dispatcher = Dispatcher::new(&gateway, caller, Interface::Rest);
    let reply = dispatcher.call_json(operation, arguments.into());
    Ok(HttpResponse::Ok().json(reply.await?))
}

fn object(body: Value) -> Result<Map<String, Value>> {
    match body {
        Value::Object(arguments) => Ok(arguments),
        _ => Err(Error::new(
            ErrorCode::ValidationFailed,
            "The request body must be a JSON object of arguments.",
        )),
    }
}

/// The check of the arguments decodes text wherever their schema wants a number or an object.
fn add(arguments: &mut Map<String, Value>, name: &str, text: &str) -> Result<()> {
    let agrees = |earlier: &Value| {
        earlier == text
            || earlier.is_null()
            || text.parse().is_ok_and(|value: Value| value == *earlier)
    };
    match arguments.insert(name.into(), text.into()) {
        Some(earlier) if !agrees(&earlier) => Err(Error::invalid(
            name,
            format!("{name:.64} is given twice, with different values. Give it once."),
        )),
        _ => Ok(()),
    }
}
