//! Trying a workflow. A dry run is the default, and a live one asks first.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Result, RunSummary};
use maud::{Markup, html};
use serde_json::json;

use crate::console::Visit;
use crate::console::components::forms::{Confirm, field, hidden, text_area};
use crate::console::components::widgets::{empty, refusal};
use crate::console::components::workflow_frame::Workflow;
use crate::console::visit::redirect;
use crate::fit;

/// A longer sample is left out of the form, and a blank payload then stands for it.
const LONGEST_SAMPLE: usize = 32_000;

pub async fn show(visit: &Visit) -> Result<HttpResponse> {
    render(visit, None).await
}

async fn render(visit: &Visit, failure: Option<&Error>) -> Result<HttpResponse> {
    let workflow = Workflow::read(visit).await?;
    let Some(trigger) = &workflow.trigger else {
        let next = html! { p { "A test stands in for the trigger, and this workflow has none. Ask your agent to set one." } };
        return Ok(workflow.page(
            visit,
            failure,
            html! { div.card { (empty("Nothing to test yet", next)) } },
        ));
    };
    let question = json!({ "type": trigger.kind, "workflowId": visit.field("workflowId") });
    let schema = visit.perform("rai_get_node_schema", question).await?;
    let sample = Some(&schema["triggerOutput"]["sample"])
        .filter(|sample| fit::size(sample) <= LONGEST_SAMPLE);
    let sample = sample.map(|sample| format!("{sample:#}")).unwrap_or_default();
    Ok(workflow.page(visit, failure, form(visit, &workflow, &sample, failure)))
}

fn form(visit: &Visit, workflow: &Workflow, sample: &str, failure: Option<&Error>) -> Markup {
    // Only the person fills in this form: a link must not.
    let sent = |name| visit.sent(name).filter(|_| visit.is_post());
    let live = Confirm { id: "live", label: "Run live…", class: "", question: "Run it live?" };
    html! {
        div.split {
            form.card.padded.stack method="post" {
                (refusal(failure))
                (hidden("revision", workflow.revision))
                (field("Payload", "The trigger's output, as JSON. It starts as the newest real one, or an example.",
                    text_area("payload", sent("payload").unwrap_or(sample))))
                (field("Mocks", r#"Outputs to assume, by step id. {"read_xp": {"value": 150}} tries a member with 150 XP who need not exist."#,
                    text_area("mocks", sent("mocks").unwrap_or_default())))
                (field("Steps", "", html! {
                    select name="nodeId" {
                        option value="" { "The whole workflow" }
                        @for step in workflow.definition.walk() {
                            option value=(step.id) selected[sent("nodeId") == Some(step.id.as_str())] { "Only " (step.id) }
                        }
                    }
                }))
                div.actions {
                    button.primary { "Dry run" }
                    (live.ask(workflow.effects(), html! { button.danger name="mode" value="live" { "Yes, run live" } }))
                }
            }
            aside.card.padded.stack {
                section {
                    h2 { "A dry run sends nothing" }
                    p.muted { "Steps that only read or compute really run. Side effects, delays and waits are simulated, and show the input that they would have used." }
                }
                section { h2 { "A live run is real" } (workflow.effects()) }
            }
        }
    }
}

pub async fn start(visit: &Visit) -> Result<HttpResponse> {
    match run(visit).await {
        Ok(run) => Ok(redirect(visit.in_workflow(format_args!("/runs/{}", run.id)))),
        Err(error) => render(visit, Some(&error)).await,
    }
}

async fn run(visit: &Visit) -> Result<RunSummary> {
    let mode = visit.field("mode").unwrap_or("dry-run");
    if mode == "live" {
        let current = Workflow::read(visit).await?.revision;
        if visit.field("revision") != Some(&current.to_string()) {
            let message = "The workflow changed after you opened this page, so nothing was run. \
                           Look at what it does now, then try again.";
            return Err(Error { message: message.into(), ..Error::version_conflict(current) });
        }
    }
    let read = |name, label| visit.parse_json(label, visit.field(name).unwrap_or_default());
    let setup = json!({ "mode": mode, "payload": read("payload", "The payload")?, "mocks": read("mocks", "The mocks field")? });
    let operation = visit.field("nodeId").map_or("rai_test_workflow", |_| "rai_test_node");
    visit.call(operation, setup).await
}
