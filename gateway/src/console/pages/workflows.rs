//! The tenant's workflows, with how each is doing.

use actix_web::HttpResponse;
use flumen_model::protocol::Result;
use maud::{Markup, html};

use crate::console::components::forms::hidden;
use crate::console::components::icon::icon;
use crate::console::components::layout;
use crate::console::components::values::{count, duration};
use crate::console::components::widgets::{choices, empty, failure_rate, pager, workflow_status};
use crate::console::paths::AGENTS;
use crate::console::request::PageRequest;
use crate::operations::overview::{Filter, LIST_OVERVIEWS, Overview};

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let (status, search) = (request.field("status"), request.field("search"));
    let arguments = || {
        let filter =
            Filter { status: request.argument("status")?, search: request.argument("search")? };
        Ok(request.paged(None, filter))
    };
    let page = request.call(&LIST_OVERVIEWS, arguments).await?;
    let content = html! {
        header.heading { h1 { "Workflows" } }
        div.toolbar {
            (choices(request, "status", &[("", "All"), ("deployed", "Deployed"), ("draft", "Drafts")]))
            form role="search" {
                @if let Some(status) = status { (hidden("status", status)) }
                input type="search" name="search" value=[search] placeholder="Search by name" aria-label="Search by name";
            }
        }
        div #workflows data-region data-refresh="10" {
            div.card {
                @if !page.items.is_empty() { (table(&page.items)) }
                @else if status.or(search).is_some() {
                    (empty("No workflow matches", html! { a.button href="/" { "Show all workflows" } }))
                } @else {
                    (empty("No workflows yet", html! {
                        p { "Connect an agent and tell it what should happen. What it builds appears here, for you to test and deploy." }
                        a.button.primary href=(AGENTS) { "Connect an agent" }
                    }))
                }
            }
            (pager(request, page.next_cursor.as_deref()))
        }
    };
    Ok(layout::page(request, "Workflows", None, content))
}

fn table(workflows: &[Overview]) -> Markup {
    html! {
        table {
            thead { tr { th { "Name" } th { "Status" } th.number { "Backlog" } th.number.wide { "In progress" } th.number.wide { "Finished" } th.number { "Failure rate" } } }
            tbody {
                @for workflow in workflows {
                    @let counts = &workflow.stats.counts;
                    @let trigger = workflow.trigger_type.map_or("no trigger".into(), |kind| kind.to_string());
                    tr {
                        td {
                            div.named {
                                span.glyph.wide { (icon(&trigger)) }
                                div {
                                    a.row id=(workflow.id) href={ "/workflows/" (workflow.id) } { (workflow.name) }
                                    small { (trigger) @if workflow.agent_runnable { " · agents can run it" } }
                                }
                            }
                        }
                        td { (workflow_status(workflow.status, workflow.paused)) }
                        td.number {
                            (count(counts.queued))
                            @if counts.queued > 0 { small { "oldest " (duration(workflow.stats.oldest_wait_ms)) } }
                        }
                        td.number.wide { (count(counts.running + counts.waiting)) }
                        td.number.wide { (count(counts.finished())) }
                        td.number { (failure_rate(counts)) }
                    }
                }
            }
        }
    }
}
