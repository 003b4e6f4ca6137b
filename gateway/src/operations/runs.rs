//! Reading runs, one by one and in sum, and steering those that have not ended.

use flumen_model::protocol::{
    Error, Page, Permission, Result, Run, RunId, RunStatus, RunSummary, StepId, WorkflowId,
    arguments,
};
use flumen_store::{BatchProgress, RunFilter, Stats};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::arguments::{OnRun, OnWorkflow, Paged};
use super::call::{Call, Face};
use super::operation::{Operation, Overflow, route};
use super::view::find_step;
use crate::fit;

pub(super) const REST: &str =
    "rai_get_run with `nodeId` gives one step in full, and the REST API the whole run.";

pub(super) fn operations() -> Vec<Operation> {
    vec![
        Operation::new("rai_list_runs", route!(GET W "/runs"), list,
            "Lists a workflow's runs, newest first, with status and error but no payloads. Tests have source \"test\". \
             While `nextCursor` is not null, send it as `cursor` for more. Next: rai_get_run."),
        Operation::new("rai_get_run", route!(GET W "/runs/{runId}"), get,
            "Reads a run: its trigger's output, each step's input, output, error and logs, and its result. \
             Over MCP long values are cut; `nodeId` gives one step in full.")
            .overflow(Overflow::Cut { rest: REST, unless: &["nodeId"] }),
        Operation::new("find_run", route!(GET "/v1/runs/{runId}"), find,
            "Reads a run by its id alone, whichever workflow it belongs to.")
            .rest_only(&[Permission::WorkflowBuilder]),
        Operation::new("rai_get_stats", route!(GET W "/stats"), stats,
            "Counts a workflow's runs by status, with the longest wait in its queue and its recent latency.")
            .operating(),
        Operation::new("get_batch", route!(GET W "/batches/{batchId}"), batch,
            "Counts an ingested batch's records by the status of their runs, even once those have left the history.")
            .rest_only(&[Permission::WorkflowBuilder, Permission::EventIngest]),
        Operation::new("rai_cancel_run", route!(POST W "/runs/{runId}/cancel"), cancel,
            "Stops a run for good: no further step starts, and what it has already sent or paid stays. \
             A run that has ended keeps its status, which the reply gives.")
            .operating(),
        Operation::new("rai_signal_run", route!(POST W "/runs/{runId}/signal"), signal,
            "Lets a run go on past the `wait` step that has this `signal`; `data` becomes that step's output. \
             A signal that comes before its wait is kept. If the wait is for an approval, ask the person first.")
            .operating(),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Filter {
    status: Option<RunStatus>,
    batch_id: Option<String>,
}

async fn list(
    call: Call,
    OnWorkflow(id, page): OnWorkflow<Paged<Filter>>,
) -> Result<Page<RunSummary>> {
    let Filter { status, batch_id } = page.filter();
    let filter = RunFilter { status: *status, batch_id: batch_id.clone() };
    let workflow = call.workflow(id).await?;
    call.store().list_runs(&workflow, &filter, page.limit(&call), page.cursor()).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Focus {
    /// Show only this step, in full.
    node_id: Option<StepId>,
}

async fn get(
    call: Call,
    OnWorkflow(id, OnRun(run, focus)): OnWorkflow<OnRun<Focus>>,
) -> Result<Run> {
    /// What a model gets of the run's own payloads when it asked for a step's.
    const GLIMPSE_BYTES: usize = 2000;

    let mut run = read(&call, id, run).await?;
    let Some(node) = focus.node_id else { return Ok(run) };
    run.steps.retain(|step| step.id == node);
    if run.steps.is_empty() {
        find_step(&call.workflow(id).await?.definition, &node)?;
    }
    if call.face == Face::Mcp {
        fit::cut(&mut run.trigger, GLIMPSE_BYTES);
        fit::cut(&mut run.output, GLIMPSE_BYTES);
    }
    Ok(run)
}

async fn find(call: Call, OnRun(id, _): OnRun) -> Result<Run> {
    call.store().run(call.tenant(), id).await
}

async fn read(call: &Call, workflow: WorkflowId, id: RunId) -> Result<Run> {
    let run = call.store().run(call.tenant(), id).await?;
    if run.summary.workflow_id != workflow {
        return Err(Error::not_found(format_args!("run {id} of this workflow")));
    }
    Ok(run)
}

async fn stats(call: Call, OnWorkflow(id, _): OnWorkflow) -> Result<Stats> {
    call.store().stats(&*call.workflow(id).await?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Batch {
    batch_id: String,
}

async fn batch(
    call: Call,
    OnWorkflow(id, Batch { batch_id }): OnWorkflow<Batch>,
) -> Result<BatchProgress> {
    let progress = call.store().batch(&*call.workflow(id).await?, &batch_id).await?;
    progress.ok_or_else(|| {
        Error::not_found(format_args!("batch {} of this workflow", arguments::quote(&batch_id)))
    })
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Cancellation {
    run_id: RunId,
    status: RunStatus,
}

async fn cancel(
    call: Call,
    OnWorkflow(id, OnRun(run_id, _)): OnWorkflow<OnRun>,
) -> Result<Cancellation> {
    let status = call.store().cancel_run(&*call.workflow(id).await?, run_id).await?;
    Ok(Cancellation { run_id, status })
}

#[derive(Deserialize, JsonSchema)]
struct Signal {
    #[schemars(length(min = 1))]
    signal: String,
    #[serde(default)]
    data: Value,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Signalled {
    run_id: RunId,
    signal: String,
}

async fn signal(
    call: Call,
    OnWorkflow(id, OnRun(run_id, Signal { signal, data })): OnWorkflow<OnRun<Signal>>,
) -> Result<Signalled> {
    read(&call, id, run_id).await?;
    call.store().signal_run(call.tenant(), run_id, call.request, &signal, data).await?;
    Ok(Signalled { run_id, signal })
}
