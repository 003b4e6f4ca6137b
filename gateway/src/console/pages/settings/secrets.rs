//! The tenant's secrets, which can be written and deleted but never read.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Page, Result};
use flumen_store::SecretName;
use maud::{Markup, html};
use serde_json::json;

use crate::console::Visit;
use crate::console::components::forms::{field, remover};
use crate::console::components::widgets::{empty, pager, refusal};

pub const PATH: &str = "/settings/secrets";

pub async fn show(visit: &Visit) -> Result<HttpResponse> {
    Ok(super::page(visit, None, content(visit, None).await))
}

async fn content(visit: &Visit, failure: Option<&Error>) -> Result<Markup> {
    let page: Page<SecretName> =
        visit.call("list_secrets", json!({ "cursor": visit.field("cursor") })).await?;
    Ok(html! {
        div.split {
            div {
                div.card {
                    @if page.items.is_empty() {
                        (empty("No secrets yet", html! { p { "Store a credential here, and give your agent only its name. Steps use it as " code { "{{secrets.NAME}}" } "." } }))
                    } @else {
                        table {
                            thead { tr { th { "Name" } th.wide { "In a step" } th { span.unseen { "Delete" } } } }
                            tbody {
                                @for (row, SecretName { name }) in page.items.iter().enumerate() {
                                    tr {
                                        td { strong { (name) } }
                                        td.wide { code { "{{secrets." (name) "}}" } }
                                        td.number { (remover(row, "Delete", name, name, "Steps that use it will fail.")) }
                                    }
                                }
                            }
                        }
                    }
                }
                (pager(visit, page.next_cursor.as_deref()))
            }
            form.card.padded.stack method="post" autocomplete="off" {
                h2 { "Add or replace a secret" }
                (refusal(failure))
                (field("Name", "", html! { input name="name" required placeholder="STRIPE_API_KEY" value=[failure.and(visit.field("name"))]; }))
                (field("Value", "It is encrypted, and nobody can read it back.", html! { textarea name="value" required rows="2" spellcheck="false" {} }))
                div.actions { button.primary { "Save secret" } }
            }
        }
    })
}

pub async fn change(visit: &Visit) -> Result<HttpResponse> {
    let outcome = match visit.field("remove") {
        Some(name) => visit.perform("delete_secret", json!({ "name": name })).await,
        None => visit.perform("put_secret", json!({ "value": visit.sent("value") })).await,
    };
    Ok(match &outcome {
        Ok(_) => super::finished(visit),
        Err(error) => super::page(visit, Some(error), content(visit, Some(error)).await),
    })
}
