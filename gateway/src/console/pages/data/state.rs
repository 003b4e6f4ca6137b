//! The values that the tenant's workflows share.

use actix_web::HttpResponse;
use flumen_model::duration::Span;
use flumen_model::protocol::{Error, Result, if_found};
use flumen_model::workflow::Object;
use flumen_store::StateEntry;
use jiff::Timestamp;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::overwriting;
use crate::console::action::{Outcome, ask_to_remove, done};
use crate::console::components::forms::{Fields, hidden, remove_button, search_box};
use crate::console::components::sections::{DATA, list_and_form};
use crate::console::components::values::{millis_between, plain, shorten, time};
use crate::console::components::widgets::{csv_link, no_rows, pager};
use crate::console::paths::STATE;
use crate::console::request::PageRequest;
use crate::operations::arguments::{NoArguments, OnKey};
use crate::operations::state::{DELETE_STATE, GET_STATE, LIST_STATE, NewValue, PUT_STATE, Prefix};

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let prefix = Prefix { prefix: request.field("prefix").map(str::to_owned) };
    let title =
        if prefix.prefix.is_some() { "No key begins with this" } else { "The state is empty" };
    let page = request.call(&LIST_STATE, || Ok(request.paged(None, prefix))).await?;
    let next = page.next_cursor.as_deref();
    let list = html! {
        div.toolbar { (search_box(request, "prefix", "Key begins with")) (csv_link("state", &[("prefix", &request.text("prefix"))])) }
        div.card {
            @if page.items.is_empty() { (no_rows(request, next, title, html! { p { "State steps keep cursors, flags and totals here." } })) }
            @else {
                table.stacked {
                    thead { tr { th { "Key" } th { "Value" } th { span.unseen { "Actions" } } } }
                    tbody { @for entry in &page.items { (row(request, entry)) } }
                }
            }
        }
        (pager(request, next))
    };
    let edited = match request.raw_field("edit") {
        Some(key) => read(request, key).await?,
        None => None,
    };
    Ok(DATA.page(request, list_and_form(list, form(request, edited))))
}

fn values(entry: Option<&StateEntry>) -> Object {
    Object::from_iter(entry.map(|entry| ("value".into(), entry.value.clone())))
}

async fn read(request: &PageRequest, key: &str) -> Result<Option<StateEntry>> {
    if_found(request.call(&GET_STATE, || Ok(OnKey(key.into(), NoArguments {}))).await)
}

fn row(request: &PageRequest, entry: &StateEntry) -> Markup {
    html! {
        tr {
            td { p.mono { (entry.key) } @if let Some(end) = entry.expires_at { small { "until " (time(end)) } } }
            td.whole { p { (shorten(&plain(&entry.value), 200)) } }
            td {
                div.actions {
                    a.button.small href=(request.link(&[("edit", &entry.key)])) data-swap { "Edit" }
                    (remove_button(request, "Delete", &entry.key, &entry.key))
                }
            }
        }
    }
}

fn form(request: &PageRequest, entry: Option<StateEntry>) -> Markup {
    let blank_means = if entry.is_some() {
        "If it is blank, the key ends when it would have."
    } else {
        "If it is blank, the key stays."
    };
    let key = entry
        .is_none()
        .then(|| ("key".to_owned(), json!({ "type": "string", "title": "Key", "x-main": true })));
    let schemas = key.into_iter().chain([
        ("value".into(), json!({ "title": "Value", "x-main": true })),
        ("ttl".into(), json!({ "type": "string", "title": "Keep it for", "examples": ["7d"], "description": blank_means, "x-main": true })),
    ]);
    let stored = values(entry.as_ref());
    html! {
        form.card.padded.stack method="post" action=(STATE) data-action autocomplete="off" {
            @if let Some(entry) = &entry {
                header.spread { h2 { "Edit " code { (entry.key) } } a.button.small href=(request.link(&[("edit", "")])) data-swap { "Close" } }
                (hidden("edit", &entry.key))
            } @else { h2 { "Set a key" } }
            (overwriting::seen(&stored))
            (Fields { schemas: schemas.collect(), stored, ..Fields::default() })
            div.actions { button.primary { "Save" } }
        }
    }
}

pub async fn change(request: &PageRequest) -> Result<Outcome> {
    if let Some(key) = request.raw_field("remove") {
        if !request.is_confirmed() {
            return ask_to_remove(
                "Delete",
                key,
                html! { p { "Steps will find no value there, so a cap or a once-only flag starts again." } },
            );
        }
        return request
            .call(&DELETE_STATE, || Ok(OnKey(key.into(), NoArguments {})))
            .await
            .and(done("Deleted."));
    }
    let changes = request.changes()?;
    let key = request.raw_field("edit").or(changes.get("key").and_then(Value::as_str));
    let key = key.ok_or_else(|| Error::invalid("key", "Give the key."))?;
    let stored = read(request, key).await?;
    if let Some(question) = overwriting::question(request, &changes, &values(stored.as_ref()))? {
        return Ok(question);
    }
    let value = changes
        .get("value")
        .or(stored.as_ref().map(|entry| &entry.value))
        .filter(|value| !value.is_null());
    let value =
        value.ok_or_else(|| Error::invalid("value", "Give a value, or delete the key."))?.clone();
    let ttl: Option<Span> =
        request.decode("ttl", changes.get("ttl").cloned().unwrap_or_default())?;
    let end = stored.and_then(|entry| entry.expires_at);
    let time_left = end.map(|end| format!("{}ms", millis_between(Timestamp::now(), end).max(1)));
    let time_left = request.decode::<Option<Span>>("ttl", time_left.into())?;
    request
        .call(&PUT_STATE, || Ok(OnKey(key.into(), NewValue { value, ttl: ttl.or(time_left) })))
        .await
        .and(done("Saved."))
}
