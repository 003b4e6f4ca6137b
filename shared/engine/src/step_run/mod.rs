//! One step in one pass: rendering its options, its attempts, and recording how it ended.

mod attempts;
mod closing;
mod effects;
mod pausing;

use flumen_model::json_text::JsonText;
use flumen_model::measure::Measure;
use flumen_model::payload::Payload;
use flumen_model::protocol::{self, MockError, StepError, StepErrorCode, StepId, StepStatus};
use flumen_model::workflow::{Condition, StepType, Unresolved, credentials};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::frame::Frame;
use crate::journal::EffectStatus;
use crate::memory::Rendered;
use crate::recorder::Recorder;
use crate::scope::StepScope;
use crate::walk::{Interruption, yield_once};
use crate::{Entry, Execution, Failure, FinishedWrite, PlanStep, StandIn, StepCall};

/// Results without side effects wait for the next commit, up to this much.
const MAX_UNCOMMITTED_BYTES: usize = 64 << 10;
const JSON_BODY: &str = "json";

/// Why a step gave no output of its own.
pub(crate) enum Fault {
    Interrupted(Interruption),
    /// It would have touched the world, and the host did not let it.
    Simulated,
    /// Like `Simulated`, and the host has worked out this output.
    Predicted(Payload),
    /// It gets this output without running.
    Mocked(Payload),
    /// It needs the output of this simulated step.
    NeedsMock(StepId),
}

impl From<Interruption> for Fault {
    fn from(interruption: Interruption) -> Self {
        Self::Interrupted(interruption)
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Interruption::Failed(failure).into()
    }
}

impl From<StepError> for Fault {
    fn from(error: StepError) -> Self {
        Failure::from(error).into()
    }
}

/// For options that do not decode, because a reference gave the wrong type.
impl From<protocol::Error> for Fault {
    fn from(error: protocol::Error) -> Self {
        let option = error.path.map(|path| format!("options.{path}: ")).unwrap_or_default();
        StepError::new(StepErrorCode::TypeMismatch, format!("{option}{}", error.message)).into()
    }
}

pub(crate) struct StepRun<'a> {
    pub execution: &'a Execution<'a>,
    pub step: &'a PlanStep,
    pub frame: &'a Frame<'a>,
    /// As an earlier turn left it, or new.
    pub entry: Entry,
    /// What the step did in an earlier try of the run, or of a block around it.
    pub inherited: Option<Box<Entry>>,
    /// A write of this step that the store remembers by its key.
    pub finished_write: Option<FinishedWrite>,
    /// An earlier turn left it under way.
    was_open: bool,
    /// That turn may have sent its side effect, and did not record the answer.
    was_in_flight: bool,
    /// It counts the step's rendered options as the run's memory.
    pub rendered: Option<Rendered<'a>>,
    /// An `http` step's `json`, if it was rendered straight to text.
    pub json_text: Option<JsonText>,
    input_bytes: usize,
    /// The input is counted in the recorder's `open_bytes`.
    is_input_open: bool,
}

impl<'a> StepRun<'a> {
    pub fn new(execution: &'a Execution<'a>, step: &'a PlanStep, frame: &'a Frame<'a>) -> Self {
        let recorder = execution.recorder.lock();
        let journal = recorder.journal();
        let earlier = journal.position(&step.address(&frame.path)).map(|at| journal.at(at));
        let new_entry = || Entry::new(step, &frame.path, execution.host.now_ms());
        let (entry, inherited) = match earlier.filter(|entry| entry.step_type == step.step_type) {
            None => (new_entry(), None),
            Some(open) if !open.is_inherited => (open.clone(), None),
            Some(inherited) => (new_entry().remembering(inherited), Some(inherited.clone().into())),
        };
        let was_open = earlier.is_some_and(|it| !it.is_inherited && !it.status.is_finished());
        Self {
            was_open,
            was_in_flight: was_open
                && entry.status == StepStatus::Running
                && entry.may_have_acted(),
            execution,
            step,
            frame,
            entry,
            inherited,
            finished_write: None,
            rendered: None,
            json_text: None,
            input_bytes: 0,
            is_input_open: false,
        }
    }

    pub async fn run(mut self) -> Result<(), Interruption> {
        if self.frame.abandoned.is_some_and(CancellationToken::is_cancelled) {
            if !self.was_open {
                return Err(Interruption::Abandoned);
            }
            // A block closes the steps that are under way inside it.
            if let (None, Err(abandoned)) = (self.step.block(), self.check_abandoned()) {
                return self.close(Err(abandoned.into()));
            }
        }
        let execution = self.execution;
        let pass = self.frame.path.last().copied().unwrap_or_default();
        let result = match execution.setup.mocks.find(&self.step.id, pass) {
            Some(mock) => {
                // The step is shown with the input that it would have used, if that can be rendered.
                if self.render().is_ok() && mock.is_ok() {
                    // A dry run's later reads see a mocked write as they see a simulated one.
                    self.execution.host.stand_in(&StepCall { is_mocked: true, ..self.call() });
                }
                Err(mock.map_or_else(
                    |error| mocked_error(error).into(),
                    |it| Fault::Mocked(it.clone().into()),
                ))
            }
            None => self.try_each_attempt().await,
        };
        // A real call takes a while, in which the other branches and passes begin theirs.
        if result.is_err()
            && self.step.has_side_effect
            && self.frame.abandoned.is_some()
            && execution.host.skips_pauses()
        {
            yield_once().await;
        }
        let depth = self.frame.path.len();
        self.close(result)?;
        execution.report_memory();
        if execution.recorder.lock().uncommitted_bytes > MAX_UNCOMMITTED_BYTES {
            execution.commit(depth).await;
        }
        Ok(())
    }

    /// Also keeps the options, without credentials, as the entry's input.
    fn render(&mut self) -> Result<Value, Fault> {
        if self.step.block().is_some_and(|block| !block.needs_options(self)) {
            return Ok(Value::Null);
        }
        let mut recorder = self.execution.recorder.lock();
        let scope = self.scope(&recorder);
        let with_text = (self.step.step_type == StepType::Http)
            .then(|| self.step.options.render_option_as_text(JSON_BODY, &scope));
        // Its depth is only an upper bound, which must not be what fails the step.
        let max_depth = self.execution.setup.limits.max_json_depth;
        let with_text = with_text.flatten().filter(|(_, text)| text.measure().depth <= max_depth);
        let (options, json_text) = match (&self.frame.part_input, with_text) {
            (Some(input), _) => (input.options.clone(), None),
            (None, Some((others, text))) => (others.into(), Some(text)),
            (None, None) => {
                (self.step.options.render(&scope).map_err(|gap| self.explain(gap, &scope))?, None)
            }
        };
        let measure = Measure::of(&options);
        let memory = measure.parsed_bytes() + json_text.as_ref().map_or(0, |it| it.as_str().len());
        let measure = json_text.as_ref().map_or(measure, |text| measure.around(text.measure()));
        self.release_input(&mut recorder);
        self.check_size(
            "The step's input",
            measure,
            recorder.recorded_bytes() + recorder.open_bytes,
        )?;
        recorder.open_bytes += measure.bytes;

        let mut input = options.clone();
        for credential in credentials::redact_input(self.step.step_type, &mut input) {
            recorder.scrubber.hide(&credential);
        }
        let mut input = match (input, &json_text) {
            (Value::Object(others), Some(text)) => {
                Payload::object_with_text(others, JSON_BODY, text)
            }
            (input, _) => Payload::measured(input, measure),
        };
        self.json_text = json_text;
        let unknown = self.entry.effect.as_mut().filter(|it| it.status == EffectStatus::Unknown);
        // The record cannot tell whether a hidden link or secret was the same in an earlier turn.
        let is_first_render = self.input_bytes == 0;
        let may_differ = unknown.is_some()
            && is_first_render
            && recorder.scrubber.find_in_payload(&input).is_some();
        recorder.scrubber.scrub_payload(&mut input);
        input.compact();
        if let Some(effect) = unknown {
            effect.has_other_input |= may_differ || input != self.entry.input;
        }
        (self.entry.input, self.input_bytes, self.is_input_open) = (input, measure.bytes, true);
        drop(recorder);
        self.rendered = Some(self.execution.memory.count_rendered(memory));
        self.execution.report_memory();
        Ok(options)
    }

    pub fn evaluate(&self, condition: &Condition) -> Result<bool, Fault> {
        self.evaluate_in(self.frame, condition)
    }

    pub fn evaluate_in(&self, frame: &Frame<'_>, condition: &Condition) -> Result<bool, Fault> {
        let recorder = self.execution.recorder.lock();
        let scope = StepScope { frame, ..self.scope(&recorder) };
        condition.evaluate(&scope).map_err(|gap| self.explain(gap, &scope))
    }

    /// Renders the options of a step inside this one again, and records nothing.
    pub fn render_other(&self, step: &PlanStep, frame: &Frame<'_>) -> Result<Value, Fault> {
        let recorder = self.execution.recorder.lock();
        let scope = StepScope { step, frame, ..self.scope(&recorder) };
        step.options.render(&scope).map_err(|gap| self.explain(gap, &scope))
    }

    fn scope<'r>(&self, recorder: &'r Recorder) -> StepScope<'r>
    where
        'a: 'r,
    {
        let Self { execution, step, frame, .. } = *self;
        let key_generation = self.entry.effect.unwrap_or_default().generation;
        StepScope { execution, recorder, step, frame, key_generation }
    }

    fn explain(&self, gap: Unresolved, scope: &StepScope<'_>) -> Fault {
        let mut error = match gap {
            Unresolved::NeedsMock(step) => return Fault::NeedsMock(step),
            Unresolved::Failed(error) => error,
        };
        if error.code == StepErrorCode::ReferenceMissing {
            if let Some(step) = scope.missing_mock() {
                return Fault::NeedsMock(step);
            }
            if self.execution.setup.only.is_some() {
                error.message.push_str(
                    " In a test of one step, other steps' outputs come from `mocks`, and the \
                     trigger's from `payload`.",
                );
            }
        }
        error.into()
    }

    pub fn decode<Options: DeserializeOwned>(&self, options: Value) -> Result<Options, Fault> {
        Ok(protocol::arguments::decode(options)?)
    }

    fn call(&self) -> StepCall<'_> {
        StepCall {
            step: self.step,
            loop_path: &self.frame.path,
            input: &self.entry.input,
            is_mocked: false,
        }
    }

    /// Ends the step if the host has a stand-in for it.
    pub fn ask_host(&self) -> Result<(), Fault> {
        match self.execution.host.stand_in(&self.call()) {
            None => Ok(()),
            Some(StandIn::Output(output)) => Err(Fault::Mocked(output)),
            Some(StandIn::Failure(failure)) => Err(failure.into()),
            Some(StandIn::Simulated) => Err(Fault::Simulated),
        }
    }

    /// Records the step as under way.
    pub fn record_running(&mut self) {
        self.entry.status = StepStatus::Running;
        let mut recorder = self.execution.recorder.lock();
        let progress = |entry: &Entry| (entry.status, entry.attempts, entry.effect);
        let recorded = recorder.journal().get(&self.entry.address());
        // Writing it again would pass for progress in a run that keeps killing workers.
        if !recorded.is_some_and(|recorded| {
            progress(recorded) == progress(&self.entry)
                && (&recorded.output, &recorded.chosen, &recorded.subscription)
                    == (&self.entry.output, &self.entry.chosen, &self.entry.subscription)
        }) {
            self.release_input(&mut recorder);
            recorder.record(self.entry.clone(), self.execution.setup);
        }
    }

    /// Awaits slow work without side effects. The step is not recorded meanwhile, since it could
    /// simply run again, but it is shown if the run ends first.
    pub async fn unrecorded<T>(&self, work: impl Future<Output = T>) -> T {
        struct ShowIfDropped<'r>(Option<&'r StepRun<'r>>);
        impl Drop for ShowIfDropped<'_> {
            fn drop(&mut self) {
                if let Some(run) = self.0 {
                    run.execution.recorder.lock().cut_short.push(run.entry.clone());
                }
            }
        }
        self.execution.recorder.lock().compact(self.frame.path.len());
        let mut guard = ShowIfDropped(Some(self));
        let result = work.await;
        guard.0.take();
        result
    }

    fn release_input(&mut self, recorder: &mut Recorder) {
        if std::mem::take(&mut self.is_input_open) {
            recorder.open_bytes -= self.input_bytes;
        }
    }
}

pub(crate) fn mocked_error(error: &MockError) -> StepError {
    let message = format!("The step was taken to fail with {}, by `mockErrors`.", error.code);
    StepError {
        details: error.details.clone().map(Box::new),
        ..StepError::new(error.code, message)
    }
}
