//! The agents' tools that only read.

use std::time::Duration;

use flumen_model::protocol::{Result, RunStatus, StepId};
use flumen_model::workflow::{Workflow, catalog, node_not_in_workflow};
use flumen_store::{PageRequest, RunFilter};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::input;
use super::running::require_runnable;
use crate::operations::context::Context;
use crate::request::parse_id;
use crate::truncate;

/// Keeps a default reply short enough for a client to show whole.
const ITEMS_PER_PAGE: usize = 25;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Paging {
    #[schemars(range(min = 1, max = 200))]
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct OneWorkflow {
    workflow_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListRuns {
    workflow_id: String,
    status: Option<RunStatus>,
    #[serde(flatten)]
    paging: Paging,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct GetRun {
    run_id: String,
    /// Give only this step, without the run's own trigger and output.
    node_id: Option<StepId>,
    /// The nextCursor of the reply before.
    cursor: Option<String>,
    /// true: wait for the run to end, as long as the server allows. A number: at most that many seconds.
    #[serde(default)]
    #[schemars(extend("type" = ["boolean", "number"]))]
    wait: Value,
}

pub(super) async fn list_workflows(
    context: Context,
    Paging { limit, cursor }: Paging,
) -> Result<Value> {
    let (tenant, limit) = (context.tenant(), limit.unwrap_or(ITEMS_PER_PAGE));
    let page = context.store().list_workflows(tenant, None, limit, cursor.as_deref()).await?;
    Ok(json!(page.map(|workflow| {
        let mut entry = summary(&workflow);
        truncate::value(&mut entry["description"], 400);
        entry
    })))
}

pub(super) async fn describe_workflow(context: Context, given: OneWorkflow) -> Result<Value> {
    let id = parse_id("workflow", &given.workflow_id)?;
    let workflow = context.store().workflow(context.tenant(), id).await?;
    let mut described = summary(&workflow);
    if let Err(error) = require_runnable(&workflow) {
        described["whyNotRunnable"] = error.message.into();
    }
    described["runPayload"] =
        input::run_payload(&workflow, context.store().sample(&workflow).await?);
    described["steps"] = json!(catalog::outline(&workflow.definition));
    truncate::reply(
        &mut described,
        "The workflow's owner can read all of it with rai_get_workflow.",
    );
    Ok(described)
}

pub(super) async fn list_runs(context: Context, given: ListRuns) -> Result<Value> {
    let id = parse_id("workflow", &given.workflow_id)?;
    let workflow = context.store().workflow(context.tenant(), id).await?;
    let filter =
        RunFilter { workflow: Some(workflow.id), status: given.status, ..RunFilter::default() };
    let Paging { limit, cursor } = given.paging;
    let page = PageRequest { limit: limit.unwrap_or(ITEMS_PER_PAGE), cursor: cursor.as_deref() };
    let page = context.store().list_runs(context.tenant(), &filter, page).await?;
    Ok(json!(page.map(|run| {
        let mut entry = json!(run);
        truncate::value(&mut entry["error"], 400);
        entry
    })))
}

pub(super) async fn get_run(context: Context, given: GetRun) -> Result<Value> {
    let (store, tenant) = (context.store(), context.tenant());
    let id = parse_id("run", &given.run_id)?;
    let seconds = if given.wait == true { f64::MAX } else { given.wait.as_f64().unwrap_or(0.0) };
    if seconds > 0.0 {
        let asked = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        context.gateway.wait_for(|most| store.await_run(tenant, id, most.min(asked))).await?;
    }
    let run = context.run(id, given.node_id.clone(), given.cursor.as_deref()).await?;
    let Some(node) = given.node_id else { return Ok(json!(run)) };
    if run.steps.is_empty() {
        let definition = &store.workflow(tenant, run.summary.workflow_id).await?.definition;
        if definition.find(node.as_str()).is_none() {
            return Err(node_not_in_workflow(definition, node.as_str(), "node_id"));
        }
    }
    let mut focused = json!(run.summary);
    focused["steps"] = json!(run.steps);
    if let Some(cursor) = run.next_cursor {
        focused["nextCursor"] = cursor.into();
    }
    Ok(focused)
}

fn summary(workflow: &Workflow) -> Value {
    let definition = &workflow.definition;
    let mut summary = json!({
        "id": workflow.id,
        "name": definition.name,
        "description": definition.description,
        "status": workflow.status,
        "paused": workflow.paused,
        "triggerType": definition.trigger.as_ref().map(|trigger| trigger.trigger_type()),
        "agentRunnable": workflow.is_agent_runnable(),
    });
    if workflow.is_agent_runnable() {
        summary["toolName"] = json!(workflow.tool_name);
    }
    summary
}
