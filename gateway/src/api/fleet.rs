//! `GET /v1/fleet`, which takes the operator's key instead of a tenant's.

use actix_web::http::Method;
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::crypto::same_secret;
use flumen_model::protocol::{Error, ErrorCode};

use crate::auth::{Principal, unauthorized};
use crate::operations::arguments::NoArguments;
use crate::operations::context::Interface;
use crate::operations::dispatch::Dispatcher;
use crate::operations::fleet::GET_FLEET;
use crate::paths;
use crate::request::presented_key;
use crate::respond::Response;
use crate::routes::Routes;
use crate::state::State;

pub(super) fn routes(routes: &mut Routes) {
    routes.add(Method::GET, paths::FLEET, handle);
}

async fn handle(gateway: State, request: HttpRequest) -> Response {
    let Some(operator_key) = &gateway.settings.operator_key else {
        let message = "This route is off. The operator turns it on with FLUMEN_OPERATOR_KEY.";
        return Err(Error::new(ErrorCode::NotFound, message).into());
    };
    if !presented_key(&request).is_some_and(|key| same_secret(key, operator_key)) {
        return Err(
            unauthorized("Send the operator's key. No tenant's key opens this route.").into()
        );
    }
    let operator = Principal { caller: None, is_operator: true };
    let dispatcher = Dispatcher::new(&gateway, operator, Interface::Rest);
    Ok(HttpResponse::Ok().json(dispatcher.call(&GET_FLEET, Ok(NoArguments {})).await?))
}
