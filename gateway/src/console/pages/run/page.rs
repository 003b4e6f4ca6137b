//! The run's page, and its download.

use actix_web::HttpResponse;
use actix_web::http::header::ContentDisposition;
use flumen_model::protocol::{Result, RunSummary, if_found};
use maud::{Markup, html};

use super::{actions, inspector, notices, timeline};
use crate::console::components::diagram::Diagram;
use crate::console::components::run_table::resolution;
use crate::console::components::trace::Trace;
use crate::console::components::values::{duration, millis_between, short_id, time};
use crate::console::components::widgets::status;
use crate::console::components::workflow_frame::Workflow;
use crate::console::components::{canvas, layout};
use crate::console::paths;
use crate::console::request::{PageRequest, redirect};

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let run = request.read_run(&request.text("runId")).await?;
    let summary = &run.summary;
    let workflow = match if_found(Workflow::read_at(request, summary.revision).await)? {
        Some(workflow) => workflow,
        None => Workflow::read(request).await?,
    };
    let trace = Trace::of(&run, &workflow.definition);
    let failed_at = summary.error.as_ref().and_then(|error| error.node_id.as_ref());
    let selected = request.field("step").or(failed_at.map(|id| id.as_str()));
    let diagram = Diagram {
        request,
        workflow: &workflow,
        selected,
        warnings: &[],
        trace: Some(&trace),
        is_editable: false,
    };
    let title = format!("Run {}", short_id(summary.id));
    let content = html! {
        div #state .stack.tight data-region data-refresh=[(!summary.status.is_finished()).then_some(1)] {
            header.heading {
                div {
                    p.crumbs {
                        a href=(request.workflow_path("")) { (workflow.definition.name) }
                        a href=(request.workflow_path("/runs")) { "Runs" }
                    }
                    div.title { h1 { (title) } (status(summary.status)) (facts(summary)) }
                }
                (actions::buttons(request, summary))
            }
            (notices::all(request, &trace, &workflow))
        }
        (canvas::workspace(&diagram, html! {}, inspector::panel(request, &trace, selected)))
        div #timeline data-region { (timeline::card(request, &trace)) }
    };
    Ok(layout::page(request, &title, None, content))
}

fn facts(run: &RunSummary) -> Markup {
    html! {
        @if let Some(word) = resolution(run) { span.badge { (word) } }
        span.muted {
            (run.source) " · revision " (run.revision) " · " (time(run.created_at))
            @if let Some(end) = run.finished_at { " · " (duration(millis_between(run.created_at, end))) }
        }
    }
}

/// Leads to a run whose workflow the link does not know, such as a parent or a child.
pub async fn find(request: &PageRequest) -> Result<HttpResponse> {
    let run = request.find_run(&request.text("runId")).await?.summary;
    Ok(redirect(paths::run(run.workflow_id, run.id)))
}

pub async fn download(request: &PageRequest) -> Result<HttpResponse> {
    let run = request.read_run(&request.text("runId")).await?;
    let name = format!("run-{}.json", run.summary.id);
    Ok(HttpResponse::Ok().insert_header(ContentDisposition::attachment(name)).json(run))
}
