//! One step in one pass: rendering its options, its attempts, and recording how it ended.

mod closing;
mod heir;
mod world;

use std::time::Duration;

use flumen_model::duration::millis;
use flumen_model::protocol::{
    self, ErrorCode, StepError, StepErrorCode, StepId, StepStatus, arguments,
};
use flumen_model::workflow::{Condition, Root, StepType, Unresolved, credentials};
use flumen_store::Entry;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ledger::{ENTRY_BYTES, Measure};
use super::scope::View;
use super::{Execution, Frame, Halt, PlanStep};
use crate::outbound::Failure;
use crate::steps;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(3_600);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);
/// Results without side effects wait for the next commit, up to this much.
const MOST_UNSENT_BYTES: usize = 256 * 1024;

/// Why a step gave no output.
pub(crate) enum Fault {
    Failed(Failure),
    /// It would have touched the world, and this is no live run.
    Simulated,
    /// It gets this output without running.
    Mocked(Value),
    /// It needs the output of this simulated step.
    Skipped(StepId),
    /// A step inside it, or something outside, has stopped it.
    Halted(Halt),
}

impl Fault {
    /// A failure that another attempt would only repeat.
    pub fn permanent(error: StepError) -> Self {
        Self::Failed(Failure { error, retry_after: None, permanent: true })
    }

    pub fn passing(error: StepError) -> Self {
        Self::Failed(Failure { error, retry_after: None, permanent: false })
    }
}

impl From<Halt> for Fault {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

impl From<protocol::Error> for Fault {
    fn from(error: protocol::Error) -> Self {
        Self::permanent(StepError::new(StepErrorCode::Internal, error.message))
    }
}

pub(crate) struct Call<'a> {
    pub execution: &'a Execution,
    pub step: &'a PlanStep,
    pub frame: &'a Frame<'a>,
    /// As an earlier turn at the run left it, or new.
    pub entry: Entry,
    /// The mock without which a router's or loop's output is incomplete.
    pub missing_mock: Option<StepId>,
    /// The key of a write that left a marker in the store.
    pub marked_effect: Option<String>,
    input_bytes: usize,
}

impl<'a> Call<'a> {
    pub(super) fn new(execution: &'a Execution, step: &'a PlanStep, frame: &'a Frame<'a>) -> Self {
        let open = execution
            .ledger
            .lock()
            .journal()
            .get(&step.id, &frame.path)
            .filter(|entry| entry.step_type == step.step_type)
            .cloned();
        let entry = open.unwrap_or_else(|| {
            Entry::new(step.id.clone(), step.step_type, frame.path.clone(), execution.now_ms())
        });
        Self {
            execution,
            step,
            frame,
            entry,
            missing_mock: None,
            marked_effect: None,
            input_bytes: 0,
        }
    }

    pub(super) async fn run(mut self) -> Result<(), Halt> {
        self.check_abandoned()?;
        let result = match self.execution.mocks.get(&self.step.id) {
            Some(mock) => {
                // Shown with what it would have used, where that can be worked out.
                self.render().ok();
                Err(Fault::Mocked(mock.clone()))
            }
            None => self.try_each_attempt().await,
        };
        let execution = self.execution;
        self.close(result)?;
        if execution.ledger.lock().unsent_bytes > MOST_UNSENT_BYTES {
            execution.commit().await?;
        }
        Ok(())
    }

    async fn try_each_attempt(&mut self) -> Result<Value, Fault> {
        if let Some(error) = self.standing_failure() {
            return Err(Fault::permanent(error));
        }
        let attempts = self.step.retry.map_or(1, |retry| retry.attempts);
        loop {
            if let (Some(_), Some(wake_at_ms)) = (self.entry.error.take(), self.entry.wake_at_ms) {
                self.sleep_until(wake_at_ms).await?;
                (self.entry.wake_at_ms, self.entry.attempts) = (None, self.entry.attempts + 1);
            }
            let options = self.render_as_heir()?;
            if let Some(output) = self.unchanged_result() {
                return Ok(output);
            }
            match steps::perform(self, options).await {
                Err(Fault::Failed(failure))
                    if !failure.permanent && self.entry.attempts < attempts && self.is_real() =>
                {
                    let wake_at_ms =
                        self.execution.now_ms() + millis(self.backoff(failure.retry_after));
                    self.entry.error = Some(failure.error);
                    self.note_waiting(wake_at_ms);
                }
                result => return result,
            }
        }
    }

    /// Doubles with each attempt, and is spread by up to a quarter so that runs do not return together.
    fn backoff(&self, retry_after: Option<Duration>) -> Duration {
        let first = self
            .step
            .retry
            .and_then(|retry| retry.backoff)
            .map_or(FIRST_BACKOFF, |backoff| backoff.0);
        let doubled = first
            .saturating_mul(2_u32.saturating_pow(self.entry.attempts - 1))
            .min(LONGEST_BACKOFF.max(first));
        doubled.max(retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER))
            + doubled.mul_f64(rand::random_range(0.0..0.25))
    }

    /// Also keeps the options, without credentials, as the entry's input.
    fn render(&mut self) -> Result<Value, Fault> {
        if self.step.step_type == StepType::Router {
            return Ok(Value::Null);
        }
        let mut ledger = self.execution.ledger.lock();
        let view = View { execution: self.execution, ledger: &ledger, frame: self.frame };
        let options = self
            .step
            .options
            .render(&view)
            .map_err(|gap| self.explain(gap, &view, self.step.options.roots()))?;
        let measure = Measure::of(&options);
        ledger.open_bytes -= std::mem::take(&mut self.input_bytes);
        self.check_size("The step's input", measure, ledger.recorded_bytes + ledger.open_bytes)?;
        ledger.open_bytes += measure.bytes;
        let mut input = options.clone();
        for credential in credentials::redact_input(self.step.step_type, &mut input) {
            ledger.scrubber.hide(&credential);
        }
        ledger.scrubber.scrub(&mut input);
        (self.entry.input, self.input_bytes) = (input, measure.bytes);
        Ok(options)
    }

    pub fn evaluate(&self, condition: &Condition) -> Result<bool, Fault> {
        let ledger = self.execution.ledger.lock();
        let view = View { execution: self.execution, ledger: &ledger, frame: self.frame };
        condition.evaluate(&view).map_err(|gap| self.explain(gap, &view, condition.roots()))
    }

    fn explain<'r>(
        &self,
        gap: Unresolved,
        view: &View<'_>,
        roots: impl Iterator<Item = &'r Root>,
    ) -> Fault {
        let mut error = match gap {
            Unresolved::NeedsMock(step) => return Fault::Skipped(step),
            Unresolved::Failed(error) => error,
        };
        if error.code == StepErrorCode::ReferenceMissing {
            if let Some(step) = view.missing_mock(roots) {
                return Fault::Skipped(step);
            }
            if self.execution.only.is_some() {
                error.message.push_str(" In a test of one step, other steps' outputs come from `mocks`, and the trigger's from `payload`.");
            }
        }
        Fault::permanent(error)
    }

    /// Reads rendered options, in which a reference may have given the wrong type.
    pub fn decode<Options: DeserializeOwned>(&self, options: Value) -> Result<Options, Fault> {
        arguments::decode(options).map_err(|error| {
            let place = error.path.map(|path| format!("options.{path}: ")).unwrap_or_default();
            Fault::permanent(StepError::new(
                StepErrorCode::TypeMismatch,
                format!("{place}{}", error.message),
            ))
        })
    }

    /// Shows the step as under way. Its input is left for the entry that closes it, but for a
    /// loop's, which a retry needs even if the loop is never closed.
    pub fn note_running(&mut self) {
        self.entry.status = StepStatus::Running;
        let mut ledger = self.execution.ledger.lock();
        let earlier = ledger.journal().get(&self.entry.id, &self.entry.loop_path);
        // Writing it again would pass for progress in a run that keeps killing workers.
        let is_noted = |earlier: &Entry| {
            (earlier.status, earlier.attempts, &earlier.output)
                == (self.entry.status, self.entry.attempts, &self.entry.output)
        };
        if !earlier.is_some_and(is_noted) {
            let withheld = (self.step.step_type != StepType::Loop).then(|| self.entry.input.take());
            ledger.record(self.entry.clone(), ENTRY_BYTES, None);
            if let Some(input) = withheld {
                self.entry.input = input;
            }
        }
    }

    pub fn note_waiting(&mut self, wake_at_ms: u64) {
        if self.entry.wake_at_ms.replace(wake_at_ms).is_none() {
            self.entry.status = StepStatus::Waiting;
            self.execution.ledger.lock().record(
                self.entry.clone(),
                ENTRY_BYTES + self.input_bytes,
                None,
            );
        }
    }

    fn check_abandoned(&self) -> Result<(), Halt> {
        if self.frame.abandoned.is_some_and(|token| token.is_cancelled()) {
            Err(Halt::Abandoned)
        } else {
            Ok(())
        }
    }
}

/// Calls the store until it answers. A lost lease or a drain ends the wait from outside.
pub(crate) async fn patiently<T, Calling>(call: impl Fn() -> Calling) -> protocol::Result<T>
where
    Calling: Future<Output = protocol::Result<T>>,
{
    loop {
        match call().await {
            Err(error) if error.code == ErrorCode::Unavailable => {
                tokio::time::sleep(Duration::from_millis(200)).await
            }
            result => return result,
        }
    }
}
