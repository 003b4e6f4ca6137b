//! Editing a step. Only the fields that the person changed are sent, so after a conflict their
//! work can go on top of an agent's without undoing it.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Page, Result, Revision};
use flumen_model::workflow::{Step, Warning, WorkflowStatus};
use flumen_store::RevisionEntry;
use maud::{Markup, html};
use serde_json::{Value, json};

use super::step_fields::{self, Field, Place};
use super::workflow;
use crate::console::Visit;
use crate::console::components::forms::{field, hidden};
use crate::console::components::widgets::refusal;
use crate::console::components::workflow_frame::Workflow;
use crate::console::visit::redirect;

/// Before a field's name, the hidden copy of what the field first held.
const WAS: &str = "was:";

pub(super) async fn form(
    visit: &Visit,
    workflow: &Workflow,
    id: &str,
    warnings: &[Warning],
    failure: Option<&Error>,
) -> Result<Markup> {
    let step = workflow.definition.find(id);
    let fields = step.map(step_fields::of).unwrap_or_default();
    let stale = seen_revision(visit).filter(|seen| failure.is_some() && *seen != workflow.revision);
    let trouble = match stale {
        Some(seen) => conflict(visit, seen, &fields).await?,
        None => refusal(failure),
    };
    let close = html! { a.button.small href=(visit.in_workflow("")) data-swap { "Close" } };
    let Some(step) = step else {
        return Ok(
            html! { header.spread { h2 { "There is no step " code { (id) } " now" } (close) } (trouble) },
        );
    };
    let here = visit.in_workflow(format_args!("?step={}", step.id));
    let placed = |place| html! { @for each in fields.iter().filter(|each| each.place == place) { (entry(visit, each)) } };
    let is_own_changed =
        fields.iter().any(|each| each.place == Place::Step && typed(visit, &each.name()).is_some());
    Ok(html! {
        header.spread {
            div { h2 { (step.name.as_deref().unwrap_or(id)) } small { (step.step_type) " · " code { "steps." (id) } } }
            (close)
        }
        (trouble)
        @for warning in warnings.iter().filter(|warning| warning.node_id.as_ref() == Some(&step.id)) {
            p.notice.warning { (warning.message) }
        }
        form.stack method="post" action=(here) data-unsaved=[failure.map(|_| "")] {
            (hidden("step", id))
            (hidden("revision", workflow.revision))
            (placed(Place::Options))
            @for (index, branch) in step.branches.iter().enumerate() {
                fieldset.stack { legend { "Branch " (index + 1) @if branch.fallback { ", the fallback" } } (placed(Place::Branch(index))) }
            }
            details open[is_own_changed] { summary { "Name and failure handling" } div.stack { (placed(Place::Step)) } }
            footer.actions.pinned {
                @if stale.is_some() {
                    button.primary { "Save mine on top" }
                    a.button href=(here) { "Discard mine" }
                } @else {
                    button.primary { "Save" }
                    @if workflow.status == WorkflowStatus::Deployed { span.hint { "It is deployed: the next event uses this." } }
                }
            }
        }
    })
}

fn entry(visit: &Visit, each: &Field) -> Markup {
    let name = each.name();
    let (typed, was) = (typed(visit, &name), format!("{WAS}{name}"));
    html! {
        (hidden(&was, &each.stored))
        (field(&each.label(), &each.hint, each.control(typed.unwrap_or(&each.stored))))
        @if typed.is_some() && visit.sent(&was) != Some(&each.stored) {
            div.notice.warning { "They changed this too. Saving replaces their value:" pre { (each.stored) } }
        }
    }
}

async fn conflict(visit: &Visit, seen: Revision, fields: &[Field]) -> Result<Markup> {
    let newest: Page<RevisionEntry> =
        visit.call("rai_list_revisions", json!({ "limit": 5 })).await?;
    let homeless =
        changes(visit).filter(|(name, _)| fields.iter().all(|each| each.name() != *name));
    Ok(html! {
        div.notice.warning role="alert" {
            strong { "The workflow changed while you were editing" }
            ul.bullets {
                @for entry in newest.items.iter().filter(|entry| entry.revision > seen) {
                    li { (entry.author) ", revision " (entry.revision) ": " (entry.changes.join(". ")) }
                }
            }
            p { "Nothing of yours is saved yet, and nothing is lost: your changes are below." }
            @for (name, text) in homeless { p { "The field " code { (name) } " is gone. You wrote:" } pre { (text) } }
        }
    })
}

fn seen_revision(visit: &Visit) -> Option<Revision> {
    visit.field("revision")?.parse().ok()
}

/// What the person wrote in a field, if they changed it.
fn typed<'a>(visit: &'a Visit, name: &str) -> Option<&'a str> {
    let (now, was) = (visit.sent(name)?, visit.sent(&format!("{WAS}{name}"))?);
    (visit.is_post() && now != was).then_some(now)
}

fn changes(visit: &Visit) -> impl Iterator<Item = (&str, &str)> {
    let names = visit.fields.keys().filter_map(|name| name.strip_prefix(WAS));
    names.filter_map(|name| Some((name, typed(visit, name)?)))
}

pub async fn save(visit: &Visit) -> Result<HttpResponse> {
    match apply(visit).await {
        Ok(address) => Ok(redirect(address)),
        Err(error) => workflow::render(visit, Some(&error)).await,
    }
}

/// Gives the address to go to next.
async fn apply(visit: &Visit) -> Result<String> {
    let workflow = Workflow::read(visit).await?;
    if seen_revision(visit) != Some(workflow.revision) {
        return Err(Error::version_conflict(workflow.revision));
    }
    let step = visit.field("step").and_then(|id| workflow.definition.find(id));
    let step = step.ok_or_else(|| Error::not_found("such step"))?;
    let edits = edits(visit, step)?;
    let done = if edits.is_empty() { "unchanged" } else { "saved" };
    if !edits.is_empty() {
        visit
            .perform("rai_apply_edits", json!({ "revision": workflow.revision, "edits": edits }))
            .await?;
    }
    Ok(visit.in_workflow(format_args!("?step={}&done={done}", step.id)))
}

fn edits(visit: &Visit, step: &Step) -> Result<Vec<Value>> {
    let mut edits: Vec<Value> = Vec::new();
    for each in step_fields::of(step) {
        let Some(text) = typed(visit, &each.name()) else { continue };
        let (tool, mut arguments) = each.edit(visit, step, text)?;
        // Options are checked together: swapping `json` for `form` is sound only as one edit.
        match edits.first_mut().filter(|_| each.place == Place::Options) {
            Some(first) => {
                first["arguments"]["options"][&each.key] = arguments["options"][&each.key].take()
            }
            None => edits.push(json!({ "tool": tool, "arguments": arguments })),
        }
    }
    Ok(edits)
}
