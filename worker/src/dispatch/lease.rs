//! A run's hold on its lease: the only way in which its results reach Redis.

use flumen_model::protocol::TenantId;
use flumen_store::{Claimed, Commit, Hold, Transition, Writer};
use parking_lot::Mutex;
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
    Abandon(Hold),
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
    tenant: TenantId,
    writer: Mutex<Writer>,
    /// Taken when the run is let go.
    line: Option<Line>,
}

impl Lease {
    pub(super) fn new(claimed: &Claimed, line: Line) -> Self {
        Self { tenant: claimed.tenant, writer: Mutex::new(claimed.writer()), line: Some(line) }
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
        let commit = self.writer.lock().commit(chunk, transition);
        if let Some(line) = &self.line {
            line.send(Message::Commit(Outgoing { commit, tenant: self.tenant, effects, confirm }))
                .ok();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(line) = &self.line {
            line.send(Message::Abandon(self.writer.get_mut().hold.clone())).ok();
        }
    }
}
