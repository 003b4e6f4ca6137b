//! One run, on the diagram of the revision that it used, with what a person can do about it.

use actix_web::HttpResponse;
use actix_web::http::header::ContentDisposition;
use flumen_model::protocol::{
    ErrorCode, Mode, Result, Run, RunId, RunSource, RunStatus, RunSummary, StepStatus,
};
use flumen_model::workflow::StepType;
use maud::{Markup, html};
use serde_json::json;

use super::{run_inspector, run_timeline};
use crate::console::components::diagram::Diagram;
use crate::console::components::forms::{Confirm, hidden};
use crate::console::components::layout;
use crate::console::components::trace::Trace;
use crate::console::components::values::{duration, millis_between, short_id, shorten, time};
use crate::console::components::widgets::{status, step_error};
use crate::console::components::workflow_frame::Workflow;
use crate::console::request::{PageRequest, redirect};
use crate::operations::arguments::NoArguments;
use crate::operations::lifecycle::{GET_REVISION, PastRevision};
use crate::operations::repair::{RETRY_RUN, Retry};
use crate::operations::runs::{CANCEL_RUN, GET_RUN, SIGNAL_RUN, Signal, StepFilter};

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let run = read(request).await?;
    let summary = &run.summary;
    let past = PastRevision { at_revision: summary.revision };
    let workflow = match request.call(&GET_REVISION, || request.on_workflow(past)).await {
        Err(error) if error.code == ErrorCode::NotFound => Workflow::read(request).await?,
        outcome => outcome?.try_into()?,
    };
    let trace = Trace::of(&run, &workflow.definition);
    let failed_at = summary.error.as_ref().and_then(|error| error.node_id.as_ref());
    let selected = request.field("step").or(failed_at.map(|id| id.as_str()));
    let diagram =
        Diagram { request, workflow: &workflow, selected, warnings: &[], trace: Some(&trace) };
    let title = format!("Run {}", short_id(summary.id));
    let content = html! {
        div #state .stack data-region data-refresh=[(!summary.status.is_finished()).then_some(1)] {
            header.heading {
                div {
                    p.crumbs {
                        a href="/" { "Workflows" }
                        a href=(request.workflow_path("")) { (workflow.definition.name) }
                        a href=(request.workflow_path("/runs")) { "Runs" }
                    }
                    div.title { h1 { (title) } (status(summary.status)) (facts(summary)) }
                }
                (actions(request, summary))
            }
            (notices(request, summary, &workflow))
            (approvals(request, &run))
        }
        div.split {
            (diagram.draw())
            aside #inspector .card.padded.stack tabindex="-1" data-region { (run_inspector::panel(request, &trace, selected)) }
        }
        div #timeline data-region { (run_timeline::card(request, &trace)) }
    };
    Ok(layout::page(request, &title, None, content))
}

async fn read(request: &PageRequest) -> Result<Run> {
    request.call(&GET_RUN, || request.on_run(StepFilter { node_id: None })).await
}

fn address(request: &PageRequest, run: RunId, rest: &str) -> String {
    request.workflow_path(format_args!("/runs/{run}{rest}"))
}

fn facts(run: &RunSummary) -> Markup {
    html! {
        span.muted {
            (run.source) " · revision " (run.revision) " · " (time(run.created_at))
            @if let Some(end) = run.finished_at { " · " (duration(millis_between(run.created_at, end))) }
        }
    }
}

fn actions(request: &PageRequest, run: &RunSummary) -> Markup {
    let is_retried = run.retried_by.is_some();
    html! {
        div.actions {
            a.button href=(address(request, run.id, "/download")) { "Download JSON" }
            @if run.source == RunSource::Test {
                a.button href=(request.workflow_path("/test")) { "Test again" }
            } @else if run.status == RunStatus::Failed {
                form method="post" action=(address(request, run.id, "/retry")) {
                    (Confirm { id: "retry", label: "Retry…", class: if is_retried { "" } else { "primary" }, question: "Retry this run?" }.ask(
                        html! {
                            p { "It runs live, on the workflow's current revision." }
                            @if !is_retried { p { "From the failed step, the steps that succeeded keep their results." } }
                            p { "From the start, every step runs again and " strong { "can pay twice" } "." }
                        },
                        html! {
                            button name="from" value="start" { "From the start" }
                            @if !is_retried { button.primary name="from" value="failed-step" { "From the failed step" } }
                        },
                    ))
                }
            }
            @if !run.status.is_finished() {
                form method="post" action=(address(request, run.id, "/cancel")) {
                    (Confirm { id: "cancel", label: "Cancel run…", class: "", question: "Cancel this run?" }.ask(
                        html! { p { "No further step starts. What it has already sent or paid stays." } },
                        html! { button.danger { "Yes, cancel it" } },
                    ))
                }
            }
        }
    }
}

fn notices(request: &PageRequest, run: &RunSummary, drawn: &Workflow) -> Markup {
    let link =
        |other: RunId| html! { a.mono href=(address(request, other, "")) { (short_id(other)) } };
    html! {
        @if let Some(error) = &run.error { p.notice.failed { (step_error(error)) } }
        @if run.mode == Mode::DryRun {
            p.notice.simulated { strong { "Dry run." } " Nothing was sent or paid. Choose a simulated step to see the input that it would have used." }
        }
        @if let Some(first) = run.retry_of { p.notice { "This is a retry of run " (link(first)) "." } }
        @if let Some(next) = run.retried_by { p.notice { "It was retried as run " (link(next)) "." } }
        @if drawn.revision != run.revision {
            p.notice { "Revision " (run.revision) " is no longer kept, so the diagram shows the current one." }
        }
    }
}

fn approvals(request: &PageRequest, run: &Run) -> Markup {
    const MAX_SHOWN: usize = 5;

    let waits = run.steps.iter().filter(|record| {
        record.status == StepStatus::Waiting && *record.step_type == *StepType::Wait.name()
    });
    let signals = waits.filter_map(|record| Some((&record.id, record.input["signal"].as_str()?)));
    html! {
        @for (step, signal) in signals.take(MAX_SHOWN) {
            form.notice.warning.spread method="post" action=(address(request, run.summary.id, "/signal")) {
                (hidden("signal", signal))
                p { strong { "Waiting for an answer." } " Step " code { (step) } " goes on once it gets the signal " code { (shorten(signal, 80)) } "." }
                div.actions {
                    button name="approved" value="false" { "Decline" }
                    button.primary name="approved" value="true" { "Approve" }
                }
            }
        }
    }
}

pub async fn download(request: &PageRequest) -> Result<HttpResponse> {
    let run = read(request).await?;
    let name = format!("run-{}.json", run.summary.id);
    Ok(HttpResponse::Ok().insert_header(ContentDisposition::attachment(name)).json(run))
}

pub async fn retry(request: &PageRequest) -> Result<HttpResponse> {
    let retried = request
        .call(&RETRY_RUN, || request.on_run(Retry { from: request.argument("from")? }))
        .await?;
    Ok(redirect(address(request, retried.run_id, "?done=retried")))
}

pub async fn cancel(request: &PageRequest) -> Result<HttpResponse> {
    request.call(&CANCEL_RUN, || request.on_run(NoArguments {})).await?;
    Ok(back(request, ""))
}

/// Sends what an approval link would.
pub async fn signal(request: &PageRequest) -> Result<HttpResponse> {
    let data = json!({ "approved": request.field("approved") == Some("true") });
    let arguments = || {
        let signal = request.decode("signal", request.raw_field("signal").into())?;
        request.on_run(Signal { signal, data })
    };
    request.call(&SIGNAL_RUN, arguments).await?;
    Ok(back(request, "?done=signalled"))
}

fn back(request: &PageRequest, query: &str) -> HttpResponse {
    let run = request.field("runId").unwrap_or_default();
    redirect(request.workflow_path(format_args!("/runs/{run}{query}")))
}
