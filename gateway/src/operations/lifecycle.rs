//! Whether a workflow takes events and starts runs, and which of its revisions is in force.

use flumen_model::protocol::{Change, Error, Page, Permission, Result, Revision};
use flumen_model::workflow::{Warning, WorkflowStatus};
use flumen_store::RevisionEntry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::arguments::{AtRevision, Changing, OnWorkflow, Paged};
use super::call::Call;
use super::operation::{Operation, Overflow, Replay, route};
use super::testing::warnings;
use super::view::{Detail, Redacted, Saved, WorkflowView, conceal_webhook_key};

pub(super) fn operations() -> Vec<Operation> {
    let switching = |change: Change| move |call, target| switch(call, target, change.clone());
    vec![
        Operation::new("rai_deploy_workflow", route!(POST W "/deploy"), deploy,
            "Makes the workflow live: from now on its trigger starts runs that really send and pay, and each edit \
             applies to the next event. Warnings are returned but never stop it, so validate and dry-run first, \
             and deploy only when a person wants it.")
            .overflow(Overflow::Cut { rest: "The workflow is deployed all the same.", unless: &[] })
            .destructive(),
        Operation::new("rai_undeploy_workflow", route!(POST W "/undeploy"), switching(Change::Undeploy),
            "Makes the workflow a draft again, so new events are refused. Runs already accepted still finish; \
             its history and webhook key stay."),
        Operation::new("rai_pause_workflow", route!(POST W "/pause"), switching(Change::Pause),
            "Keeps accepting events but starts no run, so nothing is lost while you mend the workflow or what it \
             calls. Next: rai_resume_workflow.")
            .operating(),
        Operation::new("rai_resume_workflow", route!(POST W "/resume"), switching(Change::Resume),
            "Starts the runs that queued while the workflow was paused. rai_get_stats says how many there are.")
            .operating(),
        Operation::new("rai_list_revisions", route!(GET W "/revisions"), list_revisions,
            "Lists a workflow's revisions, newest first: which key changed what, and when. The last hundred are kept.")
            .operating(),
        Operation::new("get_revision", route!(GET W "/revisions/{atRevision}"), get_revision,
            "Reads a workflow as it was at one of its kept revisions, such as the one that a run used.")
            .rest_only(&[Permission::WorkflowBuilder]),
        Operation::new("rai_restore_revision", route!(POST W "/revisions/{toRevision}/restore"), restore,
            "Rolls back: saves the definition of `toRevision` as a new revision. A deployed workflow stays deployed \
             and uses it from the next event.")
            .replay(Replay::AnswerLess(conceal_webhook_key))
            .operating(),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Standing {
    revision: Revision,
    status: WorkflowStatus,
    paused: bool,
}

impl Standing {
    fn after(Saved { revision, shown, .. }: &Saved) -> Self {
        Self { revision: *revision, status: shown.workflow.status, paused: shown.workflow.paused }
    }
}

async fn switch(
    call: Call,
    OnWorkflow(id, AtRevision(revision, _)): Changing,
    change: Change,
) -> Result<Standing> {
    Ok(Standing::after(&call.change(id, revision, change).await?))
}

#[derive(Serialize, JsonSchema)]
struct Deployment {
    #[serde(flatten)]
    standing: Standing,
    warnings: Vec<Warning>,
}

async fn deploy(
    call: Call,
    OnWorkflow(id, AtRevision(revision, _)): Changing,
) -> Result<Deployment> {
    let saved = call.change(id, revision, Change::Deploy).await?;
    let warnings = warnings(&call, &saved.shown.workflow).await?;
    Ok(Deployment { standing: Standing::after(&saved), warnings })
}

async fn list_revisions(
    call: Call,
    OnWorkflow(id, page): OnWorkflow<Paged>,
) -> Result<Page<RevisionEntry>> {
    let workflow = call.workflow(id).await?;
    call.store().list_revisions(&workflow, page.limit(&call), page.cursor()).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Past {
    at_revision: Revision,
}

async fn get_revision(call: Call, OnWorkflow(id, past): OnWorkflow<Past>) -> Result<WorkflowView> {
    // Only this read checks whose workflow it is.
    call.workflow(id).await?;
    let kept = call.store().workflow_at(id, past.at_revision).await?;
    let missing =
        || Error::not_found(format_args!("revision {} of this workflow", past.at_revision));
    Ok(Redacted::new(kept.ok_or_else(missing)?).view(&call, Detail::Whole))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Restore {
    /// The revision to go back to.
    to_revision: Revision,
}

async fn restore(
    call: Call,
    OnWorkflow(id, AtRevision(revision, restore)): Changing<Restore>,
) -> Result<WorkflowView> {
    let saved = call.change(id, revision, Change::Restore(restore.to_revision)).await?;
    Ok(saved.shown.view(&call, Detail::Fitting))
}
