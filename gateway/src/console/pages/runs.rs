//! A workflow's runs: totals, a chart and a list.

use actix_web::HttpResponse;
use flumen_model::protocol::{ErrorCode, Mode, Result, RunStatus, RunSummary};
use flumen_store::{BatchProgress, Stats};
use maud::{Markup, html};

use crate::console::components::chart::{batch_progress, runs_over_time};
use crate::console::components::forms::{Confirm, hidden};
use crate::console::components::values::{
    count, duration, millis_between, short_id, shorten, time,
};
use crate::console::components::widgets::{choices, empty, failure_rate, pager, status, tile};
use crate::console::components::workflow_frame::Workflow;
use crate::console::request::{PageRequest, redirect};
use crate::operations::arguments::NoArguments;
use crate::operations::history::Filter;
use crate::operations::overview::{GET_TIMELINE, Periods};
use crate::operations::repair::{BULK_RETRY, RetryFilter};
use crate::operations::runs::{Batch, GET_BATCH, GET_STATS, LIST_RUNS};

const STATUSES: [(&str, &str); 7] = [
    ("", "All"),
    ("failed", "Failed"),
    ("waiting", "Waiting"),
    ("running", "Running"),
    ("queued", "Queued"),
    ("succeeded", "Succeeded"),
    ("cancelled", "Cancelled"),
];

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let (chosen, batch_id) = (request.field("status"), request.field("batchId"));
    let (seconds, periods) = match request.field("range") {
        Some("day") => (1800, 48),
        Some("week") => (3 * 3600, 56),
        _ => (60, 60),
    };
    let periods = Periods { period_seconds: Some(seconds), count: Some(periods) };
    let list = || {
        let filter = Filter {
            status: request.argument("status")?,
            batch_id: request.argument("batchId")?,
            ..Filter::default()
        };
        request.on_workflow(request.paged(None, filter))
    };
    let (workflow, stats, timeline, page, batch) = tokio::try_join!(
        Workflow::read(request),
        request.call(&GET_STATS, || request.on_workflow(NoArguments {})),
        request.call(&GET_TIMELINE, || request.on_workflow(periods)),
        request.call(&LIST_RUNS, list),
        read_batch(request),
    )?;
    let can_retry =
        chosen == Some("failed") && page.items.iter().any(|run| run.status == RunStatus::Failed);
    let content = html! {
        div #figures data-region { (figures(&stats)) }
        section.card.padded {
            header.spread {
                h2 { "Runs over time" }
                (choices(request, "range", &[("", "Hour"), ("day", "Day"), ("week", "Week")]))
            }
            div #chart data-region { (runs_over_time(&timeline.periods)) }
        }
        @if batch_id.is_some() {
            div #batch data-region { @if let Some(batch) = &batch { (batch_progress(batch)) } }
        }
        div.toolbar {
            (choices(request, "status", &STATUSES))
            form role="search" {
                @if let Some(chosen) = chosen { (hidden("status", chosen)) }
                input type="search" name="batchId" value=[batch_id] placeholder="Batch id" aria-label="Batch id";
            }
            @if can_retry { (bulk_retry(request)) }
        }
        div #runs data-region data-refresh="2" {
            div.card {
                @if !page.items.is_empty() { (table(request, &page.items)) }
                @else if chosen.or(batch_id).is_some() {
                    (empty("No run matches", html! { a.button href=(request.workflow_path("/runs")) { "Show all runs" } }))
                } @else {
                    (empty("No runs yet", html! {
                        p { "Runs appear here as they arrive. A dry run shows what the workflow would do, and sends nothing." }
                        a.button.primary href=(request.workflow_path("/test")) { "Try a dry run" }
                    }))
                }
            }
            (pager(request, page.next_cursor.as_deref()))
        }
    };
    Ok(workflow.page(request, None, content))
}

async fn read_batch(request: &PageRequest) -> Result<Option<BatchProgress>> {
    if request.field("batchId").is_none() {
        return Ok(None);
    }
    let batch = Batch { batch_id: request.text("batchId") };
    match request.call(&GET_BATCH, || request.on_workflow(batch)).await {
        Err(error) if error.code == ErrorCode::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn figures(Stats { counts, latency, .. }: &Stats) -> Markup {
    html! {
        dl.card.tiles {
            (tile("Queued", count(counts.queued)))
            (tile("In progress", count(counts.running + counts.waiting)))
            (tile("Succeeded", count(counts.succeeded)))
            (tile("Failed", count(counts.failed)))
            (tile("Failure rate", failure_rate(counts)))
            (tile("Median time", latency.as_ref().map_or("–".into(), |latency| duration(latency.p50_ms))))
        }
    }
}

fn table(request: &PageRequest, runs: &[RunSummary]) -> Markup {
    html! {
        table {
            thead { tr { th { "Run" } th { "Status" } th.wide { "Details" } th { "Accepted" } th.number.wide { "Took" } } }
            tbody {
                @for run in runs {
                    tr {
                        td {
                            a.row.mono id=(run.id) href=(request.workflow_path(format_args!("/runs/{}", run.id))) { (short_id(run.id)) }
                            small.unbroken { @if run.mode == Mode::DryRun { "dry run" } @else { (run.source) } }
                        }
                        td { (status(run.status)) @if run.retried_by.is_some() { small { "retried" } } }
                        td.wide {
                            @if let Some(error) = &run.error { p { code.bad { (error.code) } " " (shorten(&error.message, 90)) } }
                            @if let Some(batch) = &run.batch_id {
                                small {
                                    "Batch " a.above href=(request.link(&[("batchId", batch), ("cursor", "")])) { (shorten(batch, 40)) }
                                    @if let Some(record) = &run.record_id { ", record " (shorten(record, 40)) }
                                }
                            }
                        }
                        td { (time(run.created_at)) }
                        td.number.wide { @if let Some(end) = run.finished_at { (duration(millis_between(run.created_at, end))) } }
                    }
                }
            }
        }
    }
}

fn bulk_retry(request: &PageRequest) -> Markup {
    let batch = request.field("batchId");
    let question =
        if batch.is_some() { "Retry this batch's failed runs?" } else { "Retry every failed run?" };
    html! {
        form method="post" action=(request.workflow_path("/retries")) {
            @if let Some(batch) = batch { (hidden("batchId", batch)) }
            (Confirm { id: "retry-all", label: "Retry all…", class: "", question }.ask(
                html! { p { "Each that has not been retried goes on, live, from the step that failed. Mend the cause and try one first." } },
                html! { button.danger { "Yes, retry all" } },
            ))
        }
    }
}

pub async fn retry_all(request: &PageRequest) -> Result<HttpResponse> {
    let filter = RetryFilter { batch_id: request.argument("batchId")?, ..RetryFilter::default() };
    let reply = request.call(&BULK_RETRY, || request.on_workflow(filter)).await?;
    let done = if reply.queued == 0 { "none-retried" } else { "retried" };
    Ok(redirect(request.workflow_path(format_args!("/runs?done={done}"))))
}
