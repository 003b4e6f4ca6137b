//! Saving a form. It is a conflict only if someone else has changed the same subject since it was opened.

use flumen_model::protocol::{Error, Result, Revision, if_found};
use flumen_model::workflow::{Object, TriggerType};
use maud::html;

use super::commit::Change;
use super::schema::label;
use super::subject::Subject;
use crate::console::action::{Outcome, ask, done};
use crate::console::components::diagram::TRIGGER;
use crate::console::components::revision_list::changes_since;
use crate::console::components::values::json;
use crate::console::components::workflow_frame::Workflow;
use crate::console::paths::with_query;
use crate::console::request::PageRequest;

pub const ENDS_WEBHOOK_KEY: &str = "The webhook's key stops working for good. If you go back to a webhook, it gets a new key, which every sender will need.";

pub fn posted_subject(request: &PageRequest) -> Result<Subject> {
    serde_json::from_str(&request.text("subject"))
        .map_err(|_| Error::invalid("subject", "Reload the page, and try again."))
}

pub async fn save(request: &PageRequest) -> Result<Outcome> {
    let (subject, changes) = (posted_subject(request)?, request.changes()?);
    let workflow = Workflow::read(request).await?;
    let is_new = subject.is_new(&workflow);
    if changes.is_empty() && !is_new {
        return done("Nothing was changed, so there was nothing to save.");
    }
    let (opened_at, present): (Revision, _) =
        (request.argument("revision")?, subject.values(&workflow)?);
    let is_settled = opened_at == workflow.revision
        || request.field("onTopOf") == Some(&workflow.revision.to_string());
    if !is_settled {
        let opened = if_found(Workflow::read_at(request, opened_at).await)?;
        let seen = opened.and_then(|opened| subject.values(&opened).ok());
        if seen.as_ref() != Some(&present) {
            let theirs = present_values_of(&changes, &seen.unwrap_or_default(), &present);
            return conflict(request, opened_at, workflow.revision, &theirs).await;
        }
    }

    let message = match subject {
        Subject::NewStep(..) => "Added the step.",
        Subject::NewBranch(_) => "Added the branch.",
        _ => "Saved.",
    };
    let mut change = Change::new(subject.edit(&workflow, &changes)?, message);
    // A branch's name is part of its block's output.
    change.can_affect_runs = is_new
        || matches!(subject, Subject::Branch(_))
        || changes.keys().any(|name| name != "name" && name != "description");
    if is_new
        && matches!(subject, Subject::Trigger(_))
        && workflow.trigger_type() == Some(TriggerType::Webhook)
    {
        change.warning = Some(ENDS_WEBHOOK_KEY);
    }
    change.commit(request, &workflow, |saved| next_page(request, &subject, &workflow, saved)).await
}

/// The present values of the fields that both sides changed.
fn present_values_of(changes: &Object, seen: &Object, present: &Object) -> Object {
    let clashing = changes.keys().filter(|name| seen.get(*name) != present.get(*name));
    clashing.map(|name| (name.clone(), present.get(name).cloned().unwrap_or_default())).collect()
}

async fn conflict(
    request: &PageRequest,
    opened_at: Revision,
    current: Revision,
    theirs: &Object,
) -> Result<Outcome> {
    let consequences = html! {
        p { "Nothing of yours is saved yet, and nothing is lost. Saving on top writes only the fields that you changed." }
        (changes_since(request, opened_at).await?)
        @for (name, value) in theirs {
            div.notice.warning { p { "They changed " strong { (label(name)) } " too. Saving replaces their value:" } (json(value)) }
        }
    };
    ask(
        "This changed while you were editing it",
        consequences,
        html! { button.primary name="onTopOf" value=(current) { "Save mine on top" } },
    )
}

fn next_page(
    request: &PageRequest,
    subject: &Subject,
    before: &Workflow,
    after: &Workflow,
) -> Option<String> {
    match subject {
        Subject::NewStep(..) | Subject::NewBranch(_) => page_of_addition(request, before, after),
        _ => page_of(request, subject, after),
    }
}

/// The page of the first step or branch that is new.
pub fn page_of_addition(
    request: &PageRequest,
    before: &Workflow,
    after: &Workflow,
) -> Option<String> {
    let known = Subject::all_of(before);
    page_of(request, Subject::all_of(after).iter().find(|subject| !known.contains(subject))?, after)
}

fn page_of(request: &PageRequest, subject: &Subject, workflow: &Workflow) -> Option<String> {
    let chosen = match subject {
        Subject::Trigger(_) => ("step", TRIGGER),
        Subject::Step(uid) => ("step", workflow.definition.find_by_uid(uid)?.id.as_str()),
        Subject::Branch(uid) => ("branch", uid.as_str()),
        _ => return None,
    };
    Some(with_query(&request.workflow_path(""), &[chosen]))
}
