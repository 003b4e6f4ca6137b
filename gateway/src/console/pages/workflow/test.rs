//! Trying a workflow in a dry run.

use actix_web::HttpResponse;
use flumen_model::protocol::{Mocks, Mode, Result, Run, if_found};
use maud::{Markup, html};
use serde_json::{Value, json};

use crate::console::action::{Done, Outcome};
use crate::console::components::effects;
use crate::console::components::forms::{field, text_area};
use crate::console::components::values::step_title;
use crate::console::components::widgets::empty;
use crate::console::components::workflow_frame::Workflow;
use crate::console::examples;
use crate::console::request::PageRequest;
use crate::console::sample::sample_payload;
use crate::operations::arguments::OnNode;
use crate::operations::context::Interface;
use crate::operations::dispatch::Dispatcher;
use crate::operations::testing::{TEST_NODE, TEST_WORKFLOW, TestArguments};
use crate::truncate;

/// A longer sample is left out of the form. A blank payload then means the sample.
const MAX_SAMPLE_BYTES: usize = 256_000;

/// What the form starts with.
struct Setup {
    payload: Value,
    /// By the names of the form's fields.
    mocks: Value,
    step: Option<String>,
}

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let workflow = Workflow::read(request).await?;
    if workflow.trigger.is_none() {
        let next = html! {
            p { "A test stands in for the trigger, and this workflow has none." }
            a.button.primary href=(request.workflow_path("?step=Trigger")) { "Set the trigger" }
        };
        return Ok(
            workflow.page(request, html! { div.card { (empty("Nothing to test yet", next)) } })
        );
    }
    let setup = match earlier_run(request).await? {
        Some(run) => Setup {
            payload: run.trigger,
            mocks: json!(run.mocks),
            step: run.tested_step.map(|id| id.to_string()),
        },
        None => {
            let mocks =
                examples::origin_of(&workflow.definition).map(|example| &example.first_test.mocks);
            Setup {
                payload: sample_payload(request, &workflow).await?,
                mocks: json!({ "mocks": mocks }),
                step: None,
            }
        }
    };
    Ok(workflow.page(request, form(request, &workflow, &setup)))
}

async fn earlier_run(request: &PageRequest) -> Result<Option<Run>> {
    let Some(id) = request.field("like") else { return Ok(None) };
    if_found(request.read_run(id).await)
}

fn form(request: &PageRequest, workflow: &Workflow, setup: &Setup) -> Markup {
    let text = |value: &Value| match value.is_null()
        || *value == json!({})
        || truncate::json_size(value) > MAX_SAMPLE_BYTES
    {
        true => String::new(),
        false => format!("{value:#}"),
    };
    let mocks =
        |name: &str, label, hint| field(label, hint, text_area(name, &text(&setup.mocks[name])));
    let has_more_mocks =
        ["mockPasses", "mockErrors"].iter().any(|name| !setup.mocks[name].is_null());
    html! {
        div.split {
            form.card.padded.stack method="post" action=(request.workflow_path("/test")) data-action data-names-drafts {
                (field("Payload", "The trigger's output, as JSON. If it is blank, the newest one is used.", text_area("payload", &text(&setup.payload))))
                (mocks("mocks", "Mocks", r#"Outputs to assume, by step id. {"read_xp": {"value": 150}} tries a member with 150 XP who need not exist."#))
                details open[has_more_mocks] {
                    summary { "Mock single passes and errors" }
                    div.stack {
                        (mocks("mockPasses", "Outputs by pass", "A list of outputs for each step id, one for each pass of its loop."))
                        (mocks("mockErrors", "Errors", r#"Such as {"charge": {"code": "HTTP_STATUS"}}."#))
                    }
                }
                (field("Steps", "", html! {
                    select name="nodeId" {
                        option value="" { "The whole workflow" }
                        @for step in workflow.definition.walk() {
                            option value=(step.id) selected[setup.step.as_deref() == Some(step.id.as_str())] { "Only " (step_title(step)) }
                        }
                    }
                }))
                div.actions {
                    button.primary { "Dry run" }
                    button formaction=(request.workflow_path("/live-test")) { "Run live" }
                }
            }
            div.card.padded.stack {
                section {
                    h2 { "A dry run sends nothing" }
                    p.muted { "Steps that only read or compute really run. Side effects, delays and waits are simulated, and show the input that they would have used." }
                }
                section { h2 { "A live run is real" } (effects::possible(&workflow.definition)) }
            }
        }
    }
}

pub async fn dry_run(request: &PageRequest) -> Result<Outcome> {
    Ok(started(request, &start(request, Mode::DryRun, Interface::Console).await?))
}

pub(super) fn started(request: &PageRequest, run: &Run) -> Outcome {
    Done::default().at(request.workflow_path(format_args!("/runs/{}", run.summary.id))).into()
}

pub(super) fn posted_mocks(request: &PageRequest) -> Result<Mocks> {
    let mut mocks = json!({});
    for name in ["mocks", "mockPasses", "mockErrors"] {
        mocks[name] = posted_json(request, name)?;
    }
    request.decode("", mocks)
}

fn posted_json(request: &PageRequest, name: &str) -> Result<Value> {
    request.parse_json("This", &request.text(name)).map_err(|error| error.at(name))
}

/// Through any interface but the console, it waits for the run to end.
pub(super) async fn start(request: &PageRequest, mode: Mode, interface: Interface) -> Result<Run> {
    let payload = request.decode("payload", posted_json(request, "payload")?)?;
    let test = TestArguments { mode, payload, mocks: posted_mocks(request)? };
    let dispatcher = Dispatcher::new(&request.gateway, request.session.clone(), interface);
    match request.field("nodeId") {
        Some(id) => dispatcher.call(&TEST_NODE, request.on_workflow(OnNode(id.into(), test))).await,
        None => dispatcher.call(&TEST_WORKFLOW, request.on_workflow(test)).await,
    }
}
