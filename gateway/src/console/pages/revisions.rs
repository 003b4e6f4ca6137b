//! Who changed what in a workflow, and going back.

use actix_web::HttpResponse;
use flumen_model::protocol::{Page, Result, Revision};
use flumen_store::RevisionEntry;
use maud::{Markup, html};
use serde_json::json;

use crate::console::PageRequest;
use crate::console::components::forms::{Confirm, hidden};
use crate::console::components::values::time;
use crate::console::components::widgets::pager;
use crate::console::components::workflow_frame::Workflow;
use crate::console::request::redirect;

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let workflow = Workflow::read(request).await?;
    let page: Page<RevisionEntry> =
        request.call("rai_list_revisions", json!({ "cursor": request.field("cursor") })).await?;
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
    request
        .perform("rai_restore_revision", json!({ "revision": request.field("revision") }))
        .await?;
    Ok(redirect(request.workflow_path("/revisions?done=restored")))
}
