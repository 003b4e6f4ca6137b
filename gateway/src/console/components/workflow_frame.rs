//! The heading, the switches and the tabs that a workflow's pages share.

use actix_web::HttpResponse;
use flumen_model::protocol::{Error, Result, Revision};
use flumen_model::workflow::{Definition, WorkflowStatus};
use maud::{Markup, html};

use super::forms::{Confirm, hidden};
use super::layout::{self, tab};
use super::values::shorten;
use super::widgets::workflow_status;
use crate::console::request::PageRequest;
use crate::operations::view::{Steps, TriggerView, WorkflowView};
use crate::operations::workflows::{GET_WORKFLOW, Get, View};

/// A workflow as the pages show it, without its credentials.
pub struct Workflow {
    pub revision: Revision,
    pub status: WorkflowStatus,
    pub paused: bool,
    pub tool_name: Option<String>,
    /// The trigger is kept here with its URL, and is absent from `definition`.
    pub trigger: Option<TriggerView>,
    pub definition: Definition,
}

impl TryFrom<WorkflowView> for Workflow {
    type Error = Error;

    fn try_from(view: WorkflowView) -> Result<Self> {
        let WorkflowView {
            name,
            description,
            revision,
            status,
            paused,
            tool_name,
            trigger,
            steps,
            settings,
            ..
        } = view;
        let Steps::Whole(steps) = steps else {
            return Err(Error::internal("The console was given only an outline."));
        };
        let definition = Definition {
            name,
            description,
            trigger: None,
            steps,
            settings,
            retired_uids: Vec::new(),
        };
        Ok(Self { revision, status, paused, tool_name, trigger, definition })
    }
}

impl Workflow {
    pub async fn read(request: &PageRequest) -> Result<Self> {
        let whole = Get { view: Some(View::Full), node_id: None };
        request.call(&GET_WORKFLOW, || request.on_workflow(whole)).await?.try_into()
    }

    pub fn page(
        &self,
        request: &PageRequest,
        failure: Option<&Error>,
        content: Markup,
    ) -> HttpResponse {
        let name = &self.definition.name;
        let tabs =
            [("", "Diagram"), ("/runs", "Runs"), ("/test", "Test"), ("/revisions", "Revisions")];
        let framed = html! {
            header #heading .heading data-region {
                div {
                    p.crumbs { a href="/" { "Workflows" } }
                    div.title { h1 { (name) } (workflow_status(self.status, self.paused)) span.muted { "Revision " (self.revision) } }
                }
                (self.switches(request))
            }
            nav.tabs aria-label="Workflow" {
                @for (rest, label) in tabs {
                    @let href = request.workflow_path(rest);
                    (tab(&href, label, href == request.http.path()))
                }
            }
            (content)
        };
        layout::page(request, name, failure, framed)
    }

    fn switches(&self, request: &PageRequest) -> Markup {
        let switch = |to: &str, label: &str, class: &str| html! { button class=(class) name="switch" value=(to) { (label) } };
        html! {
            form.actions method="post" action=(request.workflow_path("/switch")) {
                (hidden("revision", self.revision))
                @if self.paused { (switch("resume", "Resume", "primary")) }
                @if self.status == WorkflowStatus::Deployed {
                    @if !self.paused { (switch("pause", "Pause", "")) }
                    (Confirm { id: "undeploy", label: "Undeploy", class: "", question: "Undeploy this workflow?" }.ask(
                        html! { p { "New events will be refused. To keep them for later, pause instead." } },
                        switch("undeploy", "Yes, undeploy", "danger"),
                    ))
                } @else {
                    (Confirm { id: "deploy", label: "Deploy", class: "primary", question: "Deploy this workflow?" }.ask(
                        html! { p { "Its trigger will start live runs, and each later edit applies to the next event." } (self.effects()) },
                        switch("deploy", "Yes, deploy", "primary"),
                    ))
                }
            }
        }
    }

    /// Lists the steps with side effects, for a person who is about to allow them.
    pub fn effects(&self) -> Markup {
        const MAX_LISTED: usize = 8;

        let steps: Vec<_> = self.definition.walk().filter(|step| step.has_side_effect()).collect();
        html! {
            @if steps.is_empty() { p { "No step sends or pays anything." } } @else {
                p { "These steps really send or pay:" }
                ul.bullets {
                    @for step in steps.iter().take(MAX_LISTED) {
                        li { strong { (shorten(step.name.as_deref().unwrap_or(step.id.as_str()), 80)) } " (" (step.step_type) ")" }
                    }
                    @if steps.len() > MAX_LISTED { li { "and " (steps.len() - MAX_LISTED) " more" } }
                }
            }
        }
    }
}
