//! What a person can do about one run.

use flumen_model::protocol::{
    Error, ErrorCode, Result, RunSource, RunStatus, RunSummary, if_found,
};
use maud::{Markup, html};
use serde_json::json;

use crate::console::action::{Done, Outcome, ask, done, yes};
use crate::console::components::forms::action_button;
use crate::console::components::values::short_id;
use crate::console::components::workflow_frame::Workflow;
use crate::console::paths;
use crate::console::request::PageRequest;
use crate::console::wording::explain;
use crate::operations::arguments::{NoArguments, OnRun, OnWorkflow};
use crate::operations::repair::{DISMISS_FAILURES, Dismissal, RETRY_RUN, Retry};
use crate::operations::runs::{CANCEL_RUN, SIGNAL_RUN, Signal};

pub(super) fn buttons(request: &PageRequest, run: &RunSummary) -> Markup {
    let path = paths::run(run.workflow_id, run.id);
    let button =
        |action, label, class| action_button(&format!("{path}/{action}"), &[], label, class);
    let is_test = run.source == RunSource::Test;
    html! {
        div.actions {
            a.button href={ (path) "/download" } { "Download JSON" }
            a.button href=(request.workflow_path(format_args!("/test?like={}", run.id))) { @if is_test { "Test again" } @else { "Test with this payload" } }
            @if run.unresolved { (button("dismiss", "Dismiss", "")) }
            @match run.status {
                _ if !run.status.is_finished() => (button("cancel", "Cancel run", "")),
                _ if is_test || run.retried_by.is_some() => {}
                RunStatus::Failed => (button("retry", "Retry", "primary")),
                RunStatus::Cancelled => (button("retry", "Resume", "")),
                _ => {}
            }
        }
    }
}

pub async fn retry(request: &PageRequest) -> Result<Outcome> {
    let run = request.read_run(&request.text("runId")).await?.summary;
    if let Some(retry) = run.retried_by {
        let message = format!(
            "This run has been retried already, as run {}. Nothing more was started.",
            short_id(retry)
        );
        return Err(Error::new(ErrorCode::RunNotRetryable, message));
    }
    if request.field("from").is_none() {
        return ask_where_from(run.status == RunStatus::Failed);
    }
    let arguments = || {
        request.on_run(Retry { from: request.argument("from")?, force: request.argument("force")? })
    };
    match request.call(&RETRY_RUN, arguments).await {
        Ok(retried) => {
            Ok(Done::saying("Queued again.").at(paths::run(run.workflow_id, retried.run_id)).into())
        }
        Err(error) if matches!(error.code, ErrorCode::PlanChanged | ErrorCode::OutcomeUnknown) => {
            ask(
                "It could pay twice",
                html! { p { (explain(&error)) } },
                html! { button.danger name="force" value="true" { "Resume it anyway" } },
            )
        }
        Err(error) => Err(error),
    }
}

fn ask_where_from(has_failed: bool) -> Result<Outcome> {
    let consequences = html! {
        p { "It goes on live, on the workflow's current revision. The steps that succeeded keep their results." }
        @if has_failed { p { "From the start, every step runs again and " strong { "can pay twice" } "." } }
    };
    let answers = html! {
        @if has_failed { button name="from" value="start" { "From the start" } }
        button.primary name="from" value="failed-step" { @if has_failed { "From the failed step" } @else { "Yes, resume it" } }
    };
    ask(if has_failed { "Retry this run?" } else { "Resume this run?" }, consequences, answers)
}

pub async fn dismiss(request: &PageRequest) -> Result<Outcome> {
    let OnWorkflow(workflow, OnRun(run, ())) = request.on_run(())?;
    let which = Dismissal { run_ids: Some(vec![run]), ..Dismissal::default() };
    match request.call(&DISMISS_FAILURES, || Ok(OnWorkflow(workflow, which))).await?.dismissed {
        0 => done("It had been retried or dismissed already."),
        _ => done("Dismissed. It can still be retried."),
    }
}

pub async fn cancel(request: &PageRequest) -> Result<Outcome> {
    if !request.is_confirmed() {
        let consequences =
            html! { p { "No further step starts. What it has already sent or paid stays." } };
        return ask("Cancel this run?", consequences, yes("Yes, cancel it", "danger", "yes"));
    }
    match request.call(&CANCEL_RUN, || request.on_run(NoArguments {})).await?.status {
        RunStatus::Cancelled => done("Cancelled."),
        status if status.is_finished() => {
            done(format!("It was too late to cancel: the run had already {status}."))
        }
        _ => done("It will stop before its next step."),
    }
}

/// Sends what an approval link would.
pub async fn signal(request: &PageRequest) -> Result<Outcome> {
    let is_approved = request.field("approved") == Some("true");
    if !is_approved && !request.is_confirmed() && !reads_the_answer(request).await? {
        let consequences = html! { p { "No step checks the answer, so the run goes on as it would if you approved. To stop it, cancel the run." } };
        return ask(
            "Declining will not stop this run",
            consequences,
            yes("Decline anyway", "danger", "yes"),
        );
    }
    let arguments = || {
        let (node_id, loop_path) = (request.argument("nodeId")?, request.argument("loopPath")?);
        request.on_run(Signal {
            signal: None,
            node_id,
            loop_path,
            data: json!({ "approved": is_approved }),
        })
    };
    request.call(&SIGNAL_RUN, arguments).await?;
    done(if is_approved { "Approved." } else { "Declined. The run goes on with that answer." })
}

async fn reads_the_answer(request: &PageRequest) -> Result<bool> {
    let revision = request.read_run(&request.text("runId")).await?.summary.revision;
    let Some(workflow) = if_found(Workflow::read_at(request, revision).await)? else {
        return Ok(true);
    };
    Ok(workflow.definition.may_use_output_of(&request.text("nodeId").as_str().into()))
}
