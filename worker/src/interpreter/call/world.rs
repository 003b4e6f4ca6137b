//! Where a step meets the world: side effects, reads, sleeps and signals.

use std::fmt::Write;
use std::future::pending;
use std::time::Duration;

use flumen_model::protocol::StepStatus;
use flumen_model::workflow::steps::code;
use flumen_store::Effect;
use serde_json::Value;
use tokio::time::Instant;

use super::{Call, Fault};
use crate::dispatch::LeaseExpiry;
use crate::interpreter::{Execution, Halt, World};

impl Execution {
    /// Returns once all that is recorded is in Redis, under a lease that still holds.
    pub(super) async fn commit(&self) -> Result<Option<LeaseExpiry>, Halt> {
        loop {
            let confirmed = {
                let (chunk, effects) = self.ledger.lock().take_unsent();
                let Some(lease) = &self.lease else { return Ok(None) };
                lease.commit(chunk, effects)
            };
            let term = confirmed.await.map_err(|_| Halt::LeaseLost)?;
            // The process may have been frozen since Redis answered.
            if Instant::now() < term.ends {
                return Ok(Some(term));
            }
        }
    }
}

impl Call<'_> {
    /// A preview is no run: it is neither retried nor handed back.
    pub(super) fn is_real(&self) -> bool {
        !matches!(self.execution.world, World::Preview(_))
    }

    /// Decide, commit, act: call it right before a side effect, and again before repeating one.
    pub async fn begin_effect(&mut self) -> Result<Effect, Fault> {
        self.require_live()?;
        loop {
            self.yield_to_drain().await?;
            self.note_running();
            let term = self.execution.commit().await?.ok_or(Fault::Simulated)?;
            // The commit may have sat through an outage.
            if !self.execution.services.draining.is_cancelled() {
                self.check_abandoned()?;
                return Ok(Effect { key: self.effect_key(), not_after_ms: term.ends_ms });
            }
        }
    }

    /// The same for every attempt, on every worker, and in a retry from the failed step.
    fn effect_key(&self) -> String {
        let mut key = format!("{}.{}", self.execution.effect_root, self.step.id);
        for pass in &self.frame.path {
            write!(key, ".{pass}").ok();
        }
        key
    }

    /// Outside a live run, ends a step that would send, pay or wait.
    pub fn require_live(&self) -> Result<(), Fault> {
        match &self.execution.world {
            World::Live => Ok(()),
            World::DryRun => Err(Fault::Simulated),
            World::Preview { .. } => Err(self.recorded_answer(false).unwrap_or(Fault::Simulated)),
        }
    }

    /// In a preview, a step that reads or computes gives what it gave then, if it is asked the same.
    pub fn recall(&self) -> Result<(), Fault> {
        let World::Preview(past) = &self.execution.world else { return Ok(()) };
        let source_in = |workflow: &'_ flumen_model::workflow::Workflow| {
            workflow
                .definition
                .find(self.step.id.as_str())
                .and_then(code::source)
                .map(str::to_owned)
        };
        let is_same_code = self.step.source.is_none()
            || past.workflow.as_deref().and_then(source_in)
                == source_in(&self.execution.plan.workflow);
        self.recorded_answer(true).filter(|_| is_same_code).map_or(Ok(()), Err)
    }

    /// A failure is repeated only for the same input: another request may well have succeeded.
    fn recorded_answer(&self, needs_same_input: bool) -> Option<Fault> {
        let World::Preview(past) = &self.execution.world else { return None };
        let position = past.ledger.journal().position(&self.step.id, &self.frame.path)?;
        let entry = Some(past.ledger.journal().at(position))
            .filter(|entry| entry.step_type == self.step.step_type)?;
        let is_same_input = entry.input == self.entry.input;
        match (entry.status, &entry.error) {
            (StepStatus::Succeeded, _) if is_same_input || !needs_same_input => {
                Some(Fault::Mocked(past.ledger.output(position).clone()))
            }
            (StepStatus::Failed, Some(error)) if is_same_input => {
                Some(Fault::permanent(error.clone()))
            }
            _ => None,
        }
    }

    /// A draining worker starts nothing slow: the run goes to another one from here.
    pub async fn yield_to_drain(&self) -> Result<(), Halt> {
        if self.is_real() && self.execution.services.draining.is_cancelled() {
            self.leave_until(0).await?;
        }
        Ok(())
    }

    /// Either comes back in time, or the run leaves the worker and a later turn calls it again.
    pub async fn sleep_until(&self, wake_at_ms: u64) -> Result<(), Halt> {
        let left = Duration::from_millis(wake_at_ms.saturating_sub(self.execution.now_ms()));
        if left.is_zero() {
            return Ok(());
        }
        let _sleep = self.execution.strands.sleep(wake_at_ms, false);
        self.unless_abandoned(tokio::time::sleep(left)).await
    }

    /// The run leaves the worker as soon as nothing else in it is busy.
    pub async fn leave_until(&self, wake_at_ms: u64) -> Result<std::convert::Infallible, Halt> {
        let _sleep = self.execution.strands.sleep(wake_at_ms, true);
        self.unless_abandoned(pending()).await
    }

    async fn unless_abandoned<T>(&self, wait: impl Future<Output = T>) -> Result<T, Halt> {
        match self.frame.abandoned {
            Some(abandoned) => abandoned.run_until_cancelled(wait).await.ok_or(Halt::Abandoned),
            None => Ok(wait.await),
        }
    }

    /// The data of the oldest signal of this name that no other wait has taken.
    pub fn take_signal(&mut self, name: &str) -> Option<Value> {
        let mut ledger = self.execution.ledger.lock();
        let mut signals = self.execution.signals.iter().enumerate();
        let (index, signal) = signals
            .find(|(index, signal)| signal.name == name && !ledger.taken_signals.contains(index))?;
        ledger.taken_signals.insert(index);
        self.entry.signal = Some(index);
        Some(signal.data.clone())
    }

    /// Signals are read with the claim, so only up to then is it known that none came.
    pub fn signals_known_until_ms(&self) -> u64 {
        self.execution.claimed_ms
    }
}
