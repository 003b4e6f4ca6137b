//! A run's hold on its lease: the only way in which its results reach Redis.

use std::sync::atomic::{AtomicUsize, Ordering};

use flumen_shared::protocol::{RunId, TenantId};
use flumen_shared::store::{Claimed, Commit, LeaseToken, Transition};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

/// A claimed run on its way to being executed.
pub(crate) struct Assignment {
    pub claimed: Claimed,
    pub lease: Lease,
    /// Completes when Redis has refused the lease's token.
    pub lost: oneshot::Receiver<()>,
    /// Redis's time at the claim.
    pub now_ms: u64,
    pub claimed_at: Instant,
}

/// Until when no other worker can have the run.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    /// Counted from before the call was sent, so it errs on the early side.
    pub ends: Instant,
    /// By Redis's clock.
    pub ends_ms: u64,
}

pub(super) type Line = mpsc::UnboundedSender<Message>;

pub(super) enum Message {
    Commit(Outgoing),
    /// The run's task has gone without a word, so its lease must be left to lapse.
    Abandon(RunId, LeaseToken),
    /// There may be runs to claim.
    Work,
}

pub(super) struct Outgoing {
    pub commit: Commit,
    pub tenant: TenantId,
    /// The effects whose results are in this commit.
    pub effects: Vec<String>,
    pub confirm: Option<oneshot::Sender<Term>>,
}

pub(crate) struct Lease {
    run: RunId,
    tenant: TenantId,
    token: LeaseToken,
    chunks: AtomicUsize,
    /// Taken when the run is let go.
    line: Option<Line>,
}

impl Lease {
    pub(super) fn new(claimed: &Claimed, line: Line) -> Self {
        let chunks = AtomicUsize::new(claimed.chunks());
        Self {
            run: claimed.id,
            tenant: claimed.tenant,
            token: claimed.token,
            chunks,
            line: Some(line),
        }
    }

    /// Queues the chunk at once, behind earlier ones. The answer is an error if the lease is lost.
    pub fn commit(&self, chunk: String, effects: Vec<String>) -> oneshot::Receiver<Term> {
        let (confirm, confirmed) = oneshot::channel();
        self.send(chunk, Transition::PROGRESS, effects, Some(confirm));
        confirmed
    }

    /// Ends or parks the run.
    pub fn let_go(mut self, chunk: String, effects: Vec<String>, transition: Transition) {
        self.send(chunk, transition, effects, None);
        self.line = None;
    }

    fn send(
        &self,
        chunk: String,
        transition: Transition,
        effects: Vec<String>,
        confirm: Option<oneshot::Sender<Term>>,
    ) {
        let chunks_before =
            self.chunks.fetch_add(usize::from(!chunk.is_empty()), Ordering::Relaxed);
        let commit = Commit { run: self.run, token: self.token, chunks_before, chunk, transition };
        if let Some(line) = &self.line {
            line.send(Message::Commit(Outgoing { commit, tenant: self.tenant, effects, confirm }))
                .ok();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(line) = &self.line {
            line.send(Message::Abandon(self.run, self.token)).ok();
        }
    }
}
