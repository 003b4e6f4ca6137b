//! The references that are in reach of a form, with sample values from the newest run.

use actix_web::HttpResponse;
use flumen_model::protocol::{Permission, Result, Run, if_found};
use flumen_model::workflow::catalog::paths_in;
use flumen_model::workflow::{Definition, Root, Step, StepType};
use serde::Serialize;
use serde_json::{Value, json};

use super::save::posted_subject;
use super::subject::Subject;
use crate::console::components::values::{plain, shorten};
use crate::console::components::workflow_frame::Workflow;
use crate::console::place::{Place, find_branch, trail};
use crate::console::request::{PageRequest, all};
use crate::console::sample::sample_payload;
use crate::operations::arguments::NoArguments;
use crate::operations::history::Filter;
use crate::operations::keys::LIST_SECRETS;
use crate::operations::runs::LIST_RUNS;

#[derive(Serialize)]
struct Reference {
    path: String,
    sample: String,
}

/// The steps that have run before some place, and those that it is inside.
#[derive(Default)]
struct Reach<'a> {
    before: Vec<&'a Step>,
    loops: Vec<&'a Step>,
    is_in_catch: bool,
}

pub async fn list(request: &PageRequest) -> Result<HttpResponse> {
    let (subject, workflow) = (posted_subject(request)?, Workflow::read(request).await?);
    let mut references = Vec::new();
    let mut offer = |root: Root, sample: &Value| {
        let root = root.to_string();
        let paths = [(root.clone(), sample)].into_iter().chain(paths_in(&root, sample));
        references.extend(paths.map(|(path, value)| Reference {
            path,
            sample: if value.is_null() { String::new() } else { shorten(&plain(value), 60).into() },
        }));
    };
    offer(Root::Trigger, &sample_payload(request, &workflow).await?);
    // A workflow's settings can refer only to the trigger.
    if subject == Subject::Workflow {
        return Ok(HttpResponse::Ok().json(references));
    }

    let (reach, run) = (Reach::of(&workflow.definition, &subject)?, newest_run(request).await?);
    let record_of =
        |step: &Step| run.iter().flat_map(|run| &run.steps).find(|record| record.uid == step.uid);
    for (depth, block) in reach.loops.iter().rev().enumerate() {
        let id = (depth > 0).then(|| block.id.clone());
        let item = record_of(block).and_then(|record| record.input.get("items")?.get(0));
        offer(Root::LoopItem(id.clone()), item.unwrap_or(&Value::Null));
        offer(Root::LoopIndex(id.clone()), &json!(0));
        offer(Root::LoopPrevious(id), &Value::Null);
    }
    if reach.is_in_catch {
        offer(
            Root::Error,
            &json!({ "code": "HTTP_STATUS", "message": null, "nodeId": null, "details": null }),
        );
    }
    for step in reach.before.iter().rev() {
        let recorded =
            record_of(step).map(|record| &*record.output).filter(|output| !output.is_null());
        offer(Root::Step(step.id.clone()), recorded.unwrap_or(&step.output_shape()));
    }
    let waits = workflow.definition.walk().filter(|step| step.step_type == StepType::Wait);
    let links = waits.filter_map(|step| step.written_option("signal")).map(Root::SignalUrl);
    let secrets = secret_names(request).await?.into_iter().map(Root::Secret);
    for root in [Root::RunId, Root::RunStartedAt, Root::IdempotencyKey]
        .into_iter()
        .chain(links)
        .chain(secrets)
    {
        offer(root, &Value::Null);
    }
    Ok(HttpResponse::Ok().json(references))
}

async fn newest_run(request: &PageRequest) -> Result<Option<Run>> {
    let newest = request.paged(Some(1), Filter::default());
    let Some(run) = request.call(&LIST_RUNS, || request.on_workflow(newest)).await?.items.pop()
    else {
        return Ok(None);
    };
    if_found(request.read_run(&run.id.to_string()).await)
}

async fn secret_names(request: &PageRequest) -> Result<Vec<String>> {
    if !request.has_permission(Permission::Admin) {
        return Ok(Vec::new());
    }
    let page = request.call(&LIST_SECRETS, || Ok(all(NoArguments {}))).await?;
    Ok(page.items.into_iter().map(|secret| secret.name).collect())
}

impl<'a> Reach<'a> {
    fn of(definition: &'a Definition, subject: &Subject) -> Result<Self> {
        let anchor = match subject {
            Subject::Workflow | Subject::Trigger(_) => None,
            Subject::Step(uid) | Subject::NewBranch(uid) => definition.find_by_uid(uid),
            Subject::Branch(uid) => Some(find_branch(definition, uid)?.0),
            Subject::NewStep(place, _) => place.anchor(definition)?,
        };
        let mut reach = Self::default();
        let Some(anchor) = anchor else { return Ok(reach) };
        let trail = trail(&definition.steps, &anchor.uid).unwrap_or_default();
        for (level, &(steps, index)) in trail.iter().enumerate() {
            steps[..index].iter().for_each(|step| reach.pass(step));
            if let Some((inner, _)) = trail.get(level + 1) {
                reach.enter(&steps[index], inner);
            }
        }
        match subject {
            Subject::NewStep(Place::After(_), _) => reach.pass(anchor),
            Subject::NewStep(Place::Body(_), _) => reach.enter(anchor, &anchor.steps),
            Subject::NewStep(Place::Catch(_), _) => reach.is_in_catch = true,
            Subject::NewStep(Place::Undo(_), _) => reach.before.push(anchor),
            // A loop's condition is checked after its steps.
            Subject::Step(_)
                if anchor.step_type == StepType::Loop && !anchor.options.contains_key("items") =>
            {
                anchor.steps.iter().for_each(|step| reach.pass(step));
            }
            _ => {}
        }
        Ok(reach)
    }

    /// What is inside a router or a loop is left out: it may not have run, or may have run many times.
    fn pass(&mut self, step: &'a Step) {
        match step.step_type {
            StepType::Parallel => step
                .branches
                .iter()
                .flat_map(|branch| &branch.steps)
                .for_each(|inner| self.pass(inner)),
            StepType::Try => step.steps.iter().for_each(|inner| self.pass(inner)),
            _ => {}
        }
        self.before.push(step);
    }

    fn enter(&mut self, block: &'a Step, list: &[Step]) {
        let is = |own: &[Step]| !own.is_empty() && std::ptr::eq(own, list);
        if is(&block.undo) {
            self.before.push(block);
        } else if block.step_type == StepType::Loop {
            self.loops.push(block);
        }
        self.is_in_catch |= is(&block.catch);
    }
}
