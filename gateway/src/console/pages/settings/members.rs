//! The tenant's members and their fields.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, ErrorCode, Page, Result};
use flumen_store::Member;
use maud::{Markup, html};
use serde_json::json;

use crate::console::Visit;
use crate::console::components::forms::{field, remover, text_area};
use crate::console::components::values::{plain, shorten};
use crate::console::components::widgets::{empty, pager, refusal};

pub const PATH: &str = "/settings/members";

pub async fn show(visit: &Visit) -> Result<HttpResponse> {
    Ok(super::page(visit, None, content(visit, None).await))
}

async fn read(visit: &Visit) -> Result<Page<Member>> {
    let Some(member) = visit.field("search") else {
        return visit.call("list_members", json!({ "cursor": visit.field("cursor") })).await;
    };
    let items = match visit.call("get_member", json!({ "member": member })).await {
        Err(error) if matches!(error.code, ErrorCode::NotFound | ErrorCode::ValidationFailed) => {
            Vec::new()
        }
        outcome => vec![outcome?],
    };
    Ok(Page { items, next_cursor: None })
}

async fn content(visit: &Visit, failure: Option<&Error>) -> Result<Markup> {
    let (page, search) = (read(visit).await?, visit.field("search"));
    let sent = |name| failure.and(visit.sent(name));
    Ok(html! {
        div.split {
            div.stack {
                form role="search" { input type="search" name="search" value=[search] placeholder="Find by whole email or id" aria-label="Find a member"; }
                div.card {
                    @if !page.items.is_empty() { (table(&page.items)) }
                    @else if search.is_some() { (empty("No such member", html! { a.button href=(PATH) { "Show all members" } })) }
                    @else { (empty("No members yet", html! { p { "Workflows read and reward members. Add one here, or send them to " code { "PUT /v1/members/{email}" } "." } })) }
                }
                (pager(visit, page.next_cursor.as_deref()))
            }
            form.card.padded.stack method="post" {
                h2 { "Add or update a member" }
                (refusal(failure))
                (field("Email", "", html! { input type="email" name="member" required value=[sent("member")]; }))
                (field("Fields (JSON)", r#"Such as {"total_xp": 150}. Fields that you leave out stay as they are."#, text_area("fields", sent("fields").unwrap_or_default())))
                div.actions { button.primary { "Save member" } }
            }
        }
    })
}

fn table(members: &[Member]) -> Markup {
    html! {
        table {
            thead { tr { th { "Email" } th { "Fields" } th { span.unseen { "Delete" } } } }
            tbody {
                @for (row, member) in members.iter().enumerate() {
                    tr {
                        td { strong { (member.email) } }
                        td { @for (key, value) in &member.fields { p { span.muted { (key) } " " (shorten(&plain(value), 80)) } } }
                        td.number { (remover(row, "Delete", &member.email, &member.id.to_string(), "Their fields and scores are deleted too.")) }
                    }
                }
            }
        }
    }
}

pub async fn change(visit: &Visit) -> Result<HttpResponse> {
    let outcome = async {
        if let Some(member) = visit.field("remove") {
            return visit.perform("delete_member", json!({ "member": member })).await;
        }
        let fields =
            visit.parse_json("The text under Fields", visit.field("fields").unwrap_or_default())?;
        visit.perform("put_member", json!({ "fields": fields })).await
    };
    Ok(match &outcome.await {
        Ok(_) => super::finished(visit),
        Err(error) => super::page(visit, Some(error), content(visit, Some(error)).await),
    })
}
