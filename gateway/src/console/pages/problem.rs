//! The page for a request that was refused.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, ErrorCode};
use maud::{Markup, html};

use crate::console::components::layout;
use crate::console::components::widgets::empty;
use crate::console::request::PageRequest;

pub fn page(request: &PageRequest, error: &Error) -> HttpResponse {
    if error.code == ErrorCode::Internal {
        tracing::error!(cause = error.message, "a console page failed");
    }
    layout::page(request, title(error), Some(error), explain(request, error))
}

pub fn explain(request: &PageRequest, error: &Error) -> Markup {
    let (back, label) =
        match (request.is_post(), request.field("workflowId"), request.field("runId")) {
            (true, _, Some(run)) => {
                (request.workflow_path(format_args!("/runs/{run}")), "Back to the run")
            }
            (true, Some(_), None) => (request.workflow_path(""), "Back to the workflow"),
            _ => ("/".into(), "Back to the workflows"),
        };
    let next = html! {
        @if let Some(revision) = error.current_revision {
            p { "Someone saved revision " (revision) " while you were looking, so nothing was done. Look at what changed, then try again." }
            a.button.primary href=(request.workflow_path("/revisions")) { "See what changed" }
        } @else if error.code == ErrorCode::ApiKeyPermissionDenied {
            p { (error.message) }
            a.button href="/sign-in" { "Sign in with another key" }
        } @else {
            p { (error.message) }
            a.button href=(back) { (label) }
        }
    };
    html! { div.card role="alert" { (empty(title(error), next)) } }
}

fn title(error: &Error) -> &'static str {
    match error.code {
        ErrorCode::ApiKeyPermissionDenied => "This key may not do that",
        ErrorCode::NotFound => "Not found",
        ErrorCode::VersionConflict => "The workflow has changed",
        ErrorCode::AlreadyAnswered => "Already answered",
        ErrorCode::PlanChanged | ErrorCode::OutcomeUnknown => "It could pay twice",
        ErrorCode::RateLimited => "Too many calls",
        ErrorCode::NoWorker | ErrorCode::Unavailable => "Flumen cannot answer just now",
        _ => "That did not work",
    }
}
