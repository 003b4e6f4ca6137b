//! A workflow's runs: in sum, over time and one by one.

use actix_web::HttpResponse;
use flumen_model::protocol::{ErrorCode, Mode, Page, Result, RunStatus, RunSummary};
use flumen_store::{BatchProgress, Period, Stats};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use crate::console::Visit;
use crate::console::components::chart::{batch_progress, runs_over_time};
use crate::console::components::forms::{Confirm, hidden};
use crate::console::components::values::{
    count, duration, millis_between, short_id, shorten, time,
};
use crate::console::components::widgets::{choices, empty, failure_rate, pager, status, tile};
use crate::console::components::workflow_frame::Workflow;
use crate::console::visit::redirect;

const STATUSES: [(&str, &str); 7] = [
    ("", "All"),
    ("failed", "Failed"),
    ("waiting", "Waiting"),
    ("running", "Running"),
    ("queued", "Queued"),
    ("succeeded", "Succeeded"),
    ("cancelled", "Cancelled"),
];

#[derive(Deserialize)]
struct Timeline {
    periods: Vec<Period>,
}

pub async fn show(visit: &Visit) -> Result<HttpResponse> {
    let (chosen, batch_id) = (visit.field("status"), visit.field("batchId"));
    let (seconds, periods) = match visit.field("range") {
        Some("day") => (1800, 48),
        Some("week") => (3 * 3600, 56),
        _ => (60, 60),
    };
    let filter = json!({ "status": chosen, "batchId": batch_id, "cursor": visit.field("cursor") });
    let (workflow, stats, timeline, page, batch) = tokio::try_join!(
        Workflow::read(visit),
        visit.call::<Stats>("rai_get_stats", json!({})),
        visit.call::<Timeline>(
            "get_timeline",
            json!({ "periodSeconds": seconds, "count": periods })
        ),
        visit.call::<Page<RunSummary>>("rai_list_runs", filter),
        read_batch(visit),
    )?;
    let can_retry =
        chosen == Some("failed") && page.items.iter().any(|run| run.status == RunStatus::Failed);
    let content = html! {
        div #figures data-region { (figures(&stats)) }
        section.card.padded {
            header.spread {
                h2 { "Runs over time" }
                (choices(visit, "range", &[("", "Hour"), ("day", "Day"), ("week", "Week")]))
            }
            div #chart data-region { (runs_over_time(&timeline.periods)) }
        }
        @if batch_id.is_some() {
            div #batch data-region { @if let Some(batch) = &batch { (batch_progress(batch)) } }
        }
        div.toolbar {
            (choices(visit, "status", &STATUSES))
            form role="search" {
                @if let Some(chosen) = chosen { (hidden("status", chosen)) }
                input type="search" name="batchId" value=[batch_id] placeholder="Batch id" aria-label="Batch id";
            }
            @if can_retry { (bulk_retry(visit)) }
        }
        div #runs data-region data-refresh="2" {
            div.card {
                @if !page.items.is_empty() { (table(visit, &page.items)) }
                @else if chosen.or(batch_id).is_some() {
                    (empty("No run matches", html! { a.button href=(visit.in_workflow("/runs")) { "Show all runs" } }))
                } @else {
                    (empty("No runs yet", html! {
                        p { "Runs appear here as they arrive. A dry run shows what the workflow would do, and sends nothing." }
                        a.button.primary href=(visit.in_workflow("/test")) { "Try a dry run" }
                    }))
                }
            }
            (pager(visit, page.next_cursor.as_deref()))
        }
    };
    Ok(workflow.page(visit, None, content))
}

async fn read_batch(visit: &Visit) -> Result<Option<BatchProgress>> {
    if visit.field("batchId").is_none() {
        return Ok(None);
    }
    match visit.call("get_batch", json!({})).await {
        Err(error) if error.code == ErrorCode::NotFound => Ok(None),
        outcome => outcome,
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

fn table(visit: &Visit, runs: &[RunSummary]) -> Markup {
    html! {
        table {
            thead { tr { th { "Run" } th { "Status" } th.wide { "Details" } th { "Accepted" } th.number.wide { "Took" } } }
            tbody {
                @for run in runs {
                    tr {
                        td {
                            a.row.mono id=(run.id) href=(visit.in_workflow(format_args!("/runs/{}", run.id))) { (short_id(run.id)) }
                            small.unbroken { @if run.mode == Mode::DryRun { "dry run" } @else { (run.source) } }
                        }
                        td { (status(run.status)) @if run.retried_by.is_some() { small { "retried" } } }
                        td.wide {
                            @if let Some(error) = &run.error { p { code.bad { (error.code) } " " (shorten(&error.message, 90)) } }
                            @if let Some(batch) = &run.batch_id {
                                small {
                                    "Batch " a.above href=(visit.link(&[("batchId", batch), ("cursor", "")])) { (shorten(batch, 40)) }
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

fn bulk_retry(visit: &Visit) -> Markup {
    let batch = visit.field("batchId");
    let question =
        if batch.is_some() { "Retry this batch's failed runs?" } else { "Retry every failed run?" };
    html! {
        form method="post" action=(visit.in_workflow("/retries")) {
            @if let Some(batch) = batch { (hidden("batchId", batch)) }
            (Confirm { id: "retry-all", label: "Retry all…", class: "", question }.ask(
                html! { p { "Each that has not been retried goes on, live, from the step that failed. Mend the cause and try one first." } },
                html! { button.danger { "Yes, retry all" } },
            ))
        }
    }
}

pub async fn retry_all(visit: &Visit) -> Result<HttpResponse> {
    let answer =
        visit.perform("rai_bulk_retry", json!({ "batchId": visit.field("batchId") })).await?;
    let done = if answer["queued"] == 0 { "none-retried" } else { "retried" };
    Ok(redirect(visit.in_workflow(format_args!("/runs?done={done}"))))
}
