//! What a worker writes to a run that it holds.

use std::sync::Arc;

use super::packed::PackedRun;
use super::run_data::Position;
use super::run_meta::RunMeta;
use super::{Clock, outcome, unreadable};
use crate::Args;
use flumen_engine::{Outcome, SubscriptionChange};
use flumen_model::protocol::{Result, RunId};

/// Random, because a counter would repeat after a failover.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeaseToken(pub(super) [u8; 16]);

impl LeaseToken {
    pub(super) fn mint() -> Self {
        let mut text = [0; 16];
        hex::encode_to_slice(rand::random::<[u8; 8]>(), &mut text).expect("the sizes match");
        Self(text)
    }

    pub(super) fn read(text: &str) -> Result<Self> {
        text.as_bytes().try_into().map(Self).map_err(|_| unreadable::<Self>())
    }
}

pub(super) struct StoredMeta {
    pub text: String,
    pub parsed: RunMeta,
}

/// Identifies one lease on one run. It also carries the run's metadata and order, so that the
/// script need not read them for each commit.
#[derive(Clone)]
pub struct LeaseId {
    pub run: RunId,
    pub token: LeaseToken,
    pub(super) meta: Arc<StoredMeta>,
    /// When the run was accepted, in microseconds.
    pub order: u64,
}

impl LeaseId {
    pub fn is_same(&self, other: &Self) -> bool {
        (self.run, self.token) == (other.run, other.token)
    }

    /// It dissolves the run's group, so groups have only runs that are quick or keep committing.
    pub fn renewal(&self) -> Commit {
        Commit {
            lease_id: self.clone(),
            previous_chunk: None,
            chunk: None,
            subscriptions: String::new(),
            transition: Transition::PROGRESS,
            run_bytes: 0,
            packed: None,
        }
    }
}

/// Numbers a held run's chunks, so that Redis takes each once and in order.
pub struct Writer {
    pub lease_id: LeaseId,
    pub(super) chunks: Position,
    pub(super) last_written: Option<usize>,
    pub(super) run_bytes: usize,
    /// Set for as long as the run can stay in its group.
    pub(super) packed: Option<PackedRun>,
    pub(super) clock: Clock,
}

impl Writer {
    /// `chunk` is a JSON list of entries, or nothing.
    pub fn commit(
        &mut self,
        chunk: String,
        subscriptions: &[SubscriptionChange],
        transition: Transition,
    ) -> Commit {
        let line = |change: &SubscriptionChange| match change {
            SubscriptionChange::Open(subscription) => format!("+{subscription}\n"),
            SubscriptionChange::Withdraw(subscription) => format!("-{subscription}\n"),
        };
        let subscriptions: String = subscriptions.iter().map(line).collect();
        let previous_chunk = self.last_written;
        self.run_bytes += chunk.len();
        let chunk = (!chunk.is_empty()).then(|| {
            self.chunks = Position::after(self.chunks.count + 1, &chunk);
            self.last_written = Some(self.chunks.count);
            (self.chunks.count, chunk)
        });
        let (lease_id, run_bytes) = (self.lease_id.clone(), self.run_bytes);
        let packed = self.packed.take().filter(|_| subscriptions.is_empty());
        let packed = packed.and_then(|run| run.with_chunk(chunk.as_ref()));
        let packed = packed.and_then(|run| match &transition.0 {
            Kind::Progress => Some(self.packed.insert(run).clone()),
            Kind::Finish { result, spilled, error_code: None } if spilled.is_empty() => {
                run.succeeded(self.clock.now_ms(), lease_id.order, run_bytes + result.len(), result)
            }
            Kind::Finish { .. } | Kind::Park { .. } => None,
        });
        Commit { lease_id, previous_chunk, chunk, subscriptions, transition, run_bytes, packed }
    }
}

pub struct Commit {
    pub lease_id: LeaseId,
    pub transition: Transition,
    /// The number of the last chunk written under this token.
    previous_chunk: Option<usize>,
    chunk: Option<(usize, String)>,
    /// As `change_subscriptions` in `lua/includes/subscriptions.lua` takes them.
    subscriptions: String,
    run_bytes: usize,
    /// The whole run after this commit, if its group can take the commit.
    pub(super) packed: Option<PackedRun>,
}

/// What happens to the run when the commit is applied.
pub struct Transition(Kind);

enum Kind {
    Progress,
    Park { wake_at_ms: u64, signals_seen: usize },
    Finish { result: String, spilled: String, error_code: Option<String> },
}

impl Transition {
    /// The run keeps running, and its lease is renewed.
    pub const PROGRESS: Self = Self(Kind::Progress);

    /// The run goes back to the queue, for any worker to claim.
    pub const REQUEUE: Self = Self(Kind::Park { wake_at_ms: 0, signals_seen: 0 });

    /// The run sleeps until `wake_at_ms`, or until it has more than `signals_seen` signals. If that
    /// time has passed, the run is queued at once for any worker to claim.
    pub fn park(wake_at_ms: u64, signals_seen: usize) -> Self {
        Self(Kind::Park { wake_at_ms, signals_seen })
    }

    pub fn finish(outcome: Outcome) -> Self {
        let error_code = outcome.error.as_ref().map(|error| error.code.to_string());
        let (result, spilled) = outcome::store(outcome);
        Self(Kind::Finish { result, spilled, error_code })
    }

    pub fn keeps_lease(&self) -> bool {
        matches!(self.0, Kind::Progress)
    }

    fn bytes(&self) -> usize {
        match &self.0 {
            Kind::Finish { result, spilled, .. } => result.len() + spilled.len(),
            Kind::Progress | Kind::Park { .. } => 0,
        }
    }
}

impl Commit {
    /// Ends the run in place of this commit, whose chunk is then never stored.
    pub fn into_failure(self, outcome: Outcome) -> Self {
        let run_bytes = self.run_bytes - self.chunk.as_ref().map_or(0, |(_, text)| text.len());
        Self {
            chunk: None,
            transition: Transition::finish(outcome),
            run_bytes,
            packed: None,
            ..self
        }
    }

    pub fn bytes(&self) -> usize {
        self.chunk.as_ref().map_or(0, |(_, text)| text.len()) + self.transition.bytes()
    }

    /// The stored outcome, if the run ends.
    pub(super) fn result(&self) -> Option<&str> {
        match &self.transition.0 {
            Kind::Finish { result, .. } => Some(result),
            Kind::Progress | Kind::Park { .. } => None,
        }
    }

    pub(super) fn write(&self, args: &mut Args) {
        let LeaseId { run, token, meta, order } = &self.lease_id;
        args.push_id(run.0).push(&token.0[..]).push(&meta.text);
        args.push_or_empty(self.previous_chunk);
        match &self.chunk {
            Some((number, text)) => args.push(number).push(text),
            None => args.push("").push(""),
        };
        args.push(&self.subscriptions);
        match &self.transition.0 {
            Kind::Progress => args.push("progress"),
            Kind::Park { wake_at_ms, signals_seen } => {
                args.push("park").push(order).push(wake_at_ms).push(signals_seen)
            }
            Kind::Finish { result, spilled, error_code } => {
                let status = if error_code.is_some() { "failed" } else { "succeeded" };
                let bytes = self.run_bytes + self.transition.bytes();
                let details = format!("{bytes} {}", error_code.as_deref().unwrap_or_default());
                args.push(status).push(order).push(result).push(spilled).push(details)
            }
        };
    }
}
