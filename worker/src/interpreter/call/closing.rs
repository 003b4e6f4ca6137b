//! Recording how a step ended, within the limits on what a run may hold.

use std::time::Duration;

use flumen_model::limits::describe_excess;
use flumen_model::protocol::{StepError, StepErrorCode, StepStatus};
use flumen_model::workflow::{OnError, StepType};
use serde_json::{Value, json};

use super::{Call, Fault};
use crate::interpreter::Halt;
use crate::interpreter::ledger::{ENTRY_BYTES, Measure};
use crate::metrics::METRICS;

/// A trigger, options and containers each wrap a few levels around a value that was within the limit.
const WRAPPING_DEPTH: usize = 10;

impl Call<'_> {
    pub(super) fn close(mut self, result: Result<Value, Fault>) -> Result<(), Halt> {
        let mut output_bytes = 0;
        let (status, halt) = match result {
            Ok(output) => {
                self.take_output(output, &mut output_bytes).map(|()| (StepStatus::Succeeded, None))
            }
            Err(Fault::Mocked(output)) => {
                self.take_output(output, &mut output_bytes).map(|()| (StepStatus::Mocked, None))
            }
            Err(fault) => Err(fault),
        }
        .or_else(|fault| self.take_fault(fault))?;

        let Self { execution, mut entry, missing_mock, marked_effect, input_bytes, .. } = self;
        (entry.status, entry.wake_at_ms) = (status, None);
        entry.duration_ms = execution.now_ms().saturating_sub(entry.started_at_ms);
        METRICS.count_step(entry.step_type, status, Duration::from_millis(entry.duration_ms));
        let bytes = ENTRY_BYTES
            + input_bytes
            + output_bytes
            + entry.logs.iter().map(String::len).sum::<usize>();
        let mut ledger = execution.ledger.lock();
        ledger.open_bytes -= input_bytes;
        if matches!(halt, Some(Halt::Ended(_))) {
            ledger.record_at_end(entry);
        } else {
            ledger.record(entry, bytes, missing_mock);
        }
        // A retry performs a failed step again, and must find the marker if the write did happen.
        if let Some(key) = marked_effect.filter(|_| status == StepStatus::Succeeded) {
            ledger.note_effect(key);
        }
        halt.map_or(Ok(()), Err)
    }

    fn take_output(&mut self, output: Value, bytes: &mut usize) -> Result<(), Fault> {
        let measure = Measure::of(&output);
        let most = self.execution.services.store.limits().max_step_output;
        if measure.bytes > most {
            let mut error =
                excess("The step's output", "maxStepOutput", format_args!("{most} bytes"));
            if self.step.step_type == StepType::Loop {
                error.message.push_str(
                    " All passes ran. End each with a `set` step that keeps only what is needed.",
                );
            }
            return Err(Fault::permanent(error));
        }
        let recorded_bytes = self.execution.ledger.lock().recorded_bytes;
        self.check_size("The step's output", measure, recorded_bytes + self.input_bytes)?;
        (self.entry.output, *bytes) = (output, measure.bytes);
        Ok(())
    }

    /// The step's status, and why the steps after it do not run.
    fn take_fault(&mut self, fault: Fault) -> Result<(StepStatus, Option<Halt>), Halt> {
        let blame = |error: StepError| StepError {
            node_id: error.node_id.or(Some(self.step.id.clone())),
            ..error
        };
        Ok(match fault {
            Fault::Failed(crate::outbound::Failure { error, .. })
            | Fault::Halted(Halt::Failed(error)) => {
                let goes_on = self.step.on_error == OnError::Continue;
                if goes_on {
                    self.entry.output =
                        json!({ "error": { "code": error.code, "message": error.message } });
                }
                self.entry.error = Some(error.clone());
                (StepStatus::Failed, (!goes_on).then(|| Halt::Failed(blame(error))))
            }
            Fault::Halted(Halt::Ended(error)) => {
                self.entry.error = error.clone();
                let status =
                    if error.is_some() { StepStatus::Failed } else { StepStatus::Succeeded };
                (status, Some(Halt::Ended(error.map(blame))))
            }
            Fault::Halted(Halt::Abandoned) => (StepStatus::Cancelled, Some(Halt::Abandoned)),
            Fault::Halted(Halt::LeaseLost) => return Err(Halt::LeaseLost),
            Fault::Simulated | Fault::Mocked(_) => (StepStatus::Simulated, None),
            Fault::Skipped(step) => {
                self.entry.reason = Some(format!(
                    "It needs the output of {step}, which was simulated. Give one in `mocks`: {{\"{step}\": …}}."
                ));
                self.missing_mock = Some(step);
                (StepStatus::Skipped, None)
            }
        })
    }

    pub(super) fn check_size(
        &self,
        subject: &str,
        measure: Measure,
        recorded_bytes: usize,
    ) -> Result<(), Fault> {
        let limits = self.execution.services.store.limits();
        if measure.depth > limits.max_json_depth + WRAPPING_DEPTH {
            return Err(Fault::permanent(excess(
                &format!("{subject}'s nesting"),
                "maxJsonDepth",
                limits.max_json_depth,
            )));
        }
        if recorded_bytes + measure.bytes > limits.max_run_record {
            // `onError` must not carry on from this one, since every later step would add more.
            let error = excess(
                "All that the run records",
                "maxRunRecord",
                format_args!("{} bytes", limits.max_run_record),
            );
            return Err(Halt::Ended(Some(error)).into());
        }
        Ok(())
    }
}

fn excess(subject: &str, limit: &str, value: impl std::fmt::Display) -> StepError {
    StepError::new(StepErrorCode::LimitExceeded, describe_excess(subject, limit, value))
}
