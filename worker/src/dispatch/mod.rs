//! Getting runs from Redis and their results back: an exchange, a sweeper and a relay for each partition.

mod capacity;
mod exchange;
mod held;
mod lease;
mod offer;
mod outbox;
mod relay;
mod suspects;
mod sweeper;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use flumen_model::protocol::Partition;
use futures::FutureExt;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use capacity::Capacity;
pub(crate) use lease::{Assignment, Lease};

use self::exchange::Exchange;
use crate::Services;
use crate::actors::Actors;
use crate::metrics::METRICS;

const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(1);

/// Returns once the worker is draining and holds no run.
pub(crate) async fn run(services: &Arc<Services>, capacity: &Capacity, actors: &Actors) {
    let mut partitions = JoinSet::new();
    while !services.draining.is_cancelled() {
        for partition in services.store.partitions().skip(partitions.len()) {
            let (services, capacity, actors) =
                (Arc::clone(services), capacity.clone(), actors.clone());
            partitions.spawn(async move {
                let serving = || serve(partition, &services, &capacity, &actors);
                restart_after_panic(serving, &services.stopped_partitions, PAUSE_AFTER_PANIC).await;
            });
        }
        let upkeep = async {
            actors.review().await;
            sleep(UPKEEP_INTERVAL).await;
        };
        services.draining.run_until_cancelled(upkeep).await;
    }
    partitions.join_all().await;
}

async fn serve(
    partition: Partition,
    services: &Arc<Services>,
    capacity: &Capacity,
    actors: &Actors,
) {
    let exchange = Exchange::new(partition, Arc::clone(services), capacity.clone(), actors.clone());
    let sweeping =
        sweeper::run(partition, services.store.clone(), exchange.sender(), exchange.alarm());
    // A task of its own, so that reading large messages holds up no lease renewal.
    let relaying = AbortOnDropHandle::new(tokio::spawn({
        let services = Arc::clone(services);
        async move { relay::run(partition, &services.store, &services.draining).await }
    }));
    let relaying = relaying.map(|ended| ended.expect("the relay does not panic"));
    tokio::join!(exchange.run(), services.draining.run_until_cancelled(sweeping), relaying);
}

/// The runs that the loop held are stopped as it unwinds, and come back when their leases expire.
async fn restart_after_panic<Work: Future<Output = ()>>(
    start: impl Fn() -> Work,
    stopped: &AtomicUsize,
    pause: Duration,
) {
    while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
        tracing::error!("a partition's loop panicked, and will start again");
        METRICS.dispatch_restarts.inc();
        stopped.fetch_add(1, Ordering::Relaxed);
        sleep(pause).await;
        stopped.fetch_sub(1, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_loop_that_panics_counts_as_stopped_until_it_starts_again() {
        let (starts, stopped) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let start = || async { assert!(starts.fetch_add(1, Ordering::Relaxed) > 0) };
        let mut restarting =
            Box::pin(restart_after_panic(start, &stopped, Duration::from_millis(1)));
        assert!(futures::poll!(&mut restarting).is_pending());
        assert_eq!(stopped.load(Ordering::Relaxed), 1);
        restarting.await;
        assert_eq!([starts.into_inner(), stopped.into_inner()], [2, 0]);
    }
}
