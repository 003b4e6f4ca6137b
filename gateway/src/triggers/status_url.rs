//! Builds a run's `statusUrl`.

use flumen_model::protocol::{Result, RunId, WorkflowId};

use crate::state::Gateway;

/// How the sender will authenticate when it polls.
pub(super) enum StatusAuth {
    Key,
    /// The sender only signs its requests, and a GET has no body to sign. So its URL carries a
    /// token for this one run.
    Token,
}

pub(super) fn url(
    gateway: &Gateway,
    workflow: WorkflowId,
    run: RunId,
    status_auth: StatusAuth,
) -> Result<String> {
    let url = gateway.url(format_args!("/v1/hooks/{workflow}/runs/{run}"));
    Ok(match status_auth {
        StatusAuth::Key => url,
        StatusAuth::Token => {
            format!("{url}?token={}", gateway.store.keyring()?.sign(&token_subject(run)))
        }
    })
}

pub(super) fn token_subject(run: RunId) -> String {
    format!("status {run}")
}
