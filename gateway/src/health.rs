//! The liveness, readiness and metrics routes.

use actix_web::HttpResponse;
use actix_web::http::Method;
use flumen_model::protocol::{Error, ErrorCode};
use flumen_telemetry::metrics::CONTENT_TYPE;
use serde_json::json;

use crate::metrics;
use crate::respond::Response;
use crate::routes::Routes;
use crate::state::State;

const ALIVE: &str = "/healthz";
const READY: &str = "/readyz";
const METRICS: &str = "/metrics";

pub(crate) fn routes(routes: &mut Routes) {
    routes.add(Method::GET, ALIVE, alive);
    routes.add(Method::GET, READY, ready);
    routes.add(Method::GET, METRICS, scrape);
}

pub(crate) fn is_probe(path: &str) -> bool {
    [ALIVE, READY, METRICS].contains(&path)
}

async fn alive() -> HttpResponse {
    HttpResponse::Ok().json(json!({ "status": "alive" }))
}

/// Readiness does not depend on workers, because reads and triggers work without them.
async fn ready(gateway: State) -> Response {
    if gateway.draining.is_cancelled() {
        return Err(Error::new(ErrorCode::Unavailable, "This gateway is draining.").into());
    }
    if !gateway.store.is_connected() {
        return Err(Error::new(ErrorCode::Unavailable, "This gateway cannot reach Redis.").into());
    }
    Ok(HttpResponse::Ok().json(json!({ "status": "ready" })))
}

async fn scrape(gateway: State) -> HttpResponse {
    HttpResponse::Ok().content_type(CONTENT_TYPE).body(metrics::render(&gateway.store).await)
}
