//! The document around every page.

use actix_web::HttpResponse;
use actix_web::http::header::ContentType;
use flumen_model::protocol::{Error, Permission};
use maud::{DOCTYPE, Markup, html};

use crate::console::assets::{LOGO, SCRIPT, STYLE};
use crate::console::paths::{AGENTS, FLEET, KEYS, MEMBERS};
use crate::console::request::PageRequest;

/// `failure` is what the page reports as having gone wrong, and gives it its status.
pub fn page(
    request: &PageRequest,
    title: &str,
    failure: Option<&Error>,
    content: Markup,
) -> HttpResponse {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Flumen" }
                link rel="icon" href=(LOGO.url());
                link rel="stylesheet" href=(STYLE.url());
                script type="module" src=(SCRIPT.url()) {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                (masthead(request))
                main #main { (content) }
                p #offline .toast.warning role="status" hidden { "Updates are interrupted. Trying again…" }
                @if let Some(confirmation) = request.field("done").and_then(confirmation) {
                    p.toast.passing role="status" { (confirmation) }
                }
            }
        }
    };
    let status = failure.map(|error| crate::respond::http_status(error.code));
    HttpResponse::build(status.unwrap_or_default())
        .insert_header(ContentType::html())
        .body(document.into_string())
}

fn masthead(request: &PageRequest) -> Markup {
    let (session, path) = (&request.session, request.http.path());
    let (in_settings, in_fleet) = (path.starts_with("/settings"), path == FLEET);
    html! {
        header.masthead {
            a.brand href="/" { img src=(LOGO.url()) alt="" width="24" height="24"; "Flumen" }
            nav aria-label="Main" {
                @if session.caller.is_some() {
                    (tab("/", "Workflows", !in_settings && !in_fleet))
                    (tab(first_settings_tab(request), "Settings", in_settings))
                }
                @if session.is_operator { (tab(FLEET, "Fleet", in_fleet)) }
            }
            @if let Some(caller) = &session.caller {
                span.identity { strong { (caller.tenant.name) } " · " (caller.key.name) }
            }
            @if session.caller.is_some() || session.is_operator {
                form method="post" action="/sign-out" { button.quiet { "Sign out" } }
            }
        }
    }
}

pub fn tab(href: &str, label: &str, is_current: bool) -> Markup {
    html! { a href=(href) aria-current=[is_current.then_some("page")] { (label) } }
}

/// The URL holds only a message's name, so a crafted link cannot show arbitrary text.
fn confirmation(done: &str) -> Option<&'static str> {
    Some(match done {
        "saved" => "Saved.",
        "unchanged" => "Nothing was changed, so there was nothing to save.",
        "removed" => "Removed.",
        "deploy" => "Deployed. Its trigger now starts runs.",
        "undeploy" => "Undeployed. Runs already accepted will finish.",
        "pause" => "Paused. Events are accepted and wait.",
        "resume" => "Resumed.",
        "expose" => "Exposed to agents.",
        "hide" => "Hidden from agents.",
        "restored" => "Restored as a new revision.",
        "retried" => "Queued again.",
        "none-retried" => "No failed run was left to retry.",
        "signalled" => "Your answer was sent.",
        _ => return None,
    })
}

/// The first settings tab that is of use to this key.
fn first_settings_tab(request: &PageRequest) -> &'static str {
    match (request.has_permission(Permission::Admin), request.has_permission(Permission::Members)) {
        (true, _) => KEYS,
        (false, true) => MEMBERS,
        (false, false) => AGENTS,
    }
}
