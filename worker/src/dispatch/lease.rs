//! A worker's lease on a run. All of the run's results reach Redis through it.

use flumen_budget::{Budget, Grant};
use flumen_engine::{FinishedWrite, JournalUpdate};
use flumen_model::protocol::TenantId;
use flumen_store::{Claimed, Clock, Commit, HandedOff, LeaseId, Transition, Writer};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

const UNCOUNTED_COMMIT_BYTES: usize = 16 << 10;

/// A claimed run on its way to being executed.
pub(crate) struct Assignment {
    pub claimed: Claimed,
    pub lease: Lease,
    /// As of the claim.
    pub clock: Clock,
}

/// When a lease expires. Until then, no other worker can claim the run.
#[derive(Clone, Copy)]
pub(crate) struct LeaseExpiry {
    /// Counted from before the call was sent, so it errs on the early side.
    pub ends: Instant,
    /// The expiry by Redis's clock.
    pub ends_ms: u64,
    /// The commit went beyond the tenant's quota, so its other runs wait for this one.
    pub is_overdrawn: bool,
}

pub(super) type ExchangeSender = mpsc::UnboundedSender<Message>;

#[expect(clippy::large_enum_variant, reason = "nearly every message is a commit")]
pub(super) enum Message {
    Commit(Outgoing),
    /// The run's task ended without releasing its lease, so stop renewing it and let it expire.
    Abandon(LeaseId),
    HandedOff(HandedOff),
    /// Runs are arriving, so this worker should offer its free slots.
    Demand,
    /// There may be runs to claim.
    Work,
    /// Whether some of them are suspects.
    Suspects(bool),
}

pub(super) struct Outgoing {
    pub commit: Commit,
    pub tenant: TenantId,
    /// The effects whose results are in this commit.
    pub effects: Vec<FinishedWrite>,
    pub confirm: Option<oneshot::Sender<LeaseExpiry>>,
    _memory: Option<Grant<TenantId>>,
}

impl Outgoing {
    pub fn renewal(tenant: TenantId, lease_id: &LeaseId) -> Self {
        Self::unconfirmed(tenant, lease_id.renewal())
    }

    pub fn unconfirmed(tenant: TenantId, commit: Commit) -> Self {
        Self { commit, tenant, effects: Vec::new(), confirm: None, _memory: None }
    }
}

pub(crate) struct Lease {
    tenant: TenantId,
    writer: Mutex<Writer>,
    memory: Budget<TenantId>,
    /// `None` once the lease is released.
    sender: Option<ExchangeSender>,
}

impl Lease {
    pub(super) fn new(
        claimed: &mut Claimed,
        clock: Clock,
        sender: ExchangeSender,
        memory: Budget<TenantId>,
    ) -> Self {
        let writer = Mutex::new(claimed.writer(clock));
        Self { tenant: claimed.tenant, writer, memory, sender: Some(sender) }
    }

    /// Queues the update at once, behind earlier ones. The answer is an error if the lease is lost.
    pub fn commit(&self, update: JournalUpdate) -> oneshot::Receiver<LeaseExpiry> {
        let (confirm, confirmed) = oneshot::channel();
        self.send(update, Transition::PROGRESS, Some(confirm));
        confirmed
    }

    /// Sends the last commit, which finishes or parks the run and gives up the lease.
    pub fn release(&mut self, update: JournalUpdate, transition: Transition) -> &Writer {
        self.send(update, transition, None);
        self.sender = None;
        self.writer.get_mut()
    }

    fn send(
        &self,
        update: JournalUpdate,
        transition: Transition,
        confirm: Option<oneshot::Sender<LeaseExpiry>>,
    ) {
        let JournalUpdate { chunk, finished_writes: effects, subscriptions } = update;
        let commit = self.writer.lock().commit(chunk, &subscriptions, transition);
        let (tenant, bytes) = (self.tenant, commit.bytes());
        let _memory = (bytes > UNCOUNTED_COMMIT_BYTES).then(|| self.memory.charge(tenant, bytes));
        if let Some(sender) = &self.sender {
            sender
                .send(Message::Commit(Outgoing { commit, tenant, effects, confirm, _memory }))
                .ok();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(sender) = &self.sender {
            sender.send(Message::Abandon(self.writer.get_mut().lease_id.clone())).ok();
        }
    }
}
