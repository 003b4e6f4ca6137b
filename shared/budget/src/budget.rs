//! An amount of one resource, of which no owner can take all.
//!
//! An owner may hold three units for each that stays free. So one owner gets at most three
//! quarters, and however many are busy, some is left for one that holds little. When something is
//! released, the waiting owner that holds least goes first.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::metrics::Metrics;

const HELD_PER_FREE_UNIT: usize = 3;

/// Usually a tenant's id.
pub trait Owner: Copy + Eq + Hash + Send + Sync + 'static {}

impl<T: Copy + Eq + Hash + Send + Sync + 'static> Owner for T {}

#[derive(Clone)]
pub struct Budget<O: Owner>(Arc<Shared<O>>);

struct Shared<O> {
    limit: usize,
    /// The most that one owner can be granted.
    cap: usize,
    metrics: Metrics,
    state: Mutex<State<O>>,
}

struct State<O> {
    used: usize,
    held: HashMap<O, usize>,
    /// Each owner's requests, by their rank and then their number.
    queues: HashMap<O, BTreeMap<(u64, u64), Request>>,
    requests_made: u64,
}

struct Request {
    amount: usize,
    granted: oneshot::Sender<()>,
}

/// A part of a budget. Dropping it gives that back.
pub struct Grant<O: Owner> {
    budget: Budget<O>,
    owner: O,
    amount: usize,
}

impl<O: Owner> Budget<O> {
    /// `name` labels its metrics.
    pub fn new(name: &'static str, limit: usize) -> Self {
        Self::with_cap(name, limit, share(limit, 0).max(1))
    }

    /// One owner is granted at most `cap`, if that is less than its share.
    pub fn with_cap(name: &'static str, limit: usize, cap: usize) -> Self {
        let state = State {
            used: 0,
            held: HashMap::default(),
            queues: HashMap::default(),
            requests_made: 0,
        };
        Self(Arc::new(Shared {
            limit,
            cap,
            metrics: Metrics::new(name, limit),
            state: Mutex::new(state),
        }))
    }

    pub fn limit(&self) -> usize {
        self.0.limit
    }

    pub fn used(&self) -> usize {
        self.0.state.lock().used
    }

    pub fn held(&self, owner: O) -> usize {
        self.0.state.lock().held.get(&owner).copied().unwrap_or(0)
    }

    pub fn is_waiting(&self, owner: O) -> bool {
        self.0.state.lock().queues.contains_key(&owner)
    }

    /// What each owner holds.
    pub fn holdings(&self) -> Vec<(O, usize)> {
        self.0.state.lock().held.iter().map(|(owner, held)| (*owner, *held)).collect()
    }

    /// How much more the owner could be given now.
    pub fn room(&self, owner: O) -> usize {
        self.0.room(&self.0.state.lock(), owner)
    }

    /// Waits behind the owner's earlier requests. An amount that is more than one owner may hold
    /// counts as that much, so it is granted once the budget is idle.
    pub async fn acquire(&self, owner: O, amount: usize) -> Grant<O> {
        self.acquire_ranked(owner, amount, 0).await
    }

    /// Like `acquire`, but among one owner's requests, those of a lower `rank` go first.
    pub async fn acquire_ranked(&self, owner: O, amount: usize, rank: u64) -> Grant<O> {
        let amount = amount.min(self.0.cap);
        let (granted, mut receiver) = oneshot::channel();
        let key = {
            let mut state = self.0.state.lock();
            state.requests_made += 1;
            let key = (rank, state.requests_made);
            state.queues.entry(owner).or_default().insert(key, Request { amount, granted });
            self.0.metrics.waiting.inc();
            self.0.serve(&mut state);
            key
        };
        let mut waiting =
            Waiting { grant: Some(Grant { budget: self.clone(), owner, amount }), key };
        if receiver.try_recv().is_err() {
            let began = Instant::now();
            // The sender is dropped only after it has sent.
            receiver.await.ok();
            self.0.metrics.wait_seconds.observe(began.elapsed().as_secs_f64());
        }
        waiting.grant.take().expect("it is taken only here")
    }

    /// Counts what the owner has taken already, even if that is more than its share.
    pub fn charge(&self, owner: O, amount: usize) -> Grant<O> {
        let mut grant = Grant { budget: self.clone(), owner, amount: 0 };
        grant.resize(amount);
        grant
    }
}

/// The most that an owner who holds `held` may add when `free` is left.
fn share(free: usize, held: usize) -> usize {
    free.saturating_mul(HELD_PER_FREE_UNIT).saturating_sub(held) / (HELD_PER_FREE_UNIT + 1)
}

impl<O: Owner> State<O> {
    fn change(&mut self, owner: O, from: usize, to: usize) {
        self.used = self.used + to - from;
        let held = self.held.entry(owner).or_default();
        *held = *held + to - from;
        if *held == 0 {
            self.held.remove(&owner);
        }
    }
}

impl<O: Owner> Shared<O> {
    fn room(&self, state: &State<O>, owner: O) -> usize {
        let free = self.limit.saturating_sub(state.used);
        match state.held.get(&owner) {
            Some(held) => share(free, *held).min(self.cap.saturating_sub(*held)),
            None => free.min(self.cap),
        }
    }

    /// Grants every request that now fits.
    fn serve(&self, state: &mut State<O>) {
        while let Some(owner) = self.next_owner(state)
            && let Some(Request { amount, granted }) = self.dequeue(state, owner, None)
        {
            state.change(owner, 0, amount);
            granted.send(()).ok();
        }
        self.metrics.used.set(state.used as i64);
    }

    fn next_owner(&self, state: &State<O>) -> Option<O> {
        let candidates = state.queues.iter().filter_map(|(owner, queue)| {
            let ((_, number), request) = queue.first_key_value()?;
            let fits = request.amount <= self.room(state, *owner);
            fits.then(|| (*owner, (state.held.get(owner).copied(), *number)))
        });
        candidates.min_by_key(|(_, priority)| *priority).map(|(owner, _)| owner)
    }

    /// Removes the request with this key, or else the owner's first.
    fn dequeue(&self, state: &mut State<O>, owner: O, key: Option<(u64, u64)>) -> Option<Request> {
        let queue = state.queues.get_mut(&owner)?;
        let request = match key {
            Some(key) => queue.remove(&key)?,
            None => queue.pop_first()?.1,
        };
        if queue.is_empty() {
            state.queues.remove(&owner);
        }
        self.metrics.waiting.dec();
        Some(request)
    }
}

/// Withdraws a request whose caller has gone.
struct Waiting<O: Owner> {
    grant: Option<Grant<O>>,
    key: (u64, u64),
}

impl<O: Owner> Drop for Waiting<O> {
    fn drop(&mut self) {
        let Some(grant) = &mut self.grant else { return };
        let shared = &grant.budget.0;
        let mut state = shared.state.lock();
        // If it is no longer queued, it was granted, and dropping the grant gives it back.
        if shared.dequeue(&mut state, grant.owner, Some(self.key)).is_some() {
            grant.amount = 0;
            shared.serve(&mut state);
        }
    }
}

impl<O: Owner> Grant<O> {
    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Changes the amount without waiting, even past the owner's share.
    pub fn resize(&mut self, amount: usize) {
        if amount != self.amount {
            let shared = &self.budget.0;
            let mut state = shared.state.lock();
            state.change(self.owner, std::mem::replace(&mut self.amount, amount), amount);
            shared.serve(&mut state);
        }
    }
}

impl<O: Owner> Drop for Grant<O> {
    fn drop(&mut self) {
        self.resize(0);
    }
}
