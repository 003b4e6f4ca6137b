//! The tenant's secrets, which can be written and deleted but never read.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Result};
use flumen_store::SecretName;
use maud::{Markup, html};

use super::tabs;
use crate::console::components::forms::{field, remove_button};
use crate::console::components::widgets::{empty, error_notice, pager};
use crate::console::request::PageRequest;
use crate::operations::arguments::{Named, NoArguments};
use crate::operations::keys::{DELETE_SECRET, LIST_SECRETS, PUT_SECRET, Secret};

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    Ok(tabs::page(request, None, content(request, None).await))
}

async fn content(request: &PageRequest, failure: Option<&Error>) -> Result<Markup> {
    let page = request.call(&LIST_SECRETS, || Ok(request.paged(None, NoArguments {}))).await?;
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
                                        td.number { (remove_button(row, "Delete", name, name, "Steps that use it will fail.")) }
                                    }
                                }
                            }
                        }
                    }
                }
                (pager(request, page.next_cursor.as_deref()))
            }
            form.card.padded.stack method="post" autocomplete="off" {
                h2 { "Add or replace a secret" }
                (error_notice(failure))
                (field("Name", "", html! { input name="name" required placeholder="STRIPE_API_KEY" value=[failure.and(request.field("name"))]; }))
                (field("Value", "It is encrypted, and nobody can read it back.", html! { textarea name="value" required rows="2" spellcheck="false" {} }))
                div.actions { button.primary { "Save secret" } }
            }
        }
    })
}

pub async fn change(request: &PageRequest) -> Result<HttpResponse> {
    let outcome = match request.field("remove") {
        Some(name) => {
            request.call(&DELETE_SECRET, || Ok(Named(name.into(), NoArguments {}))).await.map(drop)
        }
        None => {
            let arguments = || {
                let value = request.decode("value", request.raw_field("value").into())?;
                Ok(Named(request.text("name"), Secret { value }))
            };
            request.call(&PUT_SECRET, arguments).await.map(drop)
        }
    };
    Ok(match &outcome {
        Ok(_) => tabs::finished(request),
        Err(error) => tabs::page(request, Some(error), content(request, Some(error)).await),
    })
}
