//! What a step's references can see.

use std::borrow::Cow;
use std::sync::Arc;

use flumen_model::data::DataError;
use flumen_model::payload::{LARGE_PAYLOAD_BYTES, Payload};
use flumen_model::protocol::{StepError, StepId, StepStatus};
use flumen_model::workflow::{Absent, Root, Scope};
use serde_json::{Value, json};

use crate::address::short_key;
use crate::blocks::CAUGHT;
use crate::frame::Frame;
use crate::recorder::Recorder;
use crate::step_run::mocked_error;
use crate::{Entry, Execution, PlanStep, answers, timestamp};

const NO_VALUE: Absent = Absent::Missing { known: Vec::new() };

pub(crate) struct StepScope<'a> {
    pub execution: &'a Execution<'a>,
    pub recorder: &'a Recorder,
    pub step: &'a PlanStep,
    pub frame: &'a Frame<'a>,
    /// How many of the step's effect keys have been given up.
    pub key_generation: u32,
}

impl Scope for StepScope<'_> {
    fn lookup(&self, root: &Root) -> Result<Cow<'_, Value>, Absent> {
        let Self { execution: Execution { plan, setup, .. }, step, frame, .. } = self;
        let text = |text: String| Cow::Owned(text.into());
        Ok(match root {
            Root::Trigger => Cow::Borrowed(&*self.recorder.trigger),
            Root::Step(id) => self.step_output(id)?,
            Root::LoopItem(id) => Cow::Borrowed(frame.pass(id.as_ref())?.item().ok_or(NO_VALUE)?),
            Root::LoopIndex(id) => Cow::Owned(frame.pass(id.as_ref())?.index.into()),
            Root::LoopPrevious(id) => {
                match frame.pass(id.as_ref())?.previous.as_ref().ok_or(NO_VALUE)? {
                    Ok(output) => Cow::Borrowed(&**output),
                    Err(mock) => return Err(Absent::Simulated(mock.clone())),
                }
            }
            Root::Error => self.caught_error().ok_or(NO_VALUE)?,
            Root::RunStartedAt => text(timestamp(setup.started_at_ms).to_string()),
            Root::RunId => text(setup.id.to_string()),
            Root::Secret(name) => text(setup.secrets.get(name).ok_or(NO_VALUE)?.clone()),
            Root::SignalUrl(name) => text(answers::link(plan, setup, step, &frame.path, name)),
            Root::IdempotencyKey => {
                let address = step.address(&frame.path);
                text(short_key(&address.effect_key(setup.effect_root, self.key_generation)))
            }
        })
    }

    fn large_text(&self, root: &Root) -> Option<&Payload> {
        let (payload, loops) = match root {
            Root::Trigger => (&self.recorder.trigger, 0),
            Root::Step(id) => {
                let (entry, output) = self.entry(self.execution.plan.by_id(id)?)?;
                (entry.status == StepStatus::Succeeded)
                    .then_some((output, entry.loop_path.len()))?
            }
            _ => return None,
        };
        let is_large = payload.text().is_some_and(|text| text.len() >= LARGE_PAYLOAD_BYTES);
        (is_large && loops == self.frame.path.len()).then_some(payload)
    }

    fn parse_body(&self, text: &str) -> Result<Option<Arc<Value>>, DataError> {
        self.recorder.documents.parse(text)
    }
}

impl StepScope<'_> {
    fn step_output(&self, id: &StepId) -> Result<Cow<'_, Value>, Absent> {
        let plan = self.execution.plan;
        let missing = || Absent::Missing { known: self.finished_steps() };
        let step = plan.by_id(id).ok_or_else(missing)?;
        if let Some((entry, output)) = self.entry(step) {
            if let Some(mock) = entry.missing_output() {
                return Err(Absent::Simulated(mock));
            }
            let is_visible_inside = || step.block().is_some_and(|it| it.shows_output_inside());
            if entry.status.is_finished() || is_visible_inside() {
                return Ok(self.recorder.look_into(output));
            }
        }
        if let Some(mock) = self.mocked_steps().find(|(mocked, _)| *mocked == id) {
            return Ok(Cow::Borrowed(mock.1));
        }
        let mut around = plan.ancestors(step).filter_map(|block| self.entry(block));
        Err(around
            .find_map(|(entry, _)| entry.missing_output())
            .map_or_else(missing, Absent::Simulated))
    }

    /// That of the innermost `try` that has caught one. In a test of one step, it is a mock's.
    fn caught_error(&self) -> Option<Cow<'_, Value>> {
        let Execution { plan, setup, .. } = self.execution;
        let recorded = plan.ancestors(self.step).find_map(|block| {
            let output = match self.entry(block) {
                Some((entry, output)) => entry.chosen.as_ref().map(|_| &**output),
                None => setup.mocks.outputs.get(&block.id),
            };
            output?.get(CAUGHT).map(Cow::Borrowed)
        });
        recorded.or_else(|| {
            let (id, mock) =
                setup.mocks.errors.first_key_value().filter(|_| setup.only.is_some())?;
            Some(Cow::Owned(json!(StepError { node_id: Some(id.clone()), ..mocked_error(mock) })))
        })
    }

    fn entry(&self, step: &PlanStep) -> Option<(&Entry, &Payload)> {
        self.recorder.get(&self.frame.address_of(step)?)
    }

    /// In a test of one step, the other steps' outputs come from mocks.
    fn mocked_steps(&self) -> impl Iterator<Item = (&StepId, &Value)> {
        let setup = self.execution.setup;
        let mocked = setup.mocks.steps().filter(|_| setup.only.is_some());
        mocked.filter_map(|(_, id)| Some((id, setup.mocks.find(id, 0)?.ok()?)))
    }

    /// The mock without which a block that the step refers to lacks part of its output.
    pub fn missing_mock(&self) -> Option<StepId> {
        self.step.roots().find_map(|root| match root {
            Root::Step(id) => self.entry(self.execution.plan.by_id(id)?)?.0.needs_mock.clone(),
            _ => None,
        })
    }

    fn finished_steps(&self) -> Vec<String> {
        let has_ended =
            |step: &&PlanStep| self.entry(step).is_some_and(|it| it.0.status.is_finished());
        let ran = self.execution.plan.steps().iter().filter(has_ended).map(|step| &step.id);
        let mocked = self.mocked_steps().map(|(id, _)| id);
        let mut known: Vec<_> = ran.chain(mocked).map(StepId::to_string).collect();
        known.sort();
        known
    }
}

impl Entry {
    /// For a step that a dry run gave no output, the mock that would give it one.
    pub(crate) fn missing_output(&self) -> Option<StepId> {
        (self.status == StepStatus::Skipped
            || (self.status == StepStatus::Simulated && self.output.is_null()))
        .then(|| self.needs_mock.clone().unwrap_or_else(|| self.id()))
    }
}
