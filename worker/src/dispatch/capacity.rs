//! The worker's slots, which all partitions share. A slot is reserved before a run is claimed.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use super::suspects::Suspects;

#[derive(Clone)]
pub(crate) struct Capacity(Arc<Shared>);

struct Shared {
    total: usize,
    slots: Arc<Semaphore>,
    held: AtomicUsize,
    freed: Notify,
    suspects: Suspects,
}

impl Capacity {
    pub fn new(total: usize) -> Self {
        Self(Arc::new(Shared {
            total,
            slots: Arc::new(Semaphore::new(total)),
            held: AtomicUsize::new(0),
            freed: Notify::new(),
            suspects: Suspects::default(),
        }))
    }

    pub fn total(&self) -> usize {
        self.0.total
    }

    pub fn held(&self) -> usize {
        self.0.held.load(Ordering::Relaxed)
    }

    pub(super) fn free(&self) -> usize {
        self.0.total.saturating_sub(self.held())
    }

    /// Reserves up to `most` slots. Those that are not filled are released when the reservation is
    /// dropped.
    pub(super) fn reserve(&self, most: usize) -> Option<Reservation> {
        let count = u32::try_from(most.min(self.0.slots.available_permits()))
            .ok()
            .filter(|count| *count > 0)?;
        let permits = Arc::clone(&self.0.slots).try_acquire_many_owned(count).ok()?;
        Some(Reservation { permits: Some(permits), capacity: self.clone() })
    }

    /// Completes when a slot is released after this call.
    pub(super) fn freed(&self) -> tokio::sync::futures::Notified<'_> {
        self.0.freed.notified()
    }

    pub(super) fn suspects(&self) -> &Suspects {
        &self.0.suspects
    }
}

pub(super) struct Reservation {
    permits: Option<OwnedSemaphorePermit>,
    capacity: Capacity,
}

impl Reservation {
    pub fn len(&self) -> usize {
        self.permits.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)
    }

    pub fn fill_one(&mut self) -> Option<Slot> {
        let permit = self.permits.as_mut()?.split(1)?;
        self.capacity.0.held.fetch_add(1, Ordering::Relaxed);
        Some(Slot { permit: Some(permit), capacity: self.capacity.clone() })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        drop(self.permits.take());
        self.capacity.0.freed.notify_waiters();
    }
}

pub(super) struct Slot {
    permit: Option<OwnedSemaphorePermit>,
    capacity: Capacity,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.capacity.0.held.fetch_sub(1, Ordering::Relaxed);
        drop(self.permit.take());
        self.capacity.0.freed.notify_waiters();
    }
}
