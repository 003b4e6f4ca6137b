//! The pages of an approval link. They load nothing and run no script.

use actix_web::http::StatusCode;
use actix_web::http::header::{self, ContentType};
use actix_web::{HttpResponse, HttpResponseBuilder};
use flumen_model::protocol::{Error, ErrorCode};
use flumen_store::LinkState;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::prompt;
use crate::respond::http_status;

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

pub(super) fn question(link: &LinkState, signal: &str, run: &str) -> HttpResponse {
    let prompt = link.wait.as_ref().and_then(|wait| wait.prompt.as_ref());
    let content = html! {
        p { "A run of this workflow needs your answer. You can answer once." }
        @if let Some(prompt) = prompt { (prompt::details(prompt)) }
        (details(signal, run))
        form method="post" {
            button.primary name="approved" value="true" { "Approve" }
            button name="approved" value="false" { "Decline" }
        }
    };
    match prompt {
        Some(prompt) => page(StatusCode::OK, &link.workflow_name, &prompt.title, content),
        None => page(StatusCode::OK, "Approval requested", &link.workflow_name, content),
    }
}

pub(super) fn confirmation(
    link: &LinkState,
    signal: &str,
    run: &str,
    approved: Option<bool>,
) -> HttpResponse {
    let title = approved.map_or("Sent", |approved| if approved { "Approved" } else { "Declined" });
    let content = html! {
        p { "Your answer is saved. You can close this page." }
        (details(signal, run))
    };
    page(StatusCode::OK, &link.workflow_name, title, content)
}

pub(super) fn error_page(error: &Error) -> HttpResponse {
    let status = http_status(error.code);
    let (title, advice) = match error.code {
        ErrorCode::NotFound => ("Nothing to answer", error.message.as_str()),
        ErrorCode::AlreadyAnswered => {
            let title = match error.answer.as_ref().and_then(|answer| answer["approved"].as_bool())
            {
                Some(true) => "Already approved",
                Some(false) => "Already declined",
                None => "Already answered",
            };
            (title, "This request was already answered, and the first answer stands.")
        }
        _ if status.is_client_error() => ("That did not work", error.message.as_str()),
        _ => ("That did not work", "Open the link again in a moment."),
    };
    page(status, "Approval", title, html! { p { (advice) } })
}

/// The address is a credential, so it is neither stored nor passed on.
pub(super) fn private(status: StatusCode) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    response
        .insert_header((header::CACHE_CONTROL, "no-store"))
        .insert_header((header::REFERRER_POLICY, "no-referrer"))
        .insert_header((header::CONTENT_SECURITY_POLICY, POLICY))
        .insert_header(("x-robots-tag", "noindex"));
    response
}

fn details(signal: &str, run: &str) -> Markup {
    html! { dl { dt { "Signal" } dd { (signal) } dt { "Run" } dd { (run) } } }
}

fn page(status: StatusCode, label: &str, title: &str, content: Markup) -> HttpResponse {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · " (label) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                main { p.label { (label) } h1 { (title) } (content) }
                footer { "Flumen" }
            }
        }
    };
    private(status).insert_header(ContentType::html()).body(document.into_string())
}
