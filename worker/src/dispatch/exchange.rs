//! One partition's loop: it sends queued commits, renews leases, and gets runs for free slots.
//!
//! There is one call in flight at a time and no timer before it, so an idle worker adds no wait and
//! a busy one shares each round trip among hundreds of runs.

use std::sync::Arc;
use std::time::Duration;

use flumen_engine::Outcome;
use flumen_model::duration::Span;
use flumen_model::protocol::{ErrorCode, Partition, Result, StepError, StepErrorCode};
use flumen_store::{
    ClaimRequest, Claimed, Clock, CommitOutcome, ExchangeReply, HandedOff, Transition,
};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::capacity::{Capacity, Reservation};
use super::held::HeldRuns;
use super::lease::{Assignment, ExchangeSender, Lease, LeaseExpiry, Message, Outgoing};
use super::offer::Offer;
use super::outbox::Outbox;
use super::suspects::Suspicion;
use super::sweeper::Alarm;
use crate::Services;
use crate::actors::Actors;
use crate::metrics::METRICS;

const MAX_CLAIMS: usize = 128;
const ENOUGH_FOR_A_CALL: usize = 64;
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
    clock: Clock,
    held: HeldRuns,
    outbox: Outbox,
    offer: Offer,
    next_renewal: Instant,
    may_have_work: bool,
    may_have_suspects: bool,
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
            // The first reply sets it, and no run comes before that.
            clock: Clock::starting_at(0),
            held: HeldRuns::new(actors.clone()),
            partition,
            services,
            capacity,
            actors,
            sender,
            messages,
            alarm: Alarm::default(),
            outbox: Outbox::default(),
            offer: Offer::default(),
            next_renewal: Instant::now(),
            may_have_work: false,
            may_have_suspects: false,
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
        let sender = self.sender();
        let _hand_offs = (self.services.store).receive_hand_offs(self.partition, move |runs| {
            drop(sender.send(Message::HandedOff(runs)))
        });
        let (capacity, draining) = (self.capacity.clone(), self.services.draining.clone());
        loop {
            // Runs that are ready on this thread add their commits first, unless enough wait already.
            if self.messages.len() < ENOUGH_FOR_A_CALL {
                tokio::task::yield_now().await;
            }
            while let Ok(message) = self.messages.try_recv() {
                self.receive(message);
            }
            self.queue_renewals();
            let freed = capacity.freed();
            let is_draining = draining.is_cancelled();
            let mut batch = self.outbox.take_batch();
            let has_called = self.commit_groups(&mut batch).await;
            let reservation = (!is_draining && (self.may_have_work || !batch.is_empty()))
                .then(|| self.reserve())
                .flatten();
            let next_try =
                self.outbox.next_try().into_iter().chain(self.offer.last_arrival()).min();
            if !batch.is_empty() || reservation.is_some() {
                self.exchange(batch, reservation).await;
            } else if has_called {
                self.fail_hopeless_runs();
            } else if is_draining && self.held.is_empty() && next_try.is_none() {
                return;
            } else {
                tokio::select! {
                    biased;
                    Some(message) = self.messages.recv() => self.receive(message),
                    () = freed, if self.may_have_work => {}
                    () = sleep_until(self.next_renewal), if !self.held.is_empty() => {}
                    () = sleep_until(next_try.unwrap_or(self.next_renewal)), if next_try.is_some() => {}
                    () = draining.cancelled(), if !is_draining => {}
                }
            }
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Work => self.may_have_work = true,
            Message::HandedOff(handed_off) => self.take_over(handed_off),
            Message::Demand => self.offer.note_demand(),
            Message::Suspects(has_suspects) => self.may_have_suspects = has_suspects,
            Message::Abandon(lease_id) => _ = self.held.forget(&lease_id),
            Message::Commit(outgoing) => {
                // Free the slot now, so that the call that carries this last commit can claim
                // another run.
                if !outgoing.commit.transition.keeps_lease() {
                    self.held.forget(&outgoing.commit.lease_id);
                }
                self.outbox.push(outgoing);
            }
        }
    }

    /// Renews the leases that no commit has renewed lately. Most runs finish before they need this.
    fn queue_renewals(&mut self) {
        let now = Instant::now();
        if now < self.next_renewal {
            return;
        }
        let age = (self.lease / 5).min(Duration::from_secs(1));
        self.next_renewal = now + age;
        self.held.take_due(age).for_each(|(tenant, lease_id)| self.outbox.renew(tenant, lease_id));
        self.outbox.renew_deferred();
    }

    fn reserve(&self) -> Option<Reservation> {
        // Other partitions must find slots while this call is in flight.
        let divisor = if self.services.store.partition_count() > 1 { 2 } else { 1 };
        self.capacity.reserve(self.capacity.free().div_ceil(divisor).min(MAX_CLAIMS))
    }

    fn slots_to_offer(&self) -> usize {
        let Services { store, budgets, draining, .. } = &*self.services;
        // A hand-off cannot pass over a tenant, as a claim does.
        let is_constrained = budgets.is_memory_scarce() || self.outbox.next_try().is_some();
        if is_constrained || draining.is_cancelled() || !store.is_upgrade_finished() {
            return 0;
        }
        Offer::slots_to_offer(&self.capacity, store.partition_count())
    }

    /// Takes the commits that groups accept out of the batch. Returns whether it made a call.
    async fn commit_groups(&mut self, batch: &mut Vec<Outgoing>) -> bool {
        let (store, slots) = (&self.services.store, self.slots_to_offer());
        let slots = self.offer.is_due(slots).then_some(slots);
        let commits = batch.iter().map(|outgoing| (outgoing.tenant, &outgoing.commit));
        let call = store.prepare_group_commits(self.partition, commits, slots);
        if call.is_empty() && slots.is_none() {
            return false;
        }
        let (sent_at, reply) = send_until_answered(|| store.commit_groups(&call)).await;
        slots.into_iter().for_each(|slots| self.offer.note_sent(slots));
        let Ok(reply) = reply.inspect_err(|error| tracing::error!(%error, "cannot commit groups"))
        else {
            return true;
        };
        let expiry = self.note_reply(sent_at, reply.now_ms);
        let mut is_committed = reply.is_committed.into_iter();
        for outgoing in batch.extract_if(.., |_| is_committed.next() == Some(true)) {
            self.confirm(outgoing, expiry, sent_at);
        }
        self.may_have_work |= reply.has_claimable_runs;
        reply.soonest_timer.into_iter().for_each(|due_in| self.alarm.ring_in(due_in));
        true
    }

    async fn exchange(&mut self, batch: Vec<Outgoing>, reservation: Option<Reservation>) {
        let suspects = (self.may_have_suspects && reservation.is_some())
            .then(|| self.capacity.suspects().begin_claim(self.capacity.total()))
            .flatten();
        let mut passed_over = self.services.budgets.tenants_short_of_memory();
        passed_over.extend(self.outbox.tenants_out_of_room());
        let claim_request = ClaimRequest {
            wanted: reservation.as_ref().map_or(0, Reservation::len),
            free_slots: self.capacity.free(),
            suspects_held: suspects.as_ref().map_or(0, |claim| claim.held),
            suspects_allowed: suspects.as_ref().map_or(0, |claim| claim.allowed),
            held: &self.held.by_tenant,
            passed_over: &passed_over,
        };
        let store = &self.services.store;
        let call = store.prepare_exchange(
            self.partition,
            batch.iter().map(|outgoing| &outgoing.commit),
            &claim_request,
        );
        let (sent_at, exchanged) = match send_until_answered(|| store.exchange(&call)).await {
            (sent_at, Ok(exchanged)) => (sent_at, exchanged),
            (_, Err(error)) => {
                tracing::error!(%error, commits = batch.len(), "Redis refused a commit; its runs are left to their leases");
                for outgoing in batch {
                    self.held.stop(&outgoing.commit.lease_id);
                }
                self.fail_hopeless_runs();
                self.may_have_work = false;
                return sleep(PAUSE_AFTER_ERROR).await;
            }
        };
        let expiry = self.note_reply(sent_at, exchanged.now_ms);
        self.confirm_commits(batch, &exchanged.outcomes, expiry, sent_at);
        self.fail_hopeless_runs();
        if let Some(due_in) = exchanged.soonest_timer {
            self.alarm.ring_in(due_in);
        }
        if let Some(reservation) = reservation {
            // Runs that could not be taken now wait for the next commit or sweep.
            self.may_have_work = exchanged.has_claimable_runs && !exchanged.claimed.is_empty();
            let ExchangeReply { claimed, suspects: count, suspects_allowed, .. } = exchanged;
            if !claimed.is_empty() {
                self.offer.note_demand();
            }
            let suspicions = claimed.iter().take(count).filter_map(|claimed| {
                tracing::warn!(run_id = %claimed.lease_id.run, max_suspects = suspects_allowed, "trying a suspect: several workers died holding it");
                Some(suspects.as_ref()?.add(suspects_allowed))
            });
            let suspicions = suspicions.collect();
            self.start(claimed, reservation, suspicions, sent_at);
        }
    }

    fn take_over(&mut self, HandedOff { now_ms, mut runs }: HandedOff) {
        self.clock = self.clock.after_message(now_ms);
        self.offer.note_used(runs.len());
        METRICS.runs_handed_off.inc_by(runs.len() as u64);
        // A hand-off is a run's first lease, so a run that is here already has a newer one. If instead
        // a failover made the gateway send it twice, it is taken back when this short lease ends.
        runs.retain(|run| !self.held.contains(run.lease_id.run));
        // A tenth of the slots stays free for the tenants that hold few.
        let room = self.capacity.free().saturating_sub(self.capacity.total().div_ceil(10));
        let reservation = self.capacity.reserve(room.min(runs.len()));
        for mut claimed in runs.split_off(reservation.as_ref().map_or(0, Reservation::len)) {
            let back_to_queue =
                claimed.writer(self.clock).commit(String::new(), &[], Transition::REQUEUE);
            self.outbox.push(Outgoing::unconfirmed(claimed.tenant, back_to_queue));
        }
        if let Some(reservation) = reservation {
            self.start(runs, reservation, Vec::new(), Instant::now());
        }
    }

    /// Sets the clock by Redis's time, and returns when the leases that the call renewed will end.
    fn note_reply(&mut self, sent_at: Instant, now_ms: u64) -> LeaseExpiry {
        self.clock = self.clock.after_reply(now_ms, sent_at.into_std());
        let ends_ms = now_ms + self.services.store.settings().lease.millis();
        LeaseExpiry { ends: sent_at + self.lease, ends_ms, is_overdrawn: false }
    }

    fn confirm_commits(
        &mut self,
        batch: Vec<Outgoing>,
        outcomes: &[CommitOutcome],
        expiry: LeaseExpiry,
        sent_at: Instant,
    ) {
        for (outgoing, outcome) in batch.into_iter().zip(outcomes) {
            match outcome {
                CommitOutcome::Accepted => self.confirm(outgoing, expiry, sent_at),
                CommitOutcome::Overdrawn => {
                    self.confirm(outgoing, LeaseExpiry { is_overdrawn: true, ..expiry }, sent_at)
                }
                CommitOutcome::NoRoom => {
                    METRICS.commits_deferred.inc();
                    self.outbox.defer(outgoing);
                }
                CommitOutcome::LeaseLost if self.held.stop(&outgoing.commit.lease_id) => {
                    METRICS.leases_lost.inc();
                    tracing::debug!(run_id = %outgoing.commit.lease_id.run, "the run is no longer this worker's");
                }
                CommitOutcome::LeaseLost => {}
            }
        }
    }

    fn confirm(&mut self, outgoing: Outgoing, expiry: LeaseExpiry, sent_at: Instant) {
        let Outgoing { commit, tenant, effects, confirm, .. } = outgoing;
        for write in effects {
            self.services.store.release_write(tenant, write);
        }
        let Some(confirm) = confirm else { return };
        confirm.send(expiry).ok();
        self.held.note_commit(commit.lease_id.run, sent_at, commit.bytes() > 0);
    }

    /// A side effect whose result is dropped stays of unknown outcome, so a resume is safe.
    fn fail_hopeless_runs(&mut self) {
        let patience = self.services.quota_wait;
        for Outgoing { commit, tenant, .. } in self.outbox.take_hopeless(patience) {
            self.held.stop(&commit.lease_id);
            METRICS.runs_failed.inc();
            tracing::warn!(run_id = %commit.lease_id.run, %tenant, "a run failed for its tenant's storage quota");
            let message = format!(
                "The tenant's storage quota had no room for the run's results for {}. Make room or \
                 ask the operator for more, then retry it from the failed step.",
                Span::from(patience)
            );
            let error = Some(StepError::new(StepErrorCode::LimitExceeded, message));
            let failure = commit.into_failure(Outcome { error, ..Outcome::default() });
            self.outbox.push(Outgoing::unconfirmed(tenant, failure));
        }
    }

    /// The suspicions are those of the first runs.
    fn start(
        &mut self,
        runs: Vec<Claimed>,
        mut reservation: Reservation,
        suspicions: Vec<Suspicion>,
        sent_at: Instant,
    ) {
        let (mut suspicions, clock) = (suspicions.into_iter(), self.clock);
        let mut assignments = Vec::with_capacity(runs.len());
        for mut claimed in runs {
            let Some(slot) = reservation.fill_one() else { break };
            self.held.add(&claimed, slot, suspicions.next(), sent_at);
            let lease = Lease::new(
                &mut claimed,
                clock,
                self.sender(),
                self.services.budgets.memory.clone(),
            );
            assignments.push(Assignment { claimed, lease, clock });
        }
        self.actors.assign(assignments);
    }
}

/// Also returns when the call that was answered was sent.
async fn send_until_answered<Reply, Sending: Future<Output = Result<Reply>>>(
    send: impl Fn() -> Sending,
) -> (Instant, Result<Reply>) {
    loop {
        let sent_at = Instant::now();
        match send().await {
            Err(error) if error.code == ErrorCode::Unavailable => sleep(PAUSE_AFTER_ERROR).await,
            reply => {
                METRICS.exchange_seconds.observe(sent_at.elapsed().as_secs_f64());
                return (sent_at, reply);
            }
        }
    }
}
