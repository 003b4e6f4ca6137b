//! A workflow's diagram, beside its summary or the step that was chosen.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Result};
use flumen_model::workflow::{Warning, WarningCode};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;

use super::settings::{agents, secrets};
use super::step_editor;
use crate::console::PageRequest;
use crate::console::components::diagram::{Diagram, TRIGGER};
use crate::console::components::forms::{Confirm, hidden};
use crate::console::components::values::{self, counted, shorten};
use crate::console::components::widgets::copyable;
use crate::console::components::workflow_frame::Workflow;
use crate::console::request::redirect;

#[derive(Deserialize)]
struct Validation {
    warnings: Vec<Warning>,
}

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    render(request, None).await
}

/// `failure` is why the posted edit was not saved.
pub(super) async fn render(request: &PageRequest, failure: Option<&Error>) -> Result<HttpResponse> {
    let workflow = Workflow::read(request).await?;
    let Validation { warnings } = request.call("rai_validate_workflow", json!({})).await?;
    let selected = request.field("step");
    let inspector = match selected {
        None => summary(request, &workflow, &warnings),
        Some(TRIGGER) => trigger(request, &workflow),
        Some(id) => step_editor::form(request, &workflow, id, &warnings, failure).await?,
    };
    let diagram =
        Diagram { request, workflow: &workflow, selected, warnings: &warnings, trace: None };
    let content = html! {
        div.split {
            (diagram.draw())
            // An open form keeps the revision that it was read at.
            aside #inspector .card.padded.stack tabindex="-1" data-region data-refresh=[selected.is_none().then_some(5)] { (inspector) }
        }
    };
    Ok(workflow.page(request, failure, content))
}

fn summary(request: &PageRequest, workflow: &Workflow, warnings: &[Warning]) -> Markup {
    let definition = &workflow.definition;
    let mut settings = json!(definition.settings);
    let others = settings.as_object_mut().map_or(0, |settings| {
        settings.shift_remove("exposeToAgents");
        settings.len()
    });
    html! {
        section {
            h2 { "About" }
            @if let Some(description) = &definition.description { p { (shorten(description, 2000)) } }
            @if definition.steps.is_empty() {
                p.muted { "It has no steps yet. Ask your agent to add some; they appear here as it works." }
            } @else {
                p.muted { (counted(definition.walk().count(), "step", "steps")) ". Choose one in the diagram to read or edit it." }
            }
        }
        section {
            h2 { "Checks" }
            @if warnings.is_empty() { p.muted { "No warnings. Next, " a href=(request.workflow_path("/test")) { "try a dry run" } "." } }
            @for warning in warnings {
                p.notice.warning {
                    @if let Some(id) = &warning.node_id { a href=(request.link(&[("step", id.as_str())])) data-swap { (id) } ": " }
                    (warning.message)
                    @if warning.code == WarningCode::MissingSecret { " " a href=(secrets::PATH) { "Open Secrets" } }
                }
            }
        }
        (exposure(request, workflow))
        @if others > 0 { section { h2 { "Settings" } (values::json(&settings)) } }
    }
}

fn exposure(request: &PageRequest, workflow: &Workflow) -> Markup {
    html! {
        section {
            h2 { "Agents" }
            form.stack.loose method="post" action=(request.workflow_path("/switch")) {
                (hidden("revision", workflow.revision))
                @if workflow.definition.settings.expose_to_agents {
                    p.muted {
                        "While it is deployed, " a href=(agents::PATH) { "connected agents" } " can run it"
                        @if let Some(tool) = &workflow.tool_name { " as the tool " code { (tool) } } "."
                    }
                    button name="switch" value="hide" { "Hide from agents" }
                } @else {
                    p.muted { "Agents cannot run this workflow as a tool." }
                    (Confirm { id: "expose", label: "Expose to agents", class: "", question: "Let agents run this workflow?" }.ask(
                        html! { p { "Once it is deployed, any key with the agentRunner permission can run it, with any input." } (workflow.effects()) },
                        html! { button.primary name="switch" value="expose" { "Yes, expose" } },
                    ))
                }
            }
        }
    }
}

fn trigger(request: &PageRequest, workflow: &Workflow) -> Markup {
    html! {
        header.spread { h2 { "Trigger" } a.button.small href=(request.workflow_path("")) data-swap { "Close" } }
        @if let Some(trigger) = &workflow.trigger {
            @if let Some(url) = &trigger.url { section { h3 { "Senders post to" } (copyable("the URL", url)) } }
            section { h3 { "Options of this " (trigger.kind) " trigger" } (values::json(&trigger.options)) }
        } @else {
            p.muted { "Nothing starts this workflow yet. Ask your agent to give it a webhook, an event feed, a schedule or an input." }
        }
    }
}

pub async fn switch(request: &PageRequest) -> Result<HttpResponse> {
    // Deploy or expose only the revision that the person saw. Stopping is safe at any revision.
    let revision = request.field("revision");
    let switch = request.field("switch").unwrap_or_default();
    let (operation, arguments) = match switch {
        "deploy" => ("rai_deploy_workflow", json!({ "revision": revision })),
        "undeploy" => ("rai_undeploy_workflow", json!({})),
        "pause" => ("rai_pause_workflow", json!({})),
        "resume" => ("rai_resume_workflow", json!({})),
        "expose" => {
            ("rai_update_settings", json!({ "exposeToAgents": true, "revision": revision }))
        }
        "hide" => ("rai_update_settings", json!({ "exposeToAgents": false })),
        _ => {
            return Err(Error::invalid("switch", "Use one of the buttons on the workflow's page."));
        }
    };
    request.perform(operation, arguments).await?;
    Ok(redirect(request.workflow_path(format_args!("?done={switch}"))))
}
