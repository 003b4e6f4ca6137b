//! The ways in which a step waits.

use std::convert::Infallible;
use std::future::pending;

use flumen_model::protocol::StepStatus;

use super::StepRun;
use crate::walk::Interruption;

impl StepRun<'_> {
    /// Records the step as waiting, unless an earlier turn has.
    pub fn record_waiting(&mut self, wake_at_ms: u64) {
        self.rendered = None;
        if self.entry.wake_at_ms.replace(wake_at_ms).is_none() {
            self.entry.status = StepStatus::Waiting;
            let mut recorder = self.execution.recorder.lock();
            self.release_input(&mut recorder);
            recorder.record(self.entry.clone(), self.execution.setup);
        }
    }

    /// Either this returns in time, or the run is parked and a later turn calls it again.
    pub async fn sleep_until(&self, wake_at_ms: u64) -> Result<(), Interruption> {
        let host = self.execution.host;
        if wake_at_ms <= host.now_ms() {
            return Ok(());
        }
        let _asleep = self.execution.sleepers.sleep(wake_at_ms, false);
        self.unless_abandoned(host.sleep_until(wake_at_ms)).await
    }

    /// The run is parked as soon as nothing else in it is busy.
    pub async fn park_until(&self, wake_at_ms: u64) -> Result<Infallible, Interruption> {
        let _asleep = self.execution.sleepers.sleep(wake_at_ms, true);
        self.unless_abandoned(pending()).await
    }

    /// A draining worker starts nothing slow: the run goes to another one from here.
    pub async fn yield_to_drain(&mut self) -> Result<(), Interruption> {
        if self.execution.host.is_draining() {
            self.rendered = None;
            self.park_until(0).await?;
        }
        Ok(())
    }

    pub(super) async fn unless_abandoned<T>(
        &self,
        wait: impl Future<Output = T>,
    ) -> Result<T, Interruption> {
        match self.frame.abandoned {
            Some(token) => token.run_until_cancelled(wait).await.ok_or(Interruption::Abandoned),
            None => Ok(wait.await),
        }
    }
}
