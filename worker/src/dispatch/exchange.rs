//! One partition's loop: it sends queued commits, renews leases and claims runs for free slots.
//!
//! There is one call in flight at a time and no timer before it, so an idle worker adds no wait and
//! a busy one shares each round trip among hundreds of runs.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use flumen_model::protocol::{ErrorCode, Partition, RunId, TenantId};
use flumen_store::{ClaimRequest, ExchangeReply, LeaseId};
use foldhash::HashMap;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use super::capacity::{Capacity, Reservation, Slot};
use super::lease::{Assignment, ExchangeSender, Lease, LeaseExpiry, Message, Outgoing};
use super::sweeper::Alarm;
use crate::Services;
use crate::actors::Actors;
use crate::metrics::METRICS;

const MAX_CLAIMS: usize = 128;
const MAX_COMMITS: usize = 256;
const MAX_COMMIT_BYTES: usize = 4 << 20;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(200);

pub(super) struct Exchange {
    partition: Partition,
    services: Arc<Services>,
    capacity: Capacity,
    actors: Actors,
    sender: ExchangeSender,
    messages: mpsc::UnboundedReceiver<Message>,
    alarm: Alarm,
    lease: Duration,
    held: HashMap<RunId, HeldRun>,
    held_by_tenant: HashMap<TenantId, usize>,
    outbox: VecDeque<Outgoing>,
    next_renewal: Instant,
    may_have_work: bool,
}

struct HeldRun {
    tenant: TenantId,
    lease_id: LeaseId,
    renewed: Instant,
    _slot: Slot,
    /// Dropping it stops the run's task.
    _holding: oneshot::Sender<()>,
}

impl Exchange {
    pub fn new(
        partition: Partition,
        services: Arc<Services>,
        capacity: Capacity,
        actors: Actors,
    ) -> Self {
        let (sender, messages) = mpsc::unbounded_channel();
        Self {
            lease: services.store.settings().lease.0,
            partition,
            services,
            capacity,
            actors,
            sender,
            messages,
            alarm: Alarm::default(),
            held: HashMap::default(),
            held_by_tenant: HashMap::default(),
            outbox: VecDeque::new(),
            next_renewal: Instant::now(),
            may_have_work: false,
        }
    }

    pub fn sender(&self) -> ExchangeSender {
        self.sender.clone()
    }

    pub fn alarm(&self) -> Alarm {
        self.alarm.clone()
    }

    /// Returns once the worker is draining and has released all of its runs.
    pub async fn run(mut self) {
        let sender = self.sender();
        let _hints = self
            .services
            .store
            .watch_for_work(self.partition, move || drop(sender.send(Message::Work)));
        let (capacity, draining) = (self.capacity.clone(), self.services.draining.clone());
        loop {
            // Runs that are ready on this thread add their commits first.
            tokio::task::yield_now().await;
            while let Ok(message) = self.messages.try_recv() {
                self.receive(message);
            }
            self.queue_renewals();
            let freed = capacity.freed();
            let is_draining = draining.is_cancelled();
            let has_commits = !self.outbox.is_empty();
            let reservation = (!is_draining && (self.may_have_work || has_commits))
                .then(|| self.reserve())
                .flatten();
            if has_commits || reservation.is_some() {
                self.exchange(reservation).await;
            } else if is_draining && self.held.is_empty() {
                return;
            } else {
                tokio::select! {
                    biased;
                    Some(message) = self.messages.recv() => self.receive(message),
                    () = freed, if self.may_have_work => {}
                    () = sleep_until(self.next_renewal), if !self.held.is_empty() => {}
                    () = draining.cancelled(), if !is_draining => {}
                }
            }
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Work => self.may_have_work = true,
            Message::Abandon(lease_id) => drop(self.forget(&lease_id)),
            Message::Commit(outgoing) => {
                // Free the slot now, so that the call that carries this last commit can claim
                // another run.
                if !outgoing.commit.transition.keeps_lease() {
                    self.forget(&outgoing.commit.lease_id);
                }
                self.outbox.push_back(outgoing);
            }
        }
    }

    fn forget(&mut self, lease_id: &LeaseId) -> Option<HeldRun> {
        let Entry::Occupied(entry) = self.held.entry(lease_id.run) else { return None };
        let held = (entry.get().lease_id.token == lease_id.token).then(|| entry.remove())?;
        if let Entry::Occupied(mut count) = self.held_by_tenant.entry(held.tenant) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        Some(held)
    }

    /// Renews the leases that no commit has renewed lately. Most runs finish before they need this.
    fn queue_renewals(&mut self) {
        let now = Instant::now();
        if now < self.next_renewal {
            return;
        }
        let age = (self.lease / 5).min(Duration::from_secs(1));
        self.next_renewal = now + age;
        for held in self.held.values_mut().filter(|held| held.renewed + age <= now) {
            held.renewed = now;
            self.outbox.push_back(Outgoing {
                commit: held.lease_id.renewal(),
                tenant: held.tenant,
                effects: Vec::new(),
                confirm: None,
            });
        }
    }

    fn reserve(&self) -> Option<Reservation> {
        // Other partitions must find slots while this call is in flight.
        let divisor = if self.services.store.partition_count() > 1 { 2 } else { 1 };
        self.capacity.reserve(self.capacity.free().div_ceil(divisor).min(MAX_CLAIMS))
    }

    fn take_batch(&mut self) -> Vec<Outgoing> {
        let mut bytes = 0;
        let fits = |outgoing: &&Outgoing| {
            let has_room = bytes < MAX_COMMIT_BYTES;
            bytes += outgoing.commit.bytes();
            has_room
        };
        let count = self.outbox.iter().take(MAX_COMMITS).take_while(fits).count();
        self.outbox.drain(..count).collect()
    }

    async fn exchange(&mut self, reservation: Option<Reservation>) {
        let batch = self.take_batch();
        let claim_request = ClaimRequest {
            wanted: reservation.as_ref().map_or(0, Reservation::len),
            free_slots: self.capacity.free(),
            accepts_suspect: self.capacity.accepts_suspect(),
            held: &self.held_by_tenant,
        };
        let store = &self.services.store;
        let call = store.prepare_exchange(
            self.partition,
            batch.iter().map(|outgoing| &outgoing.commit),
            &claim_request,
        );
        let (sent_at, exchanged) = loop {
            let sent_at = Instant::now();
            match store.exchange(&call).await {
                Ok(exchanged) => break (sent_at, exchanged),
                Err(error) if error.code == ErrorCode::Unavailable => {
                    sleep(PAUSE_AFTER_ERROR).await
                }
                Err(error) => {
                    tracing::error!(%error, commits = batch.len(), "Redis refused a commit; its runs are left to their leases");
                    for outgoing in batch {
                        self.forget(&outgoing.commit.lease_id);
                    }
                    self.may_have_work = false;
                    return sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        };
        METRICS.exchange_seconds.observe(sent_at.elapsed().as_secs_f64());
        self.confirm_commits(batch, &exchanged, sent_at);
        if let Some(due_in) = exchanged.soonest_timer {
            self.alarm.ring_in(due_in);
        }
        if let Some(reservation) = reservation {
            // Runs that could not be taken now wait for the next commit or sweep.
            self.may_have_work = exchanged.has_claimable_runs && !exchanged.claimed.is_empty();
            self.start(exchanged, reservation, sent_at);
        }
    }

    fn confirm_commits(
        &mut self,
        batch: Vec<Outgoing>,
        exchanged: &ExchangeReply,
        sent_at: Instant,
    ) {
        let lease_ms = self.services.store.settings().lease.millis();
        let expiry =
            LeaseExpiry { ends: sent_at + self.lease, ends_ms: exchanged.now_ms + lease_ms };
        for (Outgoing { commit, tenant, effects, confirm }, accepted) in
            batch.into_iter().zip(&exchanged.accepted)
        {
            if !accepted {
                if self.forget(&commit.lease_id).is_some() {
                    METRICS.leases_lost.inc();
                    tracing::debug!(run_id = %commit.lease_id.run, "the run is no longer this worker's");
                }
                continue;
            }
            for key in effects {
                self.services.store.release_effect(tenant, key);
            }
            if let Some(confirm) = confirm {
                confirm.send(expiry).ok();
                self.held.entry(commit.lease_id.run).and_modify(|held| held.renewed = sent_at);
            }
        }
    }

    fn start(&mut self, exchanged: ExchangeReply, mut reservation: Reservation, sent_at: Instant) {
        let (now_ms, claimed_at) = (exchanged.now_ms, Instant::now());
        let mut assignments = Vec::with_capacity(exchanged.claimed.len());
        for claimed in exchanged.claimed {
            let Some(slot) = reservation.fill_one() else { break };
            // This worker's earlier lease on the run expired unnoticed, and it has claimed the run
            // again.
            if let Some(earlier) = self.held.get(&claimed.lease_id.run) {
                self.forget(&earlier.lease_id.clone());
            }
            let (holding, lost) = oneshot::channel();
            let (tenant, lease_id) = (claimed.tenant, claimed.lease_id.clone());
            self.held.insert(
                lease_id.run,
                HeldRun { tenant, lease_id, renewed: sent_at, _slot: slot, _holding: holding },
            );
            *self.held_by_tenant.entry(tenant).or_default() += 1;
            assignments.push(Assignment {
                lease: Lease::new(&claimed, self.sender()),
                claimed,
                lost,
                now_ms,
                claimed_at,
            });
        }
        if exchanged.is_suspect {
            self.try_alone(assignments);
        } else {
            self.actors.assign(assignments);
        }
    }

    fn try_alone(&self, suspect: Vec<Assignment>) {
        let (capacity, actors, max_wait) = (self.capacity.clone(), self.actors.clone(), self.lease);
        let others_finished = capacity.isolate(max_wait);
        tokio::spawn(async move {
            others_finished.await;
            for assignment in &suspect {
                tracing::warn!(run_id = %assignment.claimed.lease_id.run, "trying a run alone: several workers died holding it");
            }
            actors.assign(suspect);
            capacity.end_isolation(max_wait).await;
        });
    }
}
