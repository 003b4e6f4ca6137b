//! Beside a run's diagram: what went into and came out of the run, or one pass of one step.

use flumen_model::protocol::{CallOutcome, Run, StepRecord};
use maud::{Markup, html};

use crate::console::components::diagram::TRIGGER;
use crate::console::components::forms::hidden;
use crate::console::components::trace::Trace;
use crate::console::components::values::{count, counted, duration, json, lines, shorten};
use crate::console::components::widgets::{status, step_error};
use crate::console::request::PageRequest;

pub fn panel(request: &PageRequest, trace: &Trace<'_>, selected: Option<&str>) -> Markup {
    let Some(id) = selected.filter(|id| *id != TRIGGER) else { return whole(request, trace.run) };
    let Some((representative, _)) = trace.representative_pass(id) else {
        return html! { h2 { (trace.title(id)) } p.muted { "The run has not come to this step." } };
    };
    let passes = trace.passes(id);
    let asked = request.field("pass").and_then(|pass| pass.parse().ok());
    let pass = asked.unwrap_or(representative + 1).clamp(1, passes.len());
    let record = &trace.run.steps[passes[pass - 1]];
    html! {
        header.spread {
            div {
                h2 { (trace.title(id)) }
                small {
                    (record.step_type) " · " code { "steps." (id) } " · " (duration(record.duration_ms))
                    @if record.attempts > 1 { " · " (counted(record.attempts as usize, "attempt", "attempts")) }
                }
            }
            (status(trace.status(record)))
        }
        @if passes.len() > 1 {
            form.actions {
                (hidden("step", id))
                label.inline { "Pass" input type="number" name="pass" min="1" max=(passes.len()) value=(pass); }
                span.muted { "of " (count(passes.len() as u64)) }
                button { "Show" }
            }
        }
        (payloads(record))
        a href=(request.workflow_path(format_args!("?step={}", record.id))) { "Edit this step" }
    }
}

fn whole(request: &PageRequest, run: &Run) -> Markup {
    html! {
        div { h2 { "The run" } small { "Choose a step for its input, output and logs." } }
        @if let Some(batch) = &run.summary.batch_id {
            @let query: String = form_urlencoded::byte_serialize(batch.as_bytes()).collect();
            p {
                "Batch " a href=(request.workflow_path(format_args!("/runs?batchId={query}"))) { (shorten(batch, 80)) }
                @if let Some(record) = &run.summary.record_id { ", record " (shorten(record, 80)) }
            }
        }
        @if !run.output.is_null() { section { h3 { "Output" } (json(&run.output)) } }
        section { h3 { "Trigger" } (json(&run.trigger)) }
    }
}

fn payloads(record: &StepRecord) -> Markup {
    html! {
        @if let Some(error) = &record.error { p.notice.failed { (step_error(error)) } }
        @if record.outcome == Some(CallOutcome::Unknown) {
            p.notice.warning { strong { "Outcome unknown." } " This may have been sent or paid. A resume sends it again under the same key." }
        }
        @if let Some(details) = record.error.as_ref().and_then(|error| error.details.as_ref()) {
            section { h3 { "Error details" } (json(details)) }
        }
        @if let Some(reason) = &record.reason { p.notice { (reason) } }
        @for (title, value) in [("Input", &record.input), ("Output", &record.output)] {
            section { h3 { (title) } @if value.is_null() { p.muted { "None" } } @else { (json(value)) } }
        }
        @if !record.logs.is_empty() { section { h3 { "Logs" } (lines(&record.logs)) } }
    }
}
