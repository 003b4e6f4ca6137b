//! `GET /v1/fleet`: the workers, the backlog and Redis's health, for the operator alone.

use actix_web::http::Method;
use actix_web::{HttpRequest, HttpResponse};
use flumen_model::crypto::same_secret;
use flumen_model::duration::millis;
use flumen_model::protocol::{Error, ErrorCode};
use flumen_store::{Store, StoreHealth, WorkerInfo};
use schemars::JsonSchema;
use serde::Serialize;

use crate::State;
use crate::auth::unauthorized;
use crate::request::presented_key;
use crate::respond::Response;
use crate::routes::Routes;

pub(crate) const PATH: &str = "/v1/fleet";

pub(crate) fn routes(routes: &mut Routes) {
    routes.add(Method::GET, PATH, show);
}

/// `workers` and `backlog` are null while Redis is out of reach.
#[derive(Serialize, JsonSchema)]
pub struct Fleet {
    pub workers: Option<Vec<WorkerInfo>>,
    pub backlog: Option<Backlog>,
    pub redis: StoreHealth,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    /// Runs that another worker could start.
    pub queued: u64,
    pub oldest_queued_ms: u64,
}

async fn show(gateway: State, request: HttpRequest) -> Response {
    let Some(operator_key) = &gateway.settings.operator_key else {
        let message = "This route is off. The operator turns it on with FLUMEN_OPERATOR_KEY.";
        return Err(Error::new(ErrorCode::NotFound, message).into());
    };
    if !presented_key(&request).is_some_and(|key| same_secret(key, operator_key)) {
        return Err(
            unauthorized("Send the operator's key. No tenant's key opens this route.").into()
        );
    }
    Ok(HttpResponse::Ok().json(Fleet::read(&gateway.store).await))
}

impl Fleet {
    pub async fn read(store: &Store) -> Self {
        let (workers, backlog, redis) =
            tokio::join!(store.live_workers(), store.backlog(), store.health());
        let backlog = backlog.ok().map(|backlog| Backlog {
            queued: backlog.queued,
            oldest_queued_ms: millis(backlog.oldest),
        });
        let workers = workers.ok().map(|workers| workers.to_vec());
        Self { workers, backlog, redis }
    }
}
