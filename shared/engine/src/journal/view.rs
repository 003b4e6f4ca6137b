//! A journal as callers see it.

use flumen_model::protocol::{CallOutcome, Completeness, StepError, StepRecord, StepStatus};
use jiff::Timestamp;
use serde_json::Value;

use super::{EffectStatus, Entry, Journal};

impl Journal {
    /// A run that was ended from outside had no worker to close its open steps, so they are shown
    /// as cancelled at `ended_at_ms`.
    pub fn into_steps(self, ended_at_ms: Option<u64>) -> Vec<StepRecord> {
        let own = self.entries.into_iter().filter(|entry| !entry.is_inherited);
        own.map(|entry| entry.into_record(ended_at_ms)).collect()
    }

    pub fn completeness(&self) -> Completeness {
        let skipped = || self.entries().filter(|entry| entry.status == StepStatus::Skipped);
        let mut needs_mocks = Vec::new();
        for mock in skipped().filter_map(|entry| entry.needs_mock.as_ref()) {
            if !needs_mocks.contains(mock) {
                needs_mocks.push(mock.clone());
            }
        }
        Completeness { complete: skipped().next().is_none(), needs_mocks }
    }

    /// The details of a run's error, which are stored only with the step that failed.
    pub fn details_of(&self, run_error: &StepError) -> Option<Box<Value>> {
        let errors = self.entries().filter_map(|entry| Some((entry, entry.error.as_ref()?)));
        let mut same = errors.filter(|(entry, error)| {
            error.message == run_error.message && Some(entry.id()) == run_error.node_id
        });
        same.find_map(|(_, error)| error.details.clone())
    }
}

impl Entry {
    fn into_record(self, ended_at_ms: Option<u64>) -> StepRecord {
        let (status, duration_ms) = match ended_at_ms.filter(|_| !self.status.is_finished()) {
            Some(at_ms) => (StepStatus::Cancelled, at_ms.saturating_sub(self.started_at_ms)),
            None => (self.status, self.duration_ms),
        };
        let outcome = match self.effect.map(|effect| effect.status) {
            _ if status == StepStatus::Running => None,
            Some(EffectStatus::Unknown) => Some(CallOutcome::Unknown),
            Some(EffectStatus::Refused) => Some(CallOutcome::Refused),
            Some(EffectStatus::NotSent) | None => None,
        };
        StepRecord {
            id: self.id(),
            uid: self.uid,
            step_type: self.step_type.name().into(),
            status,
            iteration: self.loop_path.last().copied(),
            loop_path: self.loop_path,
            attempts: self.attempts,
            input: self.input,
            output: self.output,
            error: self.error,
            outcome,
            started_at: timestamp(self.started_at_ms),
            duration_ms,
            reason: self.reason,
            logs: self.logs,
        }
    }
}

pub fn timestamp(millis: u64) -> Timestamp {
    let millis = i64::try_from(millis).ok();
    millis.and_then(|millis| Timestamp::from_millisecond(millis).ok()).unwrap_or(Timestamp::MAX)
}
