//! The tenant's members and their fields.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, ErrorCode, Page, Result};
use flumen_store::Member;
use maud::{Markup, html};

use super::tabs;
use crate::console::components::forms::{field, remove_button, text_area};
use crate::console::components::values::{plain, shorten};
use crate::console::components::widgets::{empty, error_notice, pager};
use crate::console::paths::MEMBERS;
use crate::console::request::PageRequest;
use crate::operations::arguments::{NoArguments, OnMember};
use crate::operations::members::{Changes, DELETE_MEMBER, GET_MEMBER, LIST_MEMBERS, PUT_MEMBER};

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    Ok(tabs::page(request, None, content(request, None).await))
}

async fn read(request: &PageRequest) -> Result<Page<Member>> {
    let Some(member) = request.field("search") else {
        return request.call(&LIST_MEMBERS, || Ok(request.paged(None, NoArguments {}))).await;
    };
    let items = match request
        .call(&GET_MEMBER, || Ok(OnMember(member.into(), NoArguments {})))
        .await
    {
        Err(error) if matches!(error.code, ErrorCode::NotFound | ErrorCode::ValidationFailed) => {
            Vec::new()
        }
        outcome => vec![outcome?],
    };
    Ok(Page { items, next_cursor: None })
}

async fn content(request: &PageRequest, failure: Option<&Error>) -> Result<Markup> {
    let (page, search) = (read(request).await?, request.field("search"));
    let raw_field = |name| failure.and(request.raw_field(name));
    Ok(html! {
        div.split {
            div.stack {
                form role="search" { input type="search" name="search" value=[search] placeholder="Find by whole email or id" aria-label="Find a member"; }
                div.card {
                    @if !page.items.is_empty() { (table(&page.items)) }
                    @else if search.is_some() { (empty("No such member", html! { a.button href=(MEMBERS) { "Show all members" } })) }
                    @else { (empty("No members yet", html! { p { "Workflows read and reward members. Add one here, or send them to " code { "PUT /v1/members/{email}" } "." } })) }
                }
                (pager(request, page.next_cursor.as_deref()))
            }
            form.card.padded.stack method="post" {
                h2 { "Add or update a member" }
                (error_notice(failure))
                (field("Email", "", html! { input type="email" name="member" required value=[raw_field("member")]; }))
                (field("Fields (JSON)", r#"Such as {"total_xp": 150}. Fields that you leave out stay as they are."#, text_area("fields", raw_field("fields").unwrap_or_default())))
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
                        td.number { (remove_button(row, "Delete", &member.email, &member.id.to_string(), "Their fields and scores are deleted too.")) }
                    }
                }
            }
        }
    }
}

pub async fn change(request: &PageRequest) -> Result<HttpResponse> {
    let outcome = async {
        if let Some(member) = request.field("remove") {
            let member = OnMember(member.into(), NoArguments {});
            return request.call(&DELETE_MEMBER, || Ok(member)).await.map(drop);
        }
        let fields = request
            .parse_json("The text under Fields", request.field("fields").unwrap_or_default())?;
        let arguments = || {
            let changes =
                Changes { id: None, email: None, fields: request.decode("fields", fields)? };
            Ok(OnMember(request.text("member"), changes))
        };
        request.call(&PUT_MEMBER, arguments).await.map(drop)
    };
    Ok(match &outcome.await {
        Ok(_) => tabs::finished(request),
        Err(error) => tabs::page(request, Some(error), content(request, Some(error)).await),
    })
}
