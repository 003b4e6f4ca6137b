//! Starting one run under the workflow's current revision, and answering its sender.

use std::sync::Arc;
use std::time::Duration;

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, ErrorCode, Result, RunId, RunResult, WorkflowId};
use flumen_model::workflow::{Workflow, WorkflowStatus};
use flumen_store::{Admission, NewRun, Ticket};
use serde::Serialize;

use super::status;
use crate::Gateway;
use crate::respond::Response;

/// Each try after the second lost a race with another edit.
pub(super) const MOST_TRIES: usize = 16;

pub(crate) struct Started {
    pub workflow: Arc<Workflow>,
    pub run_id: RunId,
    /// `None` for a duplicate, whose run an earlier request started.
    ticket: Option<Ticket>,
}

/// `check` decides whether this revision admits the event. It first sees the cached one, which
/// costs no call to Redis; a refusal counts only from the current one.
pub(crate) async fn start<Checking: Future<Output = Result<NewRun>>>(
    gateway: &Gateway,
    id: WorkflowId,
    will_wait: bool,
    check: impl Fn(Arc<Workflow>) -> Checking,
) -> Result<Started> {
    let mut workflow = gateway.store.cached_workflow(id).await?.ok_or_else(|| no_workflow(id))?;
    for _ in 0..MOST_TRIES {
        let refusal = match check(workflow.clone()).await {
            Err(error) if error.code == ErrorCode::Unavailable => return Err(error),
            Err(refusal) => Some(refusal),
            Ok(run) => match gateway.store.accept(&workflow, run, will_wait).await? {
                Admission::Accepted(ticket) => {
                    return Ok(Started { workflow, run_id: ticket.id(), ticket: Some(ticket) });
                }
                Admission::Duplicate(run_id) | Admission::Redone(run_id) => {
                    return Ok(Started { workflow, run_id, ticket: None });
                }
                Admission::Refused(error) => return Err(error),
                Admission::Stale => None,
            },
        };
        let current = Box::pin(find_workflow(gateway, id)).await?;
        match refusal {
            Some(refusal) if current.revision == workflow.revision => return Err(refusal),
            _ => workflow = current,
        }
    }
    Err(changing_too_fast())
}

/// The current revision, of whichever tenant.
pub(super) async fn find_workflow(gateway: &Gateway, id: WorkflowId) -> Result<Arc<Workflow>> {
    gateway.store.reload_workflow(id).await?.ok_or_else(|| no_workflow(id))
}

pub(crate) fn no_workflow(id: WorkflowId) -> Error {
    Error::not_found(format_args!("workflow {id}"))
}

pub(super) fn require_deployed(workflow: &Workflow) -> Result<()> {
    if workflow.status == WorkflowStatus::Deployed {
        return Ok(());
    }
    let message = "The workflow is a draft, so it takes no events. Deploy it \
                   (rai_deploy_workflow), then send this again.";
    Err(Error::new(ErrorCode::NotDeployed, message))
}

pub(super) fn changing_too_fast() -> Error {
    let message = "The workflow changed each time that this was about to be stored. Send it again.";
    Error::new(ErrorCode::Unavailable, message).retry_after(Duration::from_secs(1))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Accepted {
    run_id: RunId,
    duplicate: bool,
    status_url: String,
}

#[derive(Serialize)]
struct Finished {
    #[serde(flatten)]
    result: RunResult,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    duplicate: bool,
}

impl Started {
    pub fn is_duplicate(&self) -> bool {
        self.ticket.is_none()
    }

    /// The run is stored, so no failure to learn its end may tell the sender to send it again.
    pub async fn wait(self, gateway: &Gateway) -> Option<RunResult> {
        let waiting = gateway.wait_for(|patience| async move {
            match self.ticket {
                Some(ticket) => ticket.wait(patience).await,
                None => {
                    let (tenant, run) = (self.workflow.tenant, self.run_id);
                    Box::pin(gateway.store.await_run(tenant, run, patience)).await
                }
            }
        });
        waiting.await.ok().flatten()
    }

    pub(super) async fn answer(
        self,
        gateway: &Gateway,
        wait: bool,
        poller: status::Poller,
    ) -> Response {
        let (workflow, run_id, duplicate) = (self.workflow.id, self.run_id, self.is_duplicate());
        if wait && let Some(result) = self.wait(gateway).await {
            return Ok(HttpResponse::Ok().json(Finished { result, duplicate }));
        }
        let status_url = status::url(gateway, workflow, run_id, poller)?;
        Ok(HttpResponse::Accepted().json(Accepted { run_id, duplicate, status_url }))
    }
}
