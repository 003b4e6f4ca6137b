//! Who changed what in a workflow, and going back.

use actix_web::HttpResponse;
use flumen_model::protocol::{Result, Revision};
use maud::{Markup, html};

use crate::console::components::forms::{Confirm, hidden};
use crate::console::components::values::time;
use crate::console::components::widgets::pager;
use crate::console::components::workflow_frame::Workflow;
use crate::console::request::{PageRequest, redirect};
use crate::operations::arguments::NoArguments;
use crate::operations::lifecycle::{LIST_REVISIONS, RESTORE_REVISION, Restore};

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let workflow = Workflow::read(request).await?;
    let page = request
        .call(&LIST_REVISIONS, || request.on_workflow(request.paged(None, NoArguments {})))
        .await?;
    let content = html! {
        div.card {
            table {
                thead { tr { th { "Revision" } th { "What changed" } th { "By" } th { span.unseen { "Restore" } } } }
                tbody {
                    @for entry in &page.items {
                        tr {
                            td { strong { (entry.revision) } }
                            td { @for change in &entry.changes { p { (change) } } }
                            td { (entry.author) small { (time(entry.created_at)) } }
                            td.number {
                                @if entry.revision == workflow.revision { span.badge.running { "current" } }
                                @else { (restore_button(entry.revision, workflow.revision)) }
                            }
                        }
                    }
                }
            }
        }
        (pager(request, page.next_cursor.as_deref()))
    };
    Ok(workflow.page(request, None, content))
}

fn restore_button(revision: Revision, current: Revision) -> Markup {
    let (id, question) = (format!("restore-{revision}"), format!("Restore revision {revision}?"));
    html! {
        form method="post" {
            (hidden("revision", current))
            (Confirm { id: &id, label: "Restore", class: "small", question: &question }.ask(
                html! { p { "Its definition is saved as a new revision, so this can be undone. A deployed workflow uses it from the next event." } },
                html! { button.primary name="toRevision" value=(revision) { "Yes, restore" } },
            ))
        }
    }
}

pub async fn restore(request: &PageRequest) -> Result<HttpResponse> {
    let arguments =
        || request.on_seen_revision(Restore { to_revision: request.argument("toRevision")? });
    request.call(&RESTORE_REVISION, arguments).await?;
    Ok(redirect(request.workflow_path("/revisions?done=restored")))
}
