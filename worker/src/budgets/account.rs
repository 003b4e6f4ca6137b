//! What one run holds of the worker's budgets.

use std::sync::atomic::{AtomicUsize, Ordering};

use flumen_budget::Grant;
use flumen_model::protocol::TenantId;
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell, Semaphore, SemaphorePermit};

use super::ramp::CALLS_AT_ONCE;
use super::{Budgets, threads};

/// The slots bound the memory of runs that hold less, so they need no grant.
const UNCOUNTED_BYTES: usize = 32 << 10;
/// A single step may take a while on so much data.
const HEAVY_BYTES: usize = 256 << 10;
/// A step that passes the run's data on copies it into its input and its request.
const COPIES_IN_A_STEP: usize = 2;
const MOST_RESERVED_FOR_A_STEP: usize = 16 << 20;

pub(crate) struct Account<'a> {
    budgets: &'a Budgets,
    tenant: TenantId,
    /// Older runs have a lower rank, and go first.
    rank: u64,
    /// What the run holds besides the engine's data.
    base: AtomicUsize,
    memory: Mutex<Option<Grant<TenantId>>>,
    /// Kept from before a step until the run says what the step has taken.
    for_next_step: Mutex<Option<Grant<TenantId>>>,
    /// Once a run has its tenant's overdraft, it keeps it until its turn ends.
    overdraft: OnceCell<Grant<TenantId>>,
    has_overdrawn: Notify,
    /// Under the overdraft, the run's passes read their replies one at a time.
    overdrawn_read: Semaphore,
}

/// Memory for something that is being read.
pub(crate) struct Reservation<'a> {
    _grant: Grant<TenantId>,
    _overdrawn: Option<SemaphorePermit<'a>>,
}

impl<'a> Account<'a> {
    pub fn new(budgets: &'a Budgets, tenant: TenantId, rank: u64) -> Self {
        Self {
            budgets,
            tenant,
            rank,
            base: AtomicUsize::new(0),
            memory: Mutex::new(None),
            for_next_step: Mutex::new(None),
            overdraft: OnceCell::new(),
            has_overdrawn: Notify::new(),
            overdrawn_read: Semaphore::new(1),
        }
    }

    pub fn tenant(&self) -> TenantId {
        self.tenant
    }

    pub fn set_base(&self, bytes: usize) {
        self.base.store(bytes, Ordering::Relaxed);
        self.hold(0);
    }

    /// Counts memory that the run has taken already.
    pub fn hold(&self, bytes: usize) {
        let bytes = bytes + self.base.load(Ordering::Relaxed);
        if bytes > HEAVY_BYTES {
            threads::move_to_pool();
        }
        match &mut *self.memory.lock() {
            Some(grant) => grant.resize(bytes),
            none if bytes > UNCOUNTED_BYTES => {
                *none = Some(self.budgets.memory.charge(self.tenant, bytes))
            }
            _ => {}
        }
        self.for_next_step.lock().take();
    }

    pub fn should_free_memory(&self) -> bool {
        self.overdraft.initialized()
            || (self.memory.lock().is_some() && self.budgets.is_memory_scarce())
    }

    pub fn must_wait_for_memory(&self) -> bool {
        let may_grow_much = || {
            self.held() > HEAVY_BYTES && !self.budgets.holds_little(self.tenant, self.step_bytes())
        };
        !self.overdraft.initialized()
            && self.budgets.is_memory_scarce()
            && (self.budgets.is_short_of_memory(self.tenant) || may_grow_much())
    }

    /// It reserves what the step may take, or all the runs that wait would begin theirs at once.
    pub async fn wait_for_memory(&self) {
        self.for_next_step.lock().take();
        let reserving =
            self.budgets.memory.acquire_ranked(self.tenant, self.step_bytes(), self.rank);
        tokio::select! {
            biased;
            grant = reserving => *self.for_next_step.lock() = Some(grant),
            () = self.overdraw() => {}
        }
    }

    fn held(&self) -> usize {
        self.memory.lock().as_ref().map_or(0, Grant::amount)
    }

    fn step_bytes(&self) -> usize {
        (COPIES_IN_A_STEP * self.held()).clamp(1, MOST_RESERVED_FOR_A_STEP)
    }

    pub async fn reserve(&self, bytes: usize) -> Reservation<'_> {
        let memory = &self.budgets.memory;
        if self.budgets.holds_little(self.tenant, bytes) {
            return Reservation { _grant: memory.charge(self.tenant, bytes), _overdrawn: None };
        }
        let overdrawn = async {
            self.overdraw().await;
            self.overdrawn_read.acquire().await.ok()
        };
        let (_grant, _overdrawn) = tokio::select! {
            biased;
            grant = memory.acquire_ranked(self.tenant, bytes, self.rank) => (grant, None),
            permit = overdrawn => (memory.charge(self.tenant, bytes), permit),
        };
        Reservation { _grant, _overdrawn }
    }

    /// The calls in flight may be waiting for memory, so the run that has the overdraft must not
    /// wait for them.
    pub async fn take_http_call(&self) -> Grant<TenantId> {
        let (calls, has_overdrawn) = (&self.budgets.http_calls, self.has_overdrawn.notified());
        let may_skip_queue = async {
            if !self.overdraft.initialized() {
                has_overdrawn.await;
            }
        };
        let in_turn = async {
            self.wait_until_reply_could_be_read().await;
            calls.acquire_ranked(self.tenant, 1, self.rank).await
        };
        tokio::select! {
            biased;
            grant = in_turn => grant,
            () = may_skip_queue => calls.charge(self.tenant, 1),
        }
    }

    /// A run that holds memory goes on, since that is how it comes to free it.
    async fn wait_until_reply_could_be_read(&self) {
        let Budgets { call_ramp, http_calls, .. } = self.budgets;
        loop {
            call_ramp.wait(self.tenant, || http_calls.held(self.tenant)).await;
            if !self.must_wait_for_memory() || self.held() > 0 {
                return;
            }
            call_ramp.start_over(self.tenant);
            Box::pin(self.wait_for_memory()).await;
            // With younger runs still waiting, the tenant is short of memory but this run may go on.
            if http_calls.held(self.tenant) < CALLS_AT_ONCE {
                return;
            }
        }
    }

    pub async fn take_mail_connection(&self) -> Grant<TenantId> {
        self.budgets.mail.acquire_ranked(self.tenant, 1, self.rank).await
    }

    /// For the run that has its tenant's overdraft of storage. The runs that hold the memory wait for it to end,
    /// so it must not wait for them.
    pub fn overdraw_at_once(&self) {
        if self.overdraft.set(self.budgets.overdrafts.charge(self.tenant, 1)).is_ok() {
            self.has_overdrawn.notify_waiters();
        }
    }

    async fn overdraw(&self) {
        let overdrafts = &self.budgets.overdrafts;
        self.overdraft.get_or_init(|| overdrafts.acquire_ranked(self.tenant, 1, self.rank)).await;
        self.has_overdrawn.notify_waiters();
    }
}
