//! A live test. A dry run of it comes first, to tell the person who would be paid.

use flumen_model::protocol::{Mode, Result, Run, RunStatus, StepStatus, if_found};
use flumen_model::workflow::StepType;
use maud::{Markup, html};

use super::switches::{changed_meanwhile, unsaved};
use super::test;
use crate::console::action::{Outcome, ask, yes};
use crate::console::components::effects;
use crate::console::components::widgets::bullets;
use crate::console::components::workflow_frame::Workflow;
use crate::console::request::PageRequest;
use crate::operations::context::Interface;

const MOST_CHILDREN_READ: usize = 10;

pub async fn start(request: &PageRequest) -> Result<Outcome> {
    let workflow = Workflow::read(request).await?;
    if request.is_confirmed_at(workflow.revision) {
        return Ok(test::started(
            request,
            &test::start(request, Mode::Live, Interface::Console).await?,
        ));
    }
    let (mocks, dry_run) =
        (test::posted_mocks(request)?, test::start(request, Mode::DryRun, Interface::Rest).await?);
    let mocked: Vec<_> = mocks.steps().map(|(_, id)| id.as_str()).collect();
    let consequences = html! {
        (changed_meanwhile(request))
        (unsaved(request))
        @if !mocked.is_empty() {
            p.notice.warning {
                strong { "Mocks apply in a live run too." } " These steps will not run: " code { (mocked.join(", ")) }
                ". Their made-up outputs decide what is really sent and paid."
            }
        }
        (expected_effects(request, &workflow, dry_run).await?)
    };
    ask("Run it live?", consequences, yes("Yes, run live", "danger", workflow.revision))
}

/// Also reads the dry runs of the workflows that it called.
async fn expected_effects(
    request: &PageRequest,
    workflow: &Workflow,
    dry_run: Run,
) -> Result<Markup> {
    let (mut unread, mut lines, mut children, mut is_certain) =
        (vec![dry_run], Vec::new(), 0, true);
    while let Some(run) = unread.pop() {
        is_certain &= run.summary.status == RunStatus::Succeeded
            && run.completeness.is_some_and(|it| it.complete);
        for record in run.steps {
            let is = |step_type: StepType| *record.step_type == *step_type.name();
            if record.status == StepStatus::Simulated
                && !is(StepType::Delay)
                && !is(StepType::Wait)
                && !is(StepType::Respond)
            {
                lines
                    .push(html! { strong { (record.id) } ": " (effects::describe(&record.input)) });
            }
            if is(StepType::Workflow) && record.status != StepStatus::Mocked {
                children += 1;
                let child = match record.child_run_id.filter(|_| children <= MOST_CHILDREN_READ) {
                    Some(id) => if_found(request.find_run(&id.to_string()).await)?,
                    None => None,
                };
                is_certain &= child.is_some();
                unread.extend(child);
            }
        }
    }
    Ok(html! {
        @if !lines.is_empty() { p { "By a dry run just now, it will really do this:" } (bullets(&lines)) }
        @else if is_certain { p { "By a dry run just now, it will send and pay nothing." } }
        @if !is_certain {
            p { "A dry run could not follow it to the end, so it may do more." }
            (effects::possible(&workflow.definition))
        }
    })
}
