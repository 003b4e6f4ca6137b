//! A cache that is bounded in bytes, and makes room at the cost of the tenant that holds most.

use std::collections::VecDeque;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::RwLock;

use flumen_model::protocol::TenantId;

/// A value, and about how much memory it takes.
pub(super) struct Weighed<T> {
    pub value: Arc<T>,
    pub bytes: usize,
}

impl<T> Clone for Weighed<T> {
    fn clone(&self) -> Self {
        Self { value: Arc::clone(&self.value), bytes: self.bytes }
    }
}

pub(super) struct FairCache<Key, T> {
    limit: usize,
    state: RwLock<State<Key, T>>,
}

struct State<Key, T> {
    entries: HashMap<Key, Entry<T>>,
    tenants: HashMap<TenantId, Holding<Key>>,
    bytes: usize,
}

struct Entry<T> {
    weighed: Weighed<T>,
    /// An entry that was read since its last turn to be evicted goes to the back of the line.
    was_read: AtomicBool,
}

struct Holding<Key> {
    bytes: usize,
    /// The next to be evicted is first.
    keys: VecDeque<Key>,
}

impl<Key: Copy + Eq + Hash, T> FairCache<Key, T> {
    pub fn new(limit: usize) -> Self {
        let state = State { entries: HashMap::default(), tenants: HashMap::default(), bytes: 0 };
        Self { limit, state: RwLock::new(state) }
    }

    pub fn get(&self, key: &Key) -> Option<Weighed<T>> {
        let state = self.state.read();
        let entry = state.entries.get(key)?;
        entry.was_read.store(true, Relaxed);
        Some(entry.weighed.clone())
    }

    pub fn insert(&self, tenant: TenantId, key: Key, weighed: Weighed<T>) {
        // Declared before the lock is taken, so that large values are freed after it is released.
        let mut evicted = Vec::new();
        let mut state = self.state.write();
        if weighed.bytes > self.limit || state.entries.contains_key(&key) {
            return;
        }
        state.bytes += weighed.bytes;
        let holding =
            state.tenants.entry(tenant).or_insert(Holding { bytes: 0, keys: VecDeque::new() });
        holding.bytes += weighed.bytes;
        holding.keys.push_back(key);
        state.entries.insert(key, Entry { weighed, was_read: AtomicBool::new(false) });
        while state.bytes > self.limit
            && let Some(entry) = state.evict()
        {
            evicted.push(entry);
        }
    }
}

impl<Key: Copy + Eq + Hash, T> State<Key, T> {
    fn evict(&mut self) -> Option<Entry<T>> {
        let (&tenant, holding) = self.tenants.iter_mut().max_by_key(|(_, held)| held.bytes)?;
        let entry = loop {
            let key = holding.keys.pop_front()?;
            if !self.entries.get(&key)?.was_read.swap(false, Relaxed) {
                break self.entries.remove(&key)?;
            }
            holding.keys.push_back(key);
        };
        holding.bytes -= entry.weighed.bytes;
        self.bytes -= entry.weighed.bytes;
        if holding.keys.is_empty() {
            self.tenants.remove(&tenant);
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn weighing(bytes: usize) -> Weighed<()> {
        Weighed { value: Arc::new(()), bytes }
    }

    #[test]
    fn a_tenant_that_overfills_it_evicts_only_its_own_unread_entries() {
        let (cache, light, heavy) = (FairCache::new(100), TenantId::mint(), TenantId::mint());
        cache.insert(light, 0, weighing(30));
        for key in 1..=50 {
            cache.insert(heavy, key, weighing(20));
            assert!(cache.get(&1).is_some());
        }
        cache.insert(heavy, 51, weighing(101));
        let kept: Vec<_> = (0..=51).filter(|key| cache.get(key).is_some()).collect();
        assert_eq!(kept, [0, 1, 49, 50]);
    }
}
