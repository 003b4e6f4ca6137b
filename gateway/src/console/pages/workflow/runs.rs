//! A workflow's runs: totals, a chart and a list.

use std::collections::HashMap;

use actix_web::HttpResponse;
use flumen_model::protocol::{Result, if_found};
use flumen_store::{BatchProgress, Stats};
use maud::{Markup, html};

use crate::console::components::chart::{batch_progress, runs_over_time};
use crate::console::components::forms::search_box;
use crate::console::components::run_table;
use crate::console::components::values::{count, duration};
use crate::console::components::widgets::{choices, csv_link, failure_rate, no_rows, pager, tile};
use crate::console::components::workflow_frame::Workflow;
use crate::console::request::PageRequest;
use crate::operations::arguments::NoArguments;
use crate::operations::history::Filter;
use crate::operations::overview::{GET_TIMELINE, Periods};
use crate::operations::runs::{Batch, GET_BATCH, GET_STATS, LIST_RUNS};

const FILTERS: [&str; 5] = ["status", "batchId", "q", "errorCode", "unresolved"];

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
            q: request.argument("q")?,
            error_code: request.argument("errorCode")?,
            unresolved: request.argument("unresolved")?,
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
    let filters = FILTERS
        .into_iter()
        .chain(["workflowId"])
        .filter_map(|name| Some((name, request.field(name)?)));
    let (filters, next): (Vec<_>, _) = (filters.collect(), page.next_cursor.as_deref());
    let show_all = || html! { a.button href=(request.workflow_path("/runs")) { "Show all runs" } };
    let content = html! {
        div #figures data-region { (figures(request, &stats)) }
        section.card.padded {
            header.spread {
                h2 { "Runs over time" }
                (choices(request, "range", &[("", "Hour"), ("day", "Day"), ("week", "Week")]))
            }
            div #chart data-region { (runs_over_time(&timeline.periods)) }
        }
        @if request.field("batchId").is_some() {
            div #batch data-region { @if let Some(batch) = &batch { (batch_progress(batch)) } }
        }
        div.toolbar {
            (choices(request, "status", &STATUSES))
            (search_box(request, "q", "Record, batch or email"))
            (csv_link("runs", &filters))
        }
        @if let Some(code) = request.field("errorCode") { div.spread { p { "Only failures with " code { (code) } " are listed." } (show_all()) } }
        div #runs data-region data-refresh="2" {
            div.card {
                @if !page.items.is_empty() { (run_table::table(&page.items, &HashMap::new())) }
                @else if FILTERS.iter().any(|name| request.field(name).is_some()) { (no_rows(request, next, "No run matches", show_all())) }
                @else {
                    (no_rows(request, next, if stats.counts.finished() == 0 { "No runs yet" } else { "Its runs are no longer kept" }, html! {
                        p { "Runs appear here as they arrive. A dry run shows what the workflow would do, and sends nothing." }
                        a.button.primary href=(request.workflow_path("/test")) { "Try a dry run" }
                    }))
                }
            }
            (pager(request, next))
        }
    };
    Ok(workflow.page(request, content))
}

pub(super) async fn read_batch(request: &PageRequest) -> Result<Option<BatchProgress>> {
    let Some(batch_id) = request.field("batchId").map(str::to_owned) else { return Ok(None) };
    if_found(request.call(&GET_BATCH, || request.on_workflow(Batch { batch_id })).await)
}

fn figures(
    request: &PageRequest,
    Stats { counts, latency, unresolved, repaired, .. }: &Stats,
) -> Markup {
    let to_repair = html! {
        @match unresolved {
            Some(0) => "0",
            Some(unresolved) => a.bad href=(request.workflow_path("/failures")) { (count(*unresolved)) },
            None => "–",
        }
    };
    html! {
        dl.card.tiles {
            (tile("Queued", count(counts.queued)))
            (tile("In progress", count(counts.running + counts.waiting)))
            (tile("Succeeded", count(counts.succeeded)))
            (tile("To repair", to_repair))
            (tile("Repaired", count(*repaired)))
            (tile("Failure rate", failure_rate(counts)))
            (tile("Median time", latency.as_ref().map_or("–".into(), |latency| duration(latency.p50_ms))))
        }
    }
}
