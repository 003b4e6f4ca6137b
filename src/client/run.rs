//! `flumen run`.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use flumen_model::protocol::{Run, RunId, RunStatus, StepError, StepStatus, WorkflowId};
use flumen_model::workflow::Object;
use reqwest::Method;
use serde_json::{Value, json};

use super::api::{Api, decode, workflow_path};
use super::listing::Listing;
use super::workflow::Named;
use super::{Common, document, follow, trace, verdict};
use crate::output;

const STATUSES: [&str; 6] = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];

#[derive(Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Action {
    /// Start a live run of a deployed workflow, and print its id
    Start {
        /// A workflow's id or exact name
        workflow: String,
        /// The trigger's whole output, as JSON or @FILE
        #[arg(long, value_name = "JSON", default_value = "{}")]
        #[arg(value_parser = document::object_argument)]
        payload: Object,
        #[command(flatten)]
        starting: Starting,
    },
    /// List a workflow's runs, newest first
    List {
        #[command(flatten)]
        named: Named,
        #[arg(long, value_parser = STATUSES)]
        status: Option<String>,
        /// Only the runs of this ingested batch
        #[arg(long, value_name = "ID")]
        batch_id: Option<String>,
        /// The most runs to list
        #[arg(long, value_name = "N", default_value = "20")]
        limit: NonZeroUsize,
    },
    /// Find runs in all workflows, newest first
    Search {
        /// A run's id or its first 8 characters, a record id, a batch id, a dedupe value, a member's
        /// email or id, or the value of a search key
        query: Option<String>,
        #[arg(long, value_parser = STATUSES)]
        status: Option<String>,
        /// Only runs that failed with this code
        #[arg(long, value_name = "CODE")]
        error_code: Option<String>,
        /// Only failures that have not been retried or dismissed
        #[arg(long)]
        unresolved: bool,
        #[command(flatten)]
        listing: Listing,
    },
    /// Show a run and its steps
    Get {
        run: RunId,
        /// Show only this step, with its input, output and logs
        #[arg(long, value_name = "ID")]
        step: Option<String>,
    },
    /// Show a run's steps as they end; exits with 3 unless the run succeeds
    Watch { run: RunId },
    /// Run a failed run again or resume a cancelled one, live, and print the new run's id
    Retry {
        run: RunId,
        /// From `start`, steps that succeeded run again too, and can pay twice
        #[arg(long, default_value = "failed-step", value_parser = ["failed-step", "start"])]
        from: String,
        /// Resume in spite of PLAN_CHANGED or OUTCOME_UNKNOWN, which can pay twice
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        starting: Starting,
    },
    /// Stop a run; exits with 3 if it had succeeded or failed
    Cancel { run: RunId },
}

#[derive(Args)]
struct Starting {
    /// Wait for the run and print its output; exits with 3 unless it succeeds
    #[arg(long)]
    wait: bool,
    /// The same key again gives the first run, and starts none
    #[arg(long, value_name = "KEY")]
    idempotency_key: Option<String>,
}

pub async fn run(Arguments { action, common }: Arguments) -> Result<ExitCode> {
    let api = common.connect()?;
    match action {
        Action::Start { workflow, payload, starting } => {
            let (workflow, body) = (api.workflow(&workflow).await?, json!({ "payload": payload }));
            start(&api, &common, workflow, "/runs", body, starting).await
        }
        Action::Retry { run, from, force, starting } => {
            let (workflow, route) = (workflow_of(&api, run).await?, format!("/runs/{run}/retry"));
            let body = if force {
                json!({ "from": from, "force": true })
            } else {
                json!({ "from": from })
            };
            start(&api, &common, workflow, &route, body, starting).await
        }
        Action::List { named, status, batch_id, limit } => {
            let filter = [("status", status.as_deref()), ("batchId", batch_id.as_deref())];
            let runs = api.list(&named.path(&api, "/runs").await?, &filter, limit.get()).await?;
            common.show(&runs.into(), trace::print_list).map(|()| ExitCode::SUCCESS)
        }
        Action::Search { query, status, error_code, unresolved, listing } => {
            let filter = [
                ("q", query.as_deref()),
                ("status", status.as_deref()),
                ("errorCode", error_code.as_deref()),
                ("unresolved", unresolved.then_some("true")),
            ];
            listing.print((&api, &common), "/v1/runs", &filter, trace::print_list).await?;
            Ok(ExitCode::SUCCESS)
        }
        Action::Get { run, step } => {
            get(&api, &common, run, step).await.map(|()| ExitCode::SUCCESS)
        }
        Action::Watch { run } => watch(&api, &common, run).await,
        Action::Cancel { run } => {
            let path = workflow_path(workflow_of(&api, run).await?, &format!("/runs/{run}/cancel"));
            let answer = api.post(&path, &json!({})).await?;
            let status: RunStatus = decode(&answer["status"])?;
            common.show(&answer, |_: Value| match status {
                RunStatus::Cancelled => output::print("Cancelled."),
                status => output::print(format_args!("Too late: the run had {status}.")),
            })?;
            Ok(verdict(status == RunStatus::Cancelled))
        }
    }
}

async fn workflow_of(api: &Api, run: RunId) -> Result<WorkflowId> {
    decode(&follow::read_run(api, run).await?["workflowId"])
}

async fn start(
    api: &Api,
    common: &Common,
    workflow: WorkflowId,
    route: &str,
    body: Value,
    Starting { wait, idempotency_key }: Starting,
) -> Result<ExitCode> {
    let path = workflow_path(workflow, route);
    let accepted = api.write(Method::POST, &path, &body, idempotency_key).await?;
    let run: RunId = decode(&accepted["runId"])?;
    if accepted["duplicate"] == true || accepted["alreadyRequested"] == true {
        output::note("This run had been started already.");
    }
    if !wait {
        common.show(&accepted, |_: Value| output::print(run))?;
        return Ok(ExitCode::SUCCESS);
    }
    output::note(format_args!("Waiting for run {run}."));
    let result = follow::result(api, workflow, run).await?;
    let status: RunStatus = decode(&result["status"])?;
    common.show(&result, |_: Value| {
        if status == RunStatus::Succeeded {
            return output::print_json(&result["output"]);
        }
        match decode::<Option<StepError>>(&result["error"])? {
            Some(error) => {
                output::note(format_args!("{status}: {}", trace::describe_error(&error)))
            }
            None => output::note(status),
        }
        Ok(())
    })?;
    Ok(verdict(status == RunStatus::Succeeded))
}

async fn get(api: &Api, common: &Common, id: RunId, step: Option<String>) -> Result<()> {
    let mut run = follow::read_run(api, id).await?;
    let Some(step) = step else { return common.show(&run, |run| trace::print_run(&run)) };
    let mut passes = Vec::new();
    loop {
        let steps: Vec<Value> = decode(&run["steps"])?;
        passes.extend(steps.into_iter().filter(|pass| pass["id"] == step));
        let Some(cursor) = run["nextCursor"].as_str() else { break };
        run = follow::read_page_of_run(api, id, cursor).await?;
    }
    ensure!(!passes.is_empty(), "This run has not reached a step {step:?}.");
    common.show(&passes.into(), trace::print_passes)
}

async fn watch(api: &Api, common: &Common, id: RunId) -> Result<ExitCode> {
    let (mut shown, mut was_queued) = (HashMap::new(), false);
    let show_news = |run: &Run| {
        if run.summary.status == RunStatus::Queued && !std::mem::replace(&mut was_queued, true) {
            output::note("The run is queued.");
        }
        for step in run.steps.iter().filter(|step| step.status != StepStatus::Running) {
            let pass = (step.id.clone(), step.loop_path.clone());
            if !common.json && shown.insert(pass, step.status) != Some(step.status) {
                trace::print_step_line(step)?;
            }
        }
        Ok(())
    };
    let answer = follow::run(api, id, show_news).await?;
    let status: RunStatus = decode(&answer["status"])?;
    common.show(&answer, |run| {
        output::print(format_args!("\nStatus: {status}"))?;
        trace::print_ending(&run)
    })?;
    Ok(verdict(status == RunStatus::Succeeded))
}
