//! Going through a plan's steps, and working out a run's output.

use flumen_model::protocol::{StepError, StepId, StepStatus};
use flumen_model::workflow::{OnError, StepType};
use flumen_store::Outcome;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tracing::Instrument;

use super::ledger::Ledger;
use super::scope::View;
use super::{Call, Execution, Frame, PlanStep};

/// Why the steps after this one do not run.
#[derive(Debug)]
pub(crate) enum Halt {
    /// A router or loop around the step may still carry on, by `onError`.
    Failed(StepError),
    /// The run ends here, whatever is around the step.
    Ended(Option<StepError>),
    /// Another pass of the loop has failed.
    Abandoned,
    LeaseLost,
}

impl Halt {
    pub(super) fn into_error(self) -> Option<StepError> {
        match self {
            Self::Failed(error) => Some(error),
            Self::Ended(error) => error,
            Self::Abandoned | Self::LeaseLost => None,
        }
    }
}

impl Execution {
    pub(super) async fn walk(&self) -> Result<(), Halt> {
        let frame = Frame::default();
        match &self.only {
            None => self.run_steps(&self.plan.steps, &frame).await,
            Some(only) => self.run_only(only, self.plan.steps.iter().collect(), &frame).await,
        }
    }

    pub fn run_steps<'a>(
        &'a self,
        steps: &'a [PlanStep],
        frame: &'a Frame<'a>,
    ) -> BoxFuture<'a, Result<(), Halt>> {
        async move {
            for step in steps {
                // A long loop of steps that never wait must not keep other runs off the thread.
                tokio::task::coop::consume_budget().await;
                if let Some(ended) = self.recorded_end(step, frame) {
                    ended?;
                    continue;
                }
                let span = tracing::info_span!("step", otel.name = %step.id, step.r#type = step.step_type.name());
                Call::new(self, step, frame).run().instrument(span).await?;
            }
            Ok(())
        }
        .boxed()
    }

    fn recorded_end(&self, step: &PlanStep, frame: &Frame<'_>) -> Option<Result<(), Halt>> {
        let ledger = self.ledger.lock();
        let entry = ledger
            .journal()
            .get(&step.id, &frame.path)
            .filter(|entry| entry.step_type == step.step_type)?;
        match (entry.status, &entry.error) {
            (StepStatus::Running | StepStatus::Waiting | StepStatus::Cancelled, _) => None,
            (StepStatus::Failed, Some(error)) if step.on_error == OnError::Fail => {
                let node_id = error.node_id.clone().or_else(|| Some(step.id.clone()));
                Some(Err(Halt::Failed(StepError { node_id, ..error.clone() })))
            }
            _ => Some(Ok(())),
        }
    }

    /// Descends to the tested step. Each loop on the way gives its first item, or its mock's `item`.
    fn run_only<'a>(
        &'a self,
        only: &'a StepId,
        steps: Vec<&'a PlanStep>,
        frame: &'a Frame<'a>,
    ) -> BoxFuture<'a, Result<(), Halt>> {
        async move {
            let containers = self.plan.places.get(only).map_or(&[][..], |place| &place.containers);
            let Some(step) =
                steps.into_iter().find(|step| step.id == *only || containers.contains(&step.id))
            else {
                return Ok(());
            };
            if step.id == *only {
                return self.run_steps(std::slice::from_ref(step), frame).await;
            }
            let first_item = || {
                let options = step.options.render(&View {
                    execution: self,
                    ledger: &self.ledger.lock(),
                    frame,
                });
                options.ok()?.get("items")?.get(0).cloned()
            };
            let item = self
                .mocks
                .get(&step.id)
                .and_then(|mock| mock.get("item").cloned())
                .or_else(first_item);
            match step.step_type {
                StepType::Loop => {
                    let item = item.unwrap_or_default();
                    self.run_only(
                        only,
                        step.children().collect(),
                        &frame.enter(&step.id, 0, &item, None),
                    )
                    .await
                }
                _ => self.run_only(only, step.children().collect(), frame).await,
            }
        }
        .boxed()
    }

    pub fn has_begun(&self, steps: &[PlanStep], frame: &Frame<'_>) -> bool {
        let ledger = self.ledger.lock();
        steps.iter().any(|step| ledger.journal().get(&step.id, &frame.path).is_some())
    }

    /// The output of the last of `steps`, or the mock that it lacks.
    pub fn last_output(&self, steps: &[PlanStep], frame: &Frame<'_>) -> Result<Value, StepId> {
        let ledger = self.ledger.lock();
        let Some(position) =
            steps.last().and_then(|last| ledger.journal().position(&last.id, &frame.path))
        else {
            return Ok(Value::Null);
        };
        let entry = ledger.journal().at(position);
        match entry.status {
            StepStatus::Simulated | StepStatus::Skipped => {
                Err(ledger.missing_mock(position).unwrap_or(&entry.id).clone())
            }
            _ => Ok(ledger.output(position).clone()),
        }
    }

    pub(super) fn conclude(&self, mut error: Option<StepError>) -> Outcome {
        let mut ledger = self.ledger.lock();
        ledger.close();
        if let Some(error) = &mut error {
            ledger.scrubber.scrub_text(&mut error.message);
        }
        let chosen = match (&self.only, &self.plan.workflow.definition.settings.output_node) {
            (Some(id), _) => newest_value(&ledger, id).map(|value| ("auto", id, value)),
            (None, Some(id)) => newest_value(&ledger, id).map(|value| ("explicit", id, value)),
            (None, None) => None,
        };
        let last = || {
            self.plan.outermost.iter().rev().find_map(|id| {
                let entry = ledger.journal().get(id, &[])?;
                // Its branch's steps have been looked at already.
                let stands_aside =
                    entry.step_type == StepType::Router && entry.status == StepStatus::Succeeded;
                value_of(entry).filter(|_| !stands_aside).map(|value| ("auto", id, value))
            })
        };
        let Some((how, id, value)) = chosen.or_else(last) else {
            return Outcome { error, ..Outcome::default() };
        };
        let output = serde_json::value::to_raw_value(value).expect("a JSON value can be written");
        Outcome { output: Some(output), source: Some(format!("{how}:{id}")), error }
    }
}

fn newest_value<'a>(ledger: &'a Ledger, id: &StepId) -> Option<&'a Value> {
    let passes = ledger.journal().entries().filter(|entry| entry.id == *id);
    passes
        .filter_map(|entry| Some((&entry.loop_path, value_of(entry)?)))
        .max_by_key(|(path, _)| *path)
        .map(|(_, value)| value)
}

/// A router stands for its branch's last step.
fn value_of(entry: &flumen_store::Entry) -> Option<&Value> {
    let mut value = Some(&entry.output).filter(|_| entry.status.is_finished())?;
    if entry.step_type == StepType::Router && value.get("branchIndex").is_some() {
        while value.get("branchIndex").is_some() && value.get("branch").is_some() {
            value = value.get("output")?;
        }
    }
    Some(value).filter(|value| !value.is_null() && value.as_str() != Some(""))
}
