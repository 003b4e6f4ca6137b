//! The waits, in all of a tenant's workflows, that a person is meant to answer.

use flumen_model::protocol::{
    Error, OpenWait, Page, Permission, Result, RunId, RunStatus, WorkflowId, if_found,
};
use flumen_store::{PageRequest, RunFilter};
use schemars::JsonSchema;
use serde::Serialize;

use super::arguments::Paged;
use super::context::Context;
use super::operation::{Operation, operations, route};

/// Bounds the work of a page among many runs that wait for something else.
const MAX_RUNS_READ: usize = 500;

operations! {
    pub(crate) LIST_APPROVALS: Paged => Page<Approvals> =
        Operation::new("list_approvals", route!(GET "/v1/approvals"), list,
            "Lists the waiting runs with a wait that has a `prompt` or no `key`, by workflow and then newest first. \
             A page can be short and still have a `nextCursor`.")
            .rest_only(&[Permission::WorkflowBuilder]);
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Approvals {
    pub workflow_id: WorkflowId,
    pub workflow_name: String,
    pub run_id: RunId,
    pub record_id: Option<String>,
    pub waiting_on: Vec<OpenWait>,
}

/// A cursor is a workflow's id, a dot, and the cursor among that workflow's runs.
async fn list(context: Context, page: Paged) -> Result<Page<Approvals>> {
    let mut workflows = context.all_workflows().await?;
    workflows.retain(|workflow| workflow.waits_for_a_person);
    workflows.sort_by_key(|workflow| workflow.id);
    let mut cursor = None;
    if let Some(given) = page.cursor() {
        let parts = given
            .split_once('.')
            .and_then(|(id, rest)| Some((id.parse::<WorkflowId>().ok()?, rest)));
        let (first, rest) = parts.ok_or_else(Error::bad_cursor)?;
        workflows.retain(|workflow| workflow.id >= first);
        let is_still_first = workflows.first().is_some_and(|workflow| workflow.id == first);
        cursor = (is_still_first && !rest.is_empty()).then(|| rest.to_owned());
    }
    let (mut items, mut runs_read, limit) = (Vec::new(), 0, page.limit(&context));
    for workflow in workflows {
        let id = workflow.id;
        let filter = RunFilter {
            workflow: Some(id),
            status: Some(RunStatus::Waiting),
            ..RunFilter::default()
        };
        loop {
            if items.len() >= limit || runs_read >= MAX_RUNS_READ {
                return Ok(Page {
                    items,
                    next_cursor: Some(format!("{id}.{}", cursor.unwrap_or_default())),
                });
            }
            let request = PageRequest { limit: limit - items.len(), cursor: cursor.as_deref() };
            let runs = context.store().list_runs(context.tenant(), &filter, request).await?;
            runs_read += runs.items.len();
            for run in runs.items {
                let waiting_on = open_approvals(&context, run.id).await?;
                if !waiting_on.is_empty() {
                    let workflow_name = workflow.definition.name.clone();
                    items.push(Approvals {
                        workflow_id: id,
                        workflow_name,
                        run_id: run.id,
                        record_id: run.record_id,
                        waiting_on,
                    });
                }
            }
            cursor = runs.next_cursor;
            if cursor.is_none() {
                break;
            }
        }
    }
    Ok(Page { items, next_cursor: None })
}

async fn open_approvals(context: &Context, run: RunId) -> Result<Vec<OpenWait>> {
    let run = if_found(context.run(run, None, None).await)?;
    let mut waits = run.map(|run| run.waiting_on).unwrap_or_default();
    waits.retain(|wait| wait.prompt.is_some() || wait.key.is_none());
    Ok(waits)
}
