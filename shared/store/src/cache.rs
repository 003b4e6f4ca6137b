//! Records that are read on every request and seldom change.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use flumen_model::protocol::Result;

/// How stale a record can be when the hint that it changed was lost.
const LIFETIME: Duration = Duration::from_secs(1);

/// Advancing the epoch invalidates every entry of the caches that share it, including entries that
/// are still being loaded.
#[derive(Clone, Default)]
pub(super) struct Epoch(Arc<AtomicU64>);

impl Epoch {
    pub fn advance(&self) {
        self.0.fetch_add(1, Ordering::AcqRel);
    }
}

/// A cache whose entries expire quickly. It never caches a miss, so a record that another process
/// creates is seen at once.
pub(super) struct ExpiringCache<Key, Value> {
    entries: Cache<Key, Entry<Value>>,
    epoch: Epoch,
}

#[derive(Clone)]
struct Entry<Value> {
    value: Value,
    asked_at: Instant,
    epoch: u64,
}

impl<Key: Eq + Hash, Value: Clone> ExpiringCache<Key, Value> {
    pub fn new(capacity: usize, epoch: &Epoch) -> Self {
        Self { entries: Cache::new(capacity), epoch: epoch.clone() }
    }

    pub async fn get(
        &self,
        key: Key,
        load: impl Future<Output = Result<Option<Value>>>,
    ) -> Result<Option<Value>> {
        let (now, epoch) = (Instant::now(), self.epoch.0.load(Ordering::Acquire));
        if let Some(entry) = self.entries.get(&key)
            && entry.epoch == epoch
            && now < entry.asked_at + LIFETIME
        {
            return Ok(Some(entry.value));
        }
        let loaded = load.await?;
        if let Some(value) = loaded.clone() {
            self.entries.insert(key, Entry { value, asked_at: now, epoch });
        }
        Ok(loaded)
    }
}
