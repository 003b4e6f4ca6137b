//! The tenant's settings: the tabs that its pages share.

pub mod agents;
pub mod keys;
pub mod members;
pub mod secrets;

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Permission, Result};
use maud::{Markup, html};

use super::problem;
use crate::console::Visit;
use crate::console::components::layout::{self, tab};
use crate::console::visit::redirect;

const TABS: [(&str, &str); 5] = [
    (keys::KEYS, "Keys"),
    (keys::TOKENS, "Documentation tokens"),
    (secrets::PATH, "Secrets"),
    (members::PATH, "Members"),
    (agents::PATH, "Agents"),
];

/// The first tab that is of use to this key.
pub fn first_for(visit: &Visit) -> &'static str {
    match (visit.may(Permission::Admin), visit.may(Permission::Members)) {
        (true, _) => keys::KEYS,
        (false, true) => members::PATH,
        (false, false) => agents::PATH,
    }
}

/// The tabs stay when one of them is refused, since the key may be good for another.
fn page(visit: &Visit, failure: Option<&Error>, content: Result<Markup>) -> HttpResponse {
    let framed = html! {
        header.heading { h1 { "Settings" } }
        nav.tabs aria-label="Settings" {
            @for (href, label) in TABS { (tab(href, label, href == visit.request.path())) }
        }
        @match &content {
            Ok(content) => (content),
            Err(error) => (problem::explain(visit, error)),
        }
    };
    layout::page(visit, "Settings", content.as_ref().err().or(failure), framed)
}

/// Back to the tab that a form was posted from.
fn finished(visit: &Visit) -> HttpResponse {
    redirect(visit.link(&[("done", visit.field("remove").map_or("saved", |_| "removed"))]))
}
