//! The routes by which events come in: webhooks, batches, runs by key, and approval links.

mod by_key;
mod ingest;
mod media;
mod signals;
mod start;
mod status;
mod webhook;

use actix_web::http::Method;

pub(crate) use self::start::{no_workflow, start};
use crate::routes::Routes;

/// The router tries routes in order, so the webhook, which is the hot path, comes first.
pub(crate) fn routes(routes: &mut Routes) {
    routes.add(Method::POST, "/v1/hooks/{workflowId}", webhook::receive);
    routes.add(Method::GET, "/v1/hooks/{workflowId}/runs/{runId}", status::poll);
    routes.add(Method::POST, "/v1/ingest/{workflowId}", ingest::receive);
    let runs = "/v1/workflow-builder/data-workflows/{workflowId}/runs";
    routes.add(Method::POST, runs, by_key::receive);
    let link = "/v1/signals/{runId}/{signal}/{signature}";
    routes.add(Method::GET, link, signals::show);
    routes.add(Method::POST, link, signals::decide);
}
