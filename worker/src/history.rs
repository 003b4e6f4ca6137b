//! Keeps the history database up to date: it moves finished runs and the logs there, and deletes what
//! has expired. Every worker does this, and Redis gives each piece of work to one of them.

use std::collections::BTreeSet;
use std::time::Duration;

use flumen_model::protocol::{ErrorCode, Partition, Result};
use flumen_store::Store;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::metrics::METRICS;

const POLL: Duration = Duration::from_millis(500);
const EXPIRY_POLL: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// One batch is read and compressed while another is written.
const BATCHES_AT_ONCE: usize = 2;

/// It never returns.
pub(crate) async fn run(store: &Store) {
    if !store.has_history() {
        return std::future::pending().await;
    }
    let archiver = RunArchiver { store, busy: Mutex::new((Vec::new(), Instant::now())) };
    tokio::join!(
        repeat(store, POLL, || archiver.archive()),
        repeat(store, POLL, || store.archive_logs()),
        repeat(store, EXPIRY_POLL, || store.expire_history()),
    );
}

/// `work` returns whether more is due. Work that is taken and then fails waits for some leases, so
/// none is taken while the database is away.
async fn repeat<Work: Future<Output = Result<bool>>>(
    store: &Store,
    poll: Duration,
    work: impl Fn() -> Work,
) {
    let mut is_reachable = false;
    loop {
        is_reachable = is_reachable || store.is_history_reachable().await;
        if !is_reachable {
            sleep(PAUSE_AFTER_FAILURE).await;
            continue;
        }
        match work().await {
            Ok(true) => {}
            Ok(false) => sleep(poll).await,
            Err(error) => {
                // The store has logged why Redis or the database is unavailable.
                if error.code != ErrorCode::Unavailable {
                    tracing::error!(%error, "cannot keep the history");
                }
                is_reachable = false;
                sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}

struct RunArchiver<'a> {
    store: &'a Store,
    /// The partitions that had more runs due, and when all were last looked at.
    busy: Mutex<(Vec<Partition>, Instant)>,
}

impl RunArchiver<'_> {
    async fn archive(&self) -> Result<bool> {
        let (busy, mut polled_at) = self.busy.lock().clone();
        let mut partitions = busy.repeat(BATCHES_AT_ONCE);
        if busy.is_empty() || polled_at.elapsed() > POLL {
            partitions
                .extend(self.store.partitions().filter(|partition| !busy.contains(partition)));
            polled_at = Instant::now();
        }
        let batches = stream::iter(partitions).map(|partition| self.archive_partition(partition));
        let outcomes: Vec<_> = batches.buffer_unordered(BATCHES_AT_ONCE).try_collect().await?;
        let busy = Vec::from_iter(outcomes.into_iter().flatten().collect::<BTreeSet<_>>());
        let has_more = !busy.is_empty();
        *self.busy.lock() = (busy, polled_at);
        Ok(has_more)
    }

    /// Gives the partition back if it has more runs due.
    async fn archive_partition(&self, partition: Partition) -> Result<Option<Partition>> {
        let (written, has_more) = self.store.archive_runs(partition).await?;
        METRICS.runs_archived.inc_by(written as u64);
        Ok(has_more.then_some(partition))
    }
}
