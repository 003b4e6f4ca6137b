//! What a process spends on runs that take several pages: memory while it reads them, and a cache
//! of those that wait, so that a loop of many waits is not read from its start at each one.

use std::num::NonZeroUsize;
use std::sync::Arc;

use flumen_budget::{Budget, CpuPool, Grant, memory_limit};
use flumen_engine::Plan;
use flumen_model::protocol::{Error, ErrorCode, Result, RunId, RunStatus, TenantId};
use parking_lot::Mutex;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};
use tokio::sync::OwnedMutexGuard;

use super::run_data::{Keep, RunData};
use super::run_hash::RunInfo;
use super::run_reader::{Reading, RunReader};
use super::{Claimed, Head, StoredRun, Writer, decode};
use crate::Store;

/// A journal of small entries takes up to this many times its stored size in memory.
pub const JOURNAL_MEMORY_FACTOR: usize = 4;
const ASSUMED_MEMORY_LIMIT: usize = 1 << 30;
/// A run with fewer chunks, signals and finished passes is quick to read again.
const FEWEST_CACHED_PARTS: usize = 32;

pub(super) struct State {
    reads: Budget<TenantId>,
    pub threads: CpuPool<TenantId>,
    cache: Cache<(RunId, Purpose), Cached, ByMemory>,
    locks: Cache<RunId, Arc<tokio::sync::Mutex<()>>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Purpose {
    Running,
    Answering,
}

#[derive(Clone)]
struct Cached(Arc<Mutex<Option<RunData>>>, usize);

#[derive(Clone)]
struct ByMemory;

impl<Key> Weighter<Key, Cached> for ByMemory {
    fn weight(&self, _: &Key, cached: &Cached) -> u64 {
        cached.1 as u64
    }
}

impl Default for State {
    fn default() -> Self {
        let limit = memory_limit().unwrap_or(ASSUMED_MEMORY_LIMIT);
        // One shard, so that one run may take most of the cache.
        let mut options = OptionsBuilder::new();
        let options =
            options.shards(1).estimated_items_capacity(256).weight_capacity(limit as u64 / 6);
        let options = options.build().expect("the options are complete");
        Self {
            reads: Budget::new("large_run_memory", limit / 4),
            threads: CpuPool::new("large_run_threads", NonZeroUsize::MIN),
            cache: Cache::with_options(
                options,
                ByMemory,
                Default::default(),
                DefaultLifecycle::default(),
            ),
            locks: Cache::new(4_096),
        }
    }
}

impl State {
    pub fn take(&self, id: RunId, purpose: Purpose) -> Option<RunData> {
        self.cache.remove(&(id, purpose))?.1.0.lock().take()
    }

    pub fn keep(&self, id: RunId, purpose: Purpose, data: RunData) {
        let parts = data.read.chunks.count + data.read.signals.count;
        if parts + data.journal.finished_passes() >= FEWEST_CACHED_PARTS {
            let memory = data.memory();
            self.cache.insert((id, purpose), Cached(Arc::new(Mutex::new(Some(data))), memory));
        }
    }

    /// Answers to one run take turns, so that each finds the run in the cache.
    pub async fn lock(&self, id: RunId) -> OwnedMutexGuard<()> {
        let Ok(lock) = self
            .locks
            .get_or_insert_with(&id, || Ok::<_, std::convert::Infallible>(Arc::default()));
        lock.lock_owned().await
    }

    /// Waits for the memory to keep up to `most_kept` bytes of the run.
    pub async fn reserve(
        &self,
        tenant: TenantId,
        reading: &Reading<'_>,
        most_kept: usize,
    ) -> Result<Option<Grant<TenantId>>> {
        if !reading.page.is_partial() {
            return Ok(None);
        }
        let bytes = reading.page.size().0.min(most_kept);
        let memory = bytes.saturating_mul(JOURNAL_MEMORY_FACTOR);
        if memory_limit().is_some_and(|limit| memory > limit / 4 * 3) {
            let message = format!(
                "The run has recorded {bytes} bytes, and this process has too little memory to hold \
                 them. The operator can raise its memory limit."
            );
            return Err(Error::new(ErrorCode::LimitExceeded, message));
        }
        Ok(Some(self.reads.acquire(tenant, memory).await))
    }
}

impl Store {
    /// The run's own task calls this, so that reading a large run delays no other.
    pub async fn read_claimed(&self, claimed: &mut Claimed, plan: &Plan) -> Result<StoredRun> {
        let Claimed { workflow, revision, tenant, .. } = *claimed;
        let (id, order) = (claimed.lease_id.run, claimed.lease_id.order);
        if !claimed.is_large() {
            let (mut page, mut data) = (std::mem::take(&mut claimed.fields), RunData::default());
            let head: Head = decode(&page.head)?;
            data.add(&mut page, &head.handovers, &mut Keep::All)?;
            let info = RunInfo { id, workflow, revision, status: RunStatus::Running, order };
            return page.into_run(info, head, data);
        }
        let earlier = self.inner.partitions.large_runs.take(id, Purpose::Running);
        let reading = async {
            let reading = RunReader::new(self, Some(tenant), id).begin(earlier).await?;
            let Some(reading) = reading else { return Ok(None) };
            reading
                .finish(Keep::Unfinished { plan, max_output: self.limits().max_step_output })
                .await
        };
        Box::pin(reading).await?.ok_or_else(|| Error::not_found(format_args!("run {id}")))
    }

    /// Keeps a large run that `writer` has just parked, in case this worker claims it again.
    pub fn keep_parked(&self, writer: &Writer, mut data: RunData) {
        if writer.last_written.is_some() {
            data.read.chunks = writer.chunks;
        }
        self.inner.partitions.large_runs.keep(writer.lease_id.run, Purpose::Running, data);
    }
}
