//! A revision, compiled once: its references and conditions parsed, and its steps located.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use flumen_model::protocol::{Result, StepId};
use flumen_model::workflow::steps::code;
use flumen_model::workflow::{
    Condition, OnError, Retry, Root, Step, StepType, Template, Workflow, credentials,
};
use tokio::sync::OnceCell;

use super::scrubber::Scrubber;
use crate::sandbox::Source;

/// Compiled by the first run that needs it.
pub(crate) type LazyPlan = OnceCell<Arc<Plan>>;

pub(crate) struct Plan {
    pub workflow: Arc<Workflow>,
    pub(super) steps: Vec<PlanStep>,
    pub(super) places: HashMap<StepId, Place>,
    /// The steps outside all loops, in the order in which they would run.
    pub(super) outermost: Vec<StepId>,
    pub(super) secret_names: Vec<String>,
    pub(super) signal_names: BTreeSet<String>,
    /// Knows the credentials that are written in the definition.
    pub(super) scrubber: Scrubber,
}

/// The steps around a step, outermost first.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub loops: Vec<StepId>,
    pub containers: Vec<StepId>,
}

pub(crate) struct PlanStep {
    pub id: StepId,
    pub step_type: StepType,
    pub has_side_effect: bool,
    pub timeout: Option<Duration>,
    pub source: Option<Source>,
    pub branches: Vec<PlanBranch>,
    pub body: Vec<PlanStep>,
    pub(super) options: Template,
    pub(super) retry: Option<Retry>,
    pub(super) on_error: OnError,
}

pub(crate) struct PlanBranch {
    pub name: String,
    /// The fallback has none.
    pub when: Option<Condition>,
    pub steps: Vec<PlanStep>,
}

impl Plan {
    pub fn compile(workflow: Arc<Workflow>) -> Result<Self> {
        let definition = &workflow.definition;
        let mut plan = Self {
            workflow: Arc::clone(&workflow),
            steps: Vec::new(),
            places: HashMap::new(),
            outermost: Vec::new(),
            secret_names: Vec::new(),
            signal_names: BTreeSet::new(),
            scrubber: Scrubber::default(),
        };
        for credential in credentials::literal_values(definition) {
            plan.scrubber.hide(&credential);
        }
        plan.steps = plan.compile_steps(&definition.steps, &Place::default())?;
        Ok(plan)
    }

    pub(super) fn needs_confidential(&self) -> bool {
        !self.secret_names.is_empty() || !self.signal_names.is_empty()
    }

    fn compile_steps(&mut self, steps: &[Step], place: &Place) -> Result<Vec<PlanStep>> {
        steps.iter().map(|step| self.compile_step(step, place)).collect()
    }

    fn compile_step(&mut self, step: &Step, place: &Place) -> Result<PlanStep> {
        self.places.insert(step.id.clone(), place.clone());
        if place.loops.is_empty() {
            self.outermost.push(step.id.clone());
        }
        let mut inside = place.clone();
        inside.containers.push(step.id.clone());
        if step.step_type == StepType::Loop {
            inside.loops.push(step.id.clone());
        }
        let options = step.options_template()?;
        options.roots().for_each(|root| self.note_root(root));
        let mut branches = Vec::new();
        for branch in &step.branches {
            let when = branch
                .when
                .as_ref()
                .filter(|_| !branch.fallback)
                .map(Condition::compile)
                .transpose()?;
            when.iter().flat_map(Condition::roots).for_each(|root| self.note_root(root));
            branches.push(PlanBranch {
                name: branch.name.clone(),
                when,
                steps: self.compile_steps(&branch.steps, &inside)?,
            });
        }
        Ok(PlanStep {
            id: step.id.clone(),
            step_type: step.step_type,
            has_side_effect: step.has_side_effect(),
            timeout: step.timeout.map(|timeout| timeout.0),
            source: code::source(step).map(Source::new),
            branches,
            body: self.compile_steps(&step.steps, &inside)?,
            options,
            retry: step.retry,
            on_error: step.on_error,
        })
    }

    fn note_root(&mut self, root: &Root) {
        match root {
            Root::Secret(name) if !self.secret_names.contains(name) => {
                self.secret_names.push(name.clone())
            }
            Root::SignalUrl(name) => drop(self.signal_names.insert(name.clone())),
            _ => {}
        }
    }
}

impl PlanStep {
    pub(super) fn children(&self) -> impl Iterator<Item = &PlanStep> {
        self.branches.iter().flat_map(|branch| &branch.steps).chain(&self.body)
    }
}
