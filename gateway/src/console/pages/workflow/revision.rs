//! One revision on its diagram, and how it differs from another.

use actix_web::HttpResponse;
use flumen_model::protocol::{Result, Revision, if_found};
use flumen_model::workflow::{Group, Object, credentials, describe_changes};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::restore;
use crate::console::components::canvas;
use crate::console::components::diagram::{Diagram, TRIGGER, condition};
use crate::console::components::values::{plain, shorten};
use crate::console::components::workflow_frame::Workflow;
use crate::console::editor::schema::label;
use crate::console::editor::subject::Subject;
use crate::console::request::PageRequest;

const MOST_ROWS: usize = 200;

pub async fn show(request: &PageRequest) -> Result<HttpResponse> {
    let revision: Revision = request.argument("atRevision")?;
    let other = request.argument::<Option<Revision>>("with")?.unwrap_or(revision.saturating_sub(1));
    let (current, shown) =
        tokio::try_join!(Workflow::read(request), Workflow::read_at(request, revision))?;
    let compared = if_found(Workflow::read_at(request, other).await)?;
    let selected = request.field("step");
    let diagram = Diagram {
        request,
        workflow: &shown,
        selected,
        warnings: &[],
        trace: None,
        is_editable: false,
    };
    let content = html! {
        section #comparison .card data-region {
            header.spread.padded {
                h2 { "Revision " (revision) }
                div.actions {
                    form.actions {
                        label.inline { "Compare with revision" input type="number" name="with" min="1" max=(current.revision) value=(other.max(1)); }
                        button { "Compare" }
                    }
                    @if revision != current.revision { (restore::button(request, revision, "")) }
                }
            }
            @match &compared {
                Some(compared) if other < revision => (comparison(compared, &shown)),
                Some(compared) => (comparison(&shown, compared)),
                None if other == 0 => p.padded.muted { "This is the first revision." },
                None => p.padded.muted { "Revision " (other) " is not kept." },
            }
        }
        (canvas::workspace(&diagram, html! {}, panel(&shown, selected)))
    };
    Ok(current.page(request, content))
}

fn panel(workflow: &Workflow, selected: Option<&str>) -> Markup {
    let subject = match selected {
        Some(TRIGGER) => workflow.trigger_type().map(Subject::Trigger),
        Some(id) => workflow.definition.find(id).map(|step| Subject::Step(step.uid.clone())),
        None => None,
    };
    let subject = subject.unwrap_or(Subject::Workflow);
    html! {
        h2 { (subject.title(workflow).unwrap_or_default()) }
        @for (name, value) in &subject.values(workflow).unwrap_or_default() { section { h3 { (label(name)) } (shown_value(Some(value))) } }
    }
}

struct Difference {
    subject: String,
    field: String,
    before: Option<Value>,
    after: Option<Value>,
}

fn comparison(older: &Workflow, newer: &Workflow) -> Markup {
    let (rows, lines) =
        (differences(older, newer), describe_changes(&older.definition, &newer.definition));
    html! {
        div.padded {
            @for line in &lines { p { (line) } }
            @if rows.is_empty() && lines.is_empty() { p.muted { "Their steps, triggers and options are the same, though a stored credential may differ." } }
        }
        @if !rows.is_empty() {
            table.stacked.comparison {
                thead { tr { th { "What" } th { "Revision " (older.revision) } th { "Revision " (newer.revision) } } }
                tbody {
                    @for row in rows.iter().take(MOST_ROWS) {
                        tr {
                            td { strong { (row.subject) } small { (label(&row.field)) } }
                            td.whole.before { (shown_value(row.before.as_ref())) }
                            td.whole.after { (shown_value(row.after.as_ref())) }
                        }
                    }
                }
            }
            @if rows.len() > MOST_ROWS { p.padded.muted { "Only the first " (MOST_ROWS) " of " (rows.len()) " differences are shown." } }
        }
    }
}

fn differences(older: &Workflow, newer: &Workflow) -> Vec<Difference> {
    let (in_older, in_newer) = (Subject::all_of(older), Subject::all_of(newer));
    let values = |subject: &Subject, workflow, all: &[Subject]| match all.contains(subject) {
        true => subject.values(workflow).unwrap_or_default(),
        false => Object::new(),
    };
    let mut rows = Vec::new();
    for subject in in_newer.iter().chain(in_older.iter().filter(|it| !in_newer.contains(it))) {
        let (before, after) =
            (values(subject, older, &in_older), values(subject, newer, &in_newer));
        let title = subject.title(newer).or_else(|_| subject.title(older)).unwrap_or_default();
        let names = after.keys().chain(before.keys().filter(|name| !after.contains_key(*name)));
        let changed = names.filter(|name| before.get(*name) != after.get(*name));
        rows.extend(changed.map(|name| Difference {
            subject: title.clone(),
            field: name.clone(),
            before: before.get(name).cloned(),
            after: after.get(name).cloned(),
        }));
    }
    rows
}

fn shown_value(value: Option<&Value>) -> Markup {
    let Some(value) = value else { return html! { span.muted { "Not set" } } };
    let text = match (Group::deserialize(value), value.get("code")) {
        _ if *value == credentials::marker() => "A stored credential".into(),
        (Ok(group), _) if value.is_object() => condition(&group),
        (_, Some(Value::String(code))) if value.as_object().is_some_and(|it| it.len() == 1) => {
            code.clone()
        }
        _ if value.is_object() || value.is_array() => format!("{value:#}"),
        _ => plain(value).into(),
    };
    html! { pre tabindex="0" { (shorten(&text, 8000)) } }
}
