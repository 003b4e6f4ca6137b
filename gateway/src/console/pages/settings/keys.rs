//! API keys, and documentation tokens, which are keys that can only read the manual.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Permission, RequestId, Result};
use flumen_store::ApiKey;
use maud::{Markup, html};

use super::tabs;
use crate::auth::join_permissions;
use crate::console::components::forms::{field, hidden, remove_button};
use crate::console::components::values::time;
use crate::console::components::widgets::{copyable, empty, error_notice, pager};
use crate::console::paths::TOKENS;
use crate::console::request::PageRequest;
use crate::operations::arguments::{Named, NoArguments, WithId};
use crate::operations::keys::{CREATE_KEY, KeyPermissions, LIST_KEYS, REVOKE_KEY};
use crate::paths;

const GRANTS: [(Permission, &str); 5] = [
    (Permission::WorkflowBuilder, "Build, test, deploy and repair workflows"),
    (Permission::AgentRunner, "Run exposed workflows as tools"),
    (Permission::EventIngest, "Send events and batches"),
    (Permission::Members, "Read and change members"),
    (Permission::Admin, "Manage keys, secrets and the tenant"),
];

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    Ok(tabs::page(request, None, content(request, None, None).await))
}

fn is_for_tokens(request: &PageRequest) -> bool {
    request.http.path() == TOKENS
}

async fn content(
    request: &PageRequest,
    minted: Option<&str>,
    failure: Option<&Error>,
) -> Result<Markup> {
    let mut page =
        request.call(&LIST_KEYS, || Ok(request.paged(Some(100), NoArguments {}))).await?;
    let tokens = is_for_tokens(request);
    page.items.retain(|key| (key.permissions == [Permission::ApiDocs]) == tokens);
    let noun = if tokens { "token" } else { "key" };
    Ok(html! {
        @if let Some(minted) = minted {
            div #minted .notice.succeeded role="status" { strong { "Copy the new " (noun) " now. It is never shown again." } (copyable(noun, minted)) }
        }
        div.split {
            div {
                div.card {
                    @if page.items.is_empty() {
                        (empty(&format!("No {noun}s here"), html! { p { "Give each agent or program its own, so that you can revoke it alone." } }))
                    } @else { (table(request, &page.items)) }
                }
                (pager(request, page.next_cursor.as_deref()))
            }
            form.card.padded.stack method="post" {
                h2 { "New " (noun) }
                (error_notice(failure))
                (hidden("once", RequestId::mint().to_string()))
                (field("Name", "Who or what will use it.", html! { input name="name" required value=[failure.and(request.field("name"))]; }))
                @if tokens {
                    (hidden(&Permission::ApiDocs.to_string(), "on"))
                    p.muted { "A token lets an agent search the manual and the API reference at this MCP address, and do nothing else." }
                    (copyable("the address", &request.gateway.url(paths::DOCS_MCP)))
                } @else {
                    fieldset.stack {
                        legend { "Permissions" }
                        @for (permission, meaning) in GRANTS {
                            label.check { input type="checkbox" name=(permission); span { (permission) small { (meaning) } } }
                        }
                    }
                }
                div.actions { button.primary { "Create " (noun) } }
            }
        }
    })
}

fn table(request: &PageRequest, keys: &[ApiKey]) -> Markup {
    let own = request.session.caller.as_ref().map(|caller| caller.key.id);
    html! {
        table {
            thead { tr { th { "Name" } th { "Permissions" } th.wide { "Created" } th { span.unseen { "Revoke" } } } }
            tbody {
                @for (row, key) in keys.iter().enumerate() {
                    @let consequence = match own == Some(key.id) {
                        true => "You are signed in with this key, and will be signed out.",
                        false => "Whatever uses it stops working within two seconds.",
                    };
                    tr {
                        td { strong { (key.name) } small.mono.unbroken { "…" (key.hint) } }
                        td { (join_permissions(&key.permissions, ", ")) }
                        td.wide { (time(key.created_at)) }
                        td.number { (remove_button(row, "Revoke", &key.name, &key.id.to_string(), consequence)) }
                    }
                }
            }
        }
    }
}

pub async fn change(request: &PageRequest) -> Result<HttpResponse> {
    if let Some(id) = request.field("remove") {
        request.call(&REVOKE_KEY, || Ok(WithId(id.into(), NoArguments {}))).await?;
        return Ok(tabs::finished(request));
    }
    let is_ticked = |permission: &Permission| request.field(&permission.to_string()).is_some();
    let permissions: Vec<_> = Permission::ALL.into_iter().filter(is_ticked).collect();
    // The response is this page, so the idempotency key keeps a reload from creating another key.
    let arguments =
        request.argument("name").map(|name| Named(name, KeyPermissions { permissions }));
    let outcome =
        request.dispatcher().call_once(&CREATE_KEY, arguments, request.field("once")).await;
    let minted = outcome.as_ref().ok().and_then(|created| created.as_ref()?.key.as_deref());
    let failure = outcome.as_ref().err();
    Ok(tabs::page(request, failure, content(request, minted, failure).await))
}
