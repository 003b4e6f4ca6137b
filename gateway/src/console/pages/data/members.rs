//! The tenant's members.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Result, if_found};
use flumen_model::workflow::{Field, FieldType, Object};
use flumen_store::Member;
use maud::{Markup, html};
use serde_json::json;

use super::overwriting;
use crate::console::action::{Outcome, ask_to_remove, done};
use crate::console::components::forms::{Fields, hidden, remove_button, search_box};
use crate::console::components::sections::{DATA, list_and_form};
use crate::console::components::values::{plain, shorten};
use crate::console::components::widgets::{csv_link, no_rows, pager};
use crate::console::editor::subject::nest;
use crate::console::paths::{LEDGER, MEMBERS, with_query};
use crate::console::request::{PageRequest, all};
use crate::operations::arguments::{NoArguments, OnMember};
use crate::operations::members::{
    Changes, DELETE_MEMBER, EmailPrefix, GET_MEMBER, LIST_FIELDS, LIST_MEMBERS, PUT_MEMBER,
};

fn prefix(request: &PageRequest) -> EmailPrefix {
    EmailPrefix { prefix: request.field("prefix").map(str::to_owned) }
}

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let (page, fields) = tokio::try_join!(
        request.call(&LIST_MEMBERS, || Ok(request.paged(None, prefix(request)))),
        request.call(&LIST_FIELDS, || Ok(all(NoArguments {}))),
    )?;
    let edited = match request.field("member") {
        Some(id) => {
            if_found(request.call(&GET_MEMBER, || Ok(OnMember(id.into(), NoArguments {}))).await)?
        }
        None => None,
    };
    let next = page.next_cursor.as_deref();
    let list = html! {
        div.toolbar { (search_box(request, "prefix", "Email begins with")) (csv_link("members", &[("prefix", &request.text("prefix"))])) }
        div.card {
            @if !page.items.is_empty() { (table(request, &page.items)) }
            @else if request.field("prefix").is_some() { (no_rows(request, next, "No email begins with this", html! { a.button href=(MEMBERS) { "Show all members" } })) }
            @else { (no_rows(request, next, "No members yet", html! { p { "Workflows read and reward members. Add one here, or let a step create them." } })) }
        }
        (pager(request, next))
    };
    Ok(DATA.page(request, list_and_form(list, form(request, edited.as_ref(), &fields.items))))
}

fn table(request: &PageRequest, members: &[Member]) -> Markup {
    html! {
        table.stacked {
            thead { tr { th { "Email" } th { "Fields" } th { span.unseen { "Actions" } } } }
            tbody {
                @for member in members {
                    @let id = member.id.to_string();
                    tr {
                        td { strong { (member.email) } }
                        td.whole { @for (key, value) in &member.fields { p { span.muted { (key) } " " (shorten(&plain(value), 80)) } } }
                        td {
                            div.actions {
                                a.button.small href=(request.link(&[("member", &id)])) data-swap { "Edit" }
                                a.button.small href=(with_query(LEDGER, &[("member", &member.email)])) { "Ledger" }
                                (remove_button(request, "Delete", &member.email, &id))
                            }
                        }
                    }
                }
            }
        }
    }
}

/// By the names of the form's fields.
fn values(member: &Member) -> Object {
    let fields = member.fields.iter().map(|(key, value)| (format!("fields.{key}"), value.clone()));
    fields.chain([("email".into(), json!(member.email))]).collect()
}

fn form(request: &PageRequest, member: Option<&Member>, fields: &[Field]) -> Markup {
    // An input of the type email would send a domain such as müller.de in punycode.
    let mut schemas = Object::from_iter([(
        "email".into(),
        json!({ "type": "string", "title": "Email", "x-main": true }),
    )]);
    schemas.extend(fields.iter().map(|field| {
        let kind = match field.field_type {
            FieldType::Number => "number",
            FieldType::Text => "string",
            FieldType::Boolean => "boolean",
        };
        (
            format!("fields.{}", field.read_key),
            json!({ "type": kind, "title": field.read_key, "x-main": true }),
        )
    }));
    let stored = member.map(values).unwrap_or_default();
    html! {
        form.card.padded.stack method="post" action=(MEMBERS) data-action autocomplete="off" {
            @if let Some(member) = member {
                header.spread { h2 { "Edit " (member.email) } a.button.small href=(request.link(&[("member", "")])) data-swap { "Close" } }
                (hidden("member", member.id.to_string()))
            } @else { h2 { "Add or update a member" } }
            (overwriting::seen(&stored))
            (Fields { schemas, stored, ..Fields::default() })
            p.hint { "Only the fields that you change are saved." }
            div.actions { button.primary { "Save member" } }
        }
    }
}

pub async fn change(request: &PageRequest) -> Result<Outcome> {
    if let Some(id) = request.field("remove") {
        if !request.is_confirmed() {
            return ask_to_remove(
                "Delete",
                &request.text("name"),
                html! { p { "Their fields and scores are deleted too." } },
            );
        }
        return request
            .call(&DELETE_MEMBER, || Ok(OnMember(id.into(), NoArguments {})))
            .await
            .and(done("Deleted."));
    }
    let changed = request.changes()?;
    if changed.is_empty() && request.field("member").is_some() {
        return done("Nothing was changed, so there was nothing to save.");
    }
    let is_email_cleared = changed.get("email").is_some_and(|email| email.is_null());
    let changes: Changes = request.decode("", nest(changed.clone()))?;
    let member = request
        .field("member")
        .map(str::to_owned)
        .or(changes.email.clone())
        .filter(|_| !is_email_cleared);
    let member = member.ok_or_else(|| Error::invalid("email", "A member needs an email."))?;
    let present =
        if_found(request.call(&GET_MEMBER, || Ok(OnMember(member.clone(), NoArguments {}))).await)?;
    if let Some(question) =
        overwriting::question(request, &changed, &present.as_ref().map(values).unwrap_or_default())?
    {
        return Ok(question);
    }
    done(format!(
        "Saved {}.",
        request.call(&PUT_MEMBER, || Ok(OnMember(member, changes))).await?.email
    ))
}

/// The emails that begin with what has been typed in a step's form.
pub async fn suggest(request: &PageRequest) -> Result<HttpResponse> {
    let page = request.call(&LIST_MEMBERS, || Ok(request.paged(Some(10), prefix(request)))).await?;
    Ok(HttpResponse::Ok()
        .json(page.items.into_iter().map(|member| member.email).collect::<Vec<_>>()))
}
