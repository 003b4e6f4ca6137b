//! The tenant's settings: the tabs that its pages share.

pub mod agents;
pub mod keys;
pub mod members;
pub mod secrets;

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Permission, Result};
use maud::{Markup, html};

use super::problem;
use crate::console::PageRequest;
use crate::console::components::layout::{self, tab};
use crate::console::request::redirect;

const TABS: [(&str, &str); 5] = [
    (keys::KEYS, "Keys"),
    (keys::TOKENS, "Documentation tokens"),
    (secrets::PATH, "Secrets"),
    (members::PATH, "Members"),
    (agents::PATH, "Agents"),
];

/// The first tab that is of use to this key.
pub fn first_settings_tab(request: &PageRequest) -> &'static str {
    match (request.has_permission(Permission::Admin), request.has_permission(Permission::Members)) {
        (true, _) => keys::KEYS,
        (false, true) => members::PATH,
        (false, false) => agents::PATH,
    }
}

/// The tabs stay when one of them is refused, since the key may be good for another.
fn page(request: &PageRequest, failure: Option<&Error>, content: Result<Markup>) -> HttpResponse {
    let framed = html! {
        header.heading { h1 { "Settings" } }
        nav.tabs aria-label="Settings" {
            @for (href, label) in TABS { (tab(href, label, href == request.http.path())) }
        }
        @match &content {
            Ok(content) => (content),
            Err(error) => (problem::explain(request, error)),
        }
    };
    layout::page(request, "Settings", content.as_ref().err().or(failure), framed)
}

/// Redirects to the tab that a form was posted from.
fn finished(request: &PageRequest) -> HttpResponse {
    redirect(request.link(&[("done", request.field("remove").map_or("saved", |_| "removed"))]))
}
