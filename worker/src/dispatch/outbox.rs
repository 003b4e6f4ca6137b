//! The commits that wait to be sent to one partition. Tenants take turns, and each run's commits
//! stay in order, also when they must wait for room in a tenant's quota.

use std::collections::VecDeque;
use std::time::Duration;

use flumen_model::protocol::{RunId, TenantId};
use flumen_store::LeaseId;
use foldhash::HashMap;
use tokio::time::Instant;

use super::lease::Outgoing;

const MAX_COMMITS: usize = 256;
const MAX_RENEWALS: usize = 2_000;
const MAX_COMMIT_BYTES: usize = 1 << 20;
/// Each try sends the whole commit again.
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Outbox {
    renewals: VecDeque<Outgoing>,
    queues: HashMap<TenantId, VecDeque<Outgoing>>,
    turns: VecDeque<TenantId>,
    /// For each run that found no room, that commit and its later ones.
    deferred: HashMap<RunId, Vec<Outgoing>>,
    out_of_room: HashMap<TenantId, OutOfRoom>,
}

struct OutOfRoom {
    runs: VecDeque<RunId>,
    next_try: Instant,
    /// The run whose commits are being tried again.
    trying: Option<RunId>,
    /// When one of its deferred commits was last accepted, or else the first was refused.
    since: Instant,
}

impl Outbox {
    pub fn push(&mut self, outgoing: Outgoing) {
        let queue = self.queues.entry(outgoing.tenant).or_default();
        if queue.is_empty() {
            self.turns.push_back(outgoing.tenant);
        }
        queue.push_back(outgoing);
    }

    pub fn renew(&mut self, tenant: TenantId, lease_id: &LeaseId) {
        self.renewals.push_back(Outgoing::renewal(tenant, lease_id));
    }

    /// A run whose last commit is deferred is no longer held, but it must keep its lease.
    pub fn renew_deferred(&mut self) {
        let firsts = self.deferred.values().filter_map(|commits| commits.first());
        self.renewals.extend(firsts.map(|it| Outgoing::renewal(it.tenant, &it.commit.lease_id)));
    }

    pub fn next_try(&self) -> Option<Instant> {
        self.out_of_room.values().map(|tenant| tenant.next_try).min()
    }

    pub fn tenants_out_of_room(&self) -> impl Iterator<Item = TenantId> {
        self.out_of_room.keys().copied()
    }

    pub fn take_batch(&mut self) -> Vec<Outgoing> {
        let mut batch: Vec<_> =
            self.renewals.drain(..self.renewals.len().min(MAX_RENEWALS)).collect();
        let (renewals, mut bytes) = (batch.len(), 0);
        for tenant in self.out_of_room.values_mut() {
            if tenant.next_try <= Instant::now() && bytes < MAX_COMMIT_BYTES {
                tenant.trying = tenant.runs.pop_front();
                let commits = tenant.trying.and_then(|run| self.deferred.remove(&run));
                batch
                    .extend(commits.into_iter().flatten().inspect(|it| bytes += it.commit.bytes()));
            }
        }
        // However large those were, each tenant's turn still comes.
        let mut bytes = 0;
        while batch.len() - renewals < MAX_COMMITS
            && bytes < MAX_COMMIT_BYTES
            && let Some(outgoing) = self.next_in_turn()
        {
            match self.deferred.get_mut(&outgoing.commit.lease_id.run) {
                Some(earlier) => earlier.push(outgoing),
                None => {
                    bytes += outgoing.commit.bytes();
                    batch.push(outgoing);
                }
            }
        }
        batch
    }

    fn next_in_turn(&mut self) -> Option<Outgoing> {
        let tenant = self.turns.pop_front()?;
        let queue = self.queues.get_mut(&tenant)?;
        let outgoing = queue.pop_front();
        if queue.is_empty() {
            self.queues.remove(&tenant);
        } else {
            self.turns.push_back(tenant);
        }
        outgoing
    }

    pub fn defer(&mut self, outgoing: Outgoing) {
        let (run, now) = (outgoing.commit.lease_id.run, Instant::now());
        let new = || OutOfRoom {
            runs: VecDeque::new(),
            next_try: now + TRY_AGAIN_AFTER,
            trying: None,
            since: now,
        };
        let tenant = self.out_of_room.entry(outgoing.tenant).or_insert_with(new);
        if tenant.trying.take_if(|trying| *trying == run).is_some() {
            tenant.next_try = now + TRY_AGAIN_AFTER;
        }
        let commits = self.deferred.entry(run).or_default();
        if commits.is_empty() {
            tenant.runs.push_back(run);
        }
        commits.push(outgoing);
    }

    /// Called after each call. Returns the first commit of each run whose tenant has had no room
    /// for `patience`, and forgets those runs.
    pub fn take_hopeless(&mut self, patience: Duration) -> Vec<Outgoing> {
        let mut hopeless = Vec::new();
        self.out_of_room.retain(|_, tenant| {
            if tenant.trying.take().is_some() {
                tenant.since = Instant::now();
            } else if tenant.since.elapsed() > patience {
                let runs = tenant.runs.drain(..).filter_map(|run| self.deferred.remove(&run));
                hopeless.extend(runs.filter_map(|commits| commits.into_iter().next()));
            }
            !tenant.runs.is_empty()
        });
        hopeless
    }
}
