//! Small pieces that many pages show.

use std::fmt::Display;

use flumen_model::protocol::{Error, StepError};
use flumen_model::workflow::WorkflowStatus;
use flumen_store::Counts;
use maud::{Markup, Render, html};

use super::icon::icon;
use super::values::shorten;
use crate::console::request::PageRequest;

/// The status of a run or a step, in colour, shape and word.
pub fn status(status: impl Display) -> Markup {
    let status = status.to_string();
    html! { span.badge.(status) { (icon(&status)) (status) } }
}

pub fn workflow_status(status: WorkflowStatus, paused: bool) -> Markup {
    html! {
        span.badge.dotted.(status) { (status) }
        @if paused { " " span.badge.waiting { (icon("waiting")) "paused" } }
    }
}

/// The share of finished runs that failed. Cancelled runs are not counted.
pub fn failure_rate(counts: &Counts) -> Markup {
    let rate = 100.0 * counts.failed as f64 / (counts.failed + counts.succeeded) as f64;
    html! {
        @if rate.is_nan() { span.muted { "–" } }
        @else if counts.failed == 0 { "0%" }
        @else if rate < 0.1 { span.bad { "<0.1%" } }
        @else { span.bad { (format!("{rate:.1}%")) } }
    }
}

pub fn tile(label: &str, value: impl Render) -> Markup {
    html! { div { dt { (label) } dd { (value) } } }
}

/// Says what is missing, and what to do next.
pub fn empty(title: &str, next: Markup) -> Markup {
    html! { div.empty { h2 { (title) } (next) } }
}

pub fn error_notice(error: Option<&Error>) -> Markup {
    html! { @if let Some(error) = error { p.notice.failed role="alert" { (error.message) } } }
}

pub fn step_error(error: &StepError) -> Markup {
    html! { code { (error.code) } " " (shorten(&error.message, 2000)) }
}

pub fn copyable(label: &str, text: &str) -> Markup {
    html! {
        div.copyable {
            pre { (text) }
            button.small type="button" data-copy aria-label={ "Copy " (label) } { "Copy" }
        }
    }
}

/// Links that each set the query's `name`; the first choice is the default.
pub fn choices(request: &PageRequest, name: &str, options: &[(&str, &str)]) -> Markup {
    let chosen = request.field(name).unwrap_or_default();
    html! {
        nav.choices aria-label=(name) {
            @for (value, label) in options {
                (super::layout::tab(&request.link(&[(name, value), ("cursor", "")]), label, *value == chosen))
            }
        }
    }
}

pub fn pager(request: &PageRequest, next: Option<&str>) -> Markup {
    let is_first = request.field("cursor").is_none();
    html! {
        @if !is_first || next.is_some() {
            nav.pager aria-label="Pages" {
                @if !is_first { a.button href=(request.link(&[("cursor", "")])) { "First page" } }
                @if let Some(next) = next { a.button href=(request.link(&[("cursor", next)])) { "Next page" } }
            }
        }
    }
}
