//! Decide, commit, act: the one way in which a step has a side effect.

use flumen_model::payload::Payload;

use super::{Fault, StepRun};
use crate::journal::EffectStatus;
use crate::{Attempt, Delivery, Effect, Failure};

const CONFLICT: u16 = 409;

impl StepRun<'_> {
    /// Makes one attempt. The journal says that it may have happened before it can happen.
    pub async fn perform_effect(&mut self, effect: Effect) -> Result<Payload, Fault> {
        self.ask_host()?;
        self.check_for_paid_alternative().await?;
        let (host, setup) = (self.execution.host, self.execution.setup);
        let _turn = match host.wait_for_turn(&effect) {
            Some(wait) => Some(self.unless_abandoned(self.unrecorded(wait)).await?),
            None => None,
        };
        self.yield_to_drain().await?;

        let (before, sent_at_ms) = (self.entry.effect.unwrap_or_default(), host.now_ms());
        self.entry.effect = Some(before.sending(sent_at_ms));
        self.record_running();
        self.execution.commit(self.frame.path.len()).await;
        // The commit may have sat through an outage.
        if host.is_draining() || self.check_abandoned().is_err() {
            self.entry.effect = Some(before);
            self.record_running();
            self.check_abandoned()?;
            self.yield_to_drain().await?;
        }

        // The host turns the options into bytes, and holds only those while it waits.
        self.rendered = Some(self.execution.memory.count_rendered(self.input_bytes));
        self.execution.report_memory();
        let key = self.entry.address().effect_key(setup.effect_root, before.generation);
        self.finished_write = matches!(effect, Effect::Member { .. }).then(|| key.clone());
        let mut failure =
            match host.perform(effect, Attempt { key, timeout: self.step.timeout }).await {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
        let is_listed = (self.step.retry.as_ref().zip(failure.http_status()))
            .is_some_and(|(retry, status)| retry.on.contains(&status));
        if is_listed && failure.http_status() == Some(CONFLICT) {
            // The workflow's author knows that this receiver means "still working on it".
            failure.delivery = Delivery::Unknown;
        }
        self.entry.effect = Some(before.after(&failure, sent_at_ms));
        let is_retryable = failure.is_retryable || is_listed || self.is_key_conflict(&failure);
        Err(failure.retryable_if(is_retryable).into())
    }

    /// Receivers answer 409 to a key whose first call they are still working on.
    pub(super) fn is_key_conflict(&self, failure: &Failure) -> bool {
        failure.http_status() == Some(CONFLICT)
            && self.entry.effect.is_some_and(|effect| effect.status == EffectStatus::Unknown)
    }
}
