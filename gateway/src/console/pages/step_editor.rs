//! Editing a step. Only the fields that the person changed are sent, so after a conflict their
//! work can go on top of an agent's without undoing it.

use flumen_model::protocol::{Error, Result, Revision};
use flumen_model::workflow::{Step, UpdateNode, Warning, WorkflowStatus};
use maud::{Markup, html};

use super::step_fields::{self, Field, Section};
use crate::console::components::forms::{field, hidden};
use crate::console::components::widgets::error_notice;
use crate::console::components::workflow_frame::Workflow;
use crate::console::json_name::json_name;
use crate::console::request::PageRequest;
use crate::operations::arguments::{AtRevision, FromCursor, Limited, NoArguments};
use crate::operations::editing::{APPLY_EDITS, Apply, NamedEdit};
use crate::operations::lifecycle::LIST_REVISIONS;

/// Prefixes the name of the hidden input that holds a field's original value.
const ORIGINAL_PREFIX: &str = "was:";

pub(super) async fn form(
    request: &PageRequest,
    workflow: &Workflow,
    id: &str,
    warnings: &[Warning],
    failure: Option<&Error>,
) -> Result<Markup> {
    let step = workflow.definition.find(id);
    let fields = step.map(step_fields::of).unwrap_or_default();
    let stale =
        seen_revision(request).filter(|seen| failure.is_some() && *seen != workflow.revision);
    let notice = match stale {
        Some(seen) => conflict(request, seen, &fields).await?,
        None => error_notice(failure),
    };
    let close = html! { a.button.small href=(request.workflow_path("")) data-swap { "Close" } };
    let Some(step) = step else {
        return Ok(
            html! { header.spread { h2 { "There is no step " code { (id) } " now" } (close) } (notice) },
        );
    };
    let here = request.workflow_path(format_args!("?step={}", step.id));
    let fields_in = |section| html! { @for each in fields.iter().filter(|each| each.section == section) { (entry(request, each)) } };
    let is_own_changed = fields
        .iter()
        .any(|each| each.section == Section::Step && edited_text(request, &each.name()).is_some());
    Ok(html! {
        header.spread {
            div { h2 { (step.name.as_deref().unwrap_or(id)) } small { (step.step_type) " · " code { "steps." (id) } } }
            (close)
        }
        (notice)
        @for warning in warnings.iter().filter(|warning| warning.node_id.as_ref() == Some(&step.id)) {
            p.notice.warning { (warning.message) }
        }
        form.stack method="post" action=(here) data-unsaved=[failure.map(|_| "")] {
            (hidden("step", id))
            (hidden("revision", workflow.revision))
            (fields_in(Section::Options))
            @for (index, branch) in step.branches.iter().enumerate() {
                fieldset.stack { legend { "Branch " (index + 1) @if branch.fallback { ", the fallback" } } (fields_in(Section::Branch(index))) }
            }
            details open[is_own_changed] { summary { "Name and failure handling" } div.stack { (fields_in(Section::Step)) } }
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

fn entry(request: &PageRequest, each: &Field) -> Markup {
    let name = each.name();
    let (edited_text, was) = (edited_text(request, &name), format!("{ORIGINAL_PREFIX}{name}"));
    html! {
        (hidden(&was, &each.stored))
        (field(&each.label(), &each.hint, each.control(edited_text.unwrap_or(&each.stored))))
        @if edited_text.is_some() && request.raw_field(&was) != Some(&each.stored) {
            div.notice.warning { "They changed this too. Saving replaces their value:" pre { (each.stored) } }
        }
    }
}

async fn conflict(request: &PageRequest, seen: Revision, fields: &[Field]) -> Result<Markup> {
    let first_page = Limited(Some(5), FromCursor(None, NoArguments {}));
    let newest = request.call(&LIST_REVISIONS, || request.on_workflow(first_page)).await?;
    let orphaned =
        changes(request).filter(|(name, _)| fields.iter().all(|each| each.name() != *name));
    Ok(html! {
        div.notice.warning role="alert" {
            strong { "The workflow changed while you were editing" }
            ul.bullets {
                @for entry in newest.items.iter().filter(|entry| entry.revision > seen) {
                    li { (entry.author) ", revision " (entry.revision) ": " (entry.changes.join(". ")) }
                }
            }
            p { "Nothing of yours is saved yet, and nothing is lost: your changes are below." }
            @for (name, text) in orphaned { p { "The field " code { (name) } " is gone. You wrote:" } pre { (text) } }
        }
    })
}

fn seen_revision(request: &PageRequest) -> Option<Revision> {
    request.field("revision")?.parse().ok()
}

/// What the person wrote in a field, if they changed it.
fn edited_text<'a>(request: &'a PageRequest, name: &str) -> Option<&'a str> {
    let (now, was) =
        (request.raw_field(name)?, request.raw_field(&format!("{ORIGINAL_PREFIX}{name}"))?);
    (request.is_post() && now != was).then_some(now)
}

fn changes(request: &PageRequest) -> impl Iterator<Item = (&str, &str)> {
    let names = request.fields.keys().filter_map(|name| name.strip_prefix(ORIGINAL_PREFIX));
    names.filter_map(|name| Some((name, edited_text(request, name)?)))
}

/// Saves the edits, and returns the path to redirect to.
pub(super) async fn save(request: &PageRequest) -> Result<String> {
    let workflow = Workflow::read(request).await?;
    if seen_revision(request) != Some(workflow.revision) {
        return Err(Error::version_conflict(workflow.revision));
    }
    let step = request.field("step").and_then(|id| workflow.definition.find(id));
    let step = step.ok_or_else(|| Error::not_found("such step"))?;
    let edits = edits(request, step)?;
    let done = if edits.is_empty() { "unchanged" } else { "saved" };
    if !edits.is_empty() {
        let change = AtRevision(Some(workflow.revision), Apply { edits });
        request.call(&APPLY_EDITS, || request.on_workflow(change)).await?;
    }
    Ok(request.workflow_path(format_args!("?step={}&done={done}", step.id)))
}

fn edits(request: &PageRequest, step: &Step) -> Result<Vec<NamedEdit>> {
    let mut edits: Vec<NamedEdit> = Vec::new();
    for each in step_fields::of(step) {
        let Some(text) = edited_text(request, &each.name()) else { continue };
        let mut edit = each.edit(request, step, text)?;
        // Options are validated together: swapping `json` for `form` is valid only as one edit.
        match edits.first_mut().filter(|_| each.section == Section::Options) {
            Some(first) => {
                let options = json_name!(UpdateNode, options);
                first.arguments[&options][&each.key] = edit.arguments[&options][&each.key].take();
            }
            None => edits.push(edit),
        }
    }
    Ok(edits)
}
