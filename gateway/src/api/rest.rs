//! Operations as routes: the path, the query and the body make one object of arguments.

use actix_web::http::header::ContentType;
use actix_web::web::{Path, Payload};
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::protocol::{Error, ErrorCode, Result};
use serde_json::{Map, Value};

use super::csv_export;
use crate::auth::Caller;
use crate::body::{self, Body, Syntax};
use crate::memory::Owner;
use crate::operations::arguments::IDEMPOTENCY_KEY;
use crate::operations::context::Interface;
use crate::operations::dispatch::Dispatcher;
use crate::operations::operation::{Effect, Entry};
use crate::operations::table;
use crate::request::header;
use crate::respond::Response;
use crate::routes::{Routes, path_parameters};
use crate::state::State;

/// A call with an idempotency key holds its arguments twice.
const SYNTAX: Syntax = Syntax::Arguments { copies: 2 };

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

    let owner = Owner::Tenant(caller.tenant.id);
    let Body { bytes, reservation } =
        body::read(&gateway, owner, &request, payload, SYNTAX).await?;
    let others = arguments_outside_body(operation, &request, path.into_inner());
    let reply = reservation.run(async move {
        let mut arguments = match bytes.trim_ascii() {
            [] => Map::new(),
            _ => object(body::json(&bytes, gateway.store.limits())?)?,
        };
        for (name, text) in others {
            add(&mut arguments, &name, &text)?;
        }
        let dispatcher = Dispatcher::new(&gateway, caller, Interface::Rest);
        match csv_export::columns_if_asked(operation, &mut arguments)? {
            Some(columns) => Ok(Reply::Export(dispatcher, columns, arguments)),
            None => dispatcher.call_for_text(operation, arguments.into()).await.map(Reply::Json),
        }
    });
    Ok(match reply.await? {
        Reply::Json(text) => HttpResponse::Ok().insert_header(ContentType::json()).body(text),
        Reply::Export(dispatcher, columns, arguments) => {
            csv_export::respond(dispatcher, operation, columns, arguments).await?
        }
    })
}

enum Reply {
    Json(Vec<u8>),
    /// It is still to be read.
    Export(Dispatcher, &'static [&'static str], Map<String, Value>),
}

fn arguments_outside_body(
    operation: &Entry,
    request: &HttpRequest,
    path: Vec<String>,
) -> Vec<(String, String)> {
    let in_path = path_parameters(operation.path).map(str::to_owned).zip(path);
    // The query counts for every method: ignoring `?mode=dry-run` on a POST would run it live.
    let in_query = form_urlencoded::parse(request.query_string().as_bytes()).into_owned();
    let key = header(request, "idempotency-key").filter(|_| operation.effect != Effect::ReadOnly);
    let key = key.map(|key| (IDEMPOTENCY_KEY.to_owned(), key.to_owned()));
    in_path.chain(in_query).chain(key).collect()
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
