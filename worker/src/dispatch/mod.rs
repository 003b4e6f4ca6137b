//! Getting runs from Redis and their results back: an exchange and a sweeper for each partition.

mod capacity;
mod exchange;
mod lease;
mod sweeper;

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

pub(crate) use capacity::Capacity;
pub(crate) use lease::{Assignment, Lease};

use crate::Services;
use crate::actors::Actors;

const NEW_PARTITION_POLL: Duration = Duration::from_secs(1);

/// Returns once the worker is draining and holds no run.
pub(crate) async fn run(services: &Arc<Services>, capacity: &Capacity, actors: &Actors) {
    let (mut exchanges, mut sweepers) = (JoinSet::new(), JoinSet::new());
    while !services.draining.is_cancelled() {
        for partition in services.store.partitions().skip(exchanges.len()) {
            let exchange = exchange::Exchange::new(
                partition,
                Arc::clone(services),
                capacity.clone(),
                actors.clone(),
            );
            sweepers.spawn(sweeper::run(
                partition,
                services.store.clone(),
                exchange.sender(),
                exchange.alarm(),
            ));
            exchanges.spawn(exchange.run());
        }
        actors.retire_idle();
        services.draining.run_until_cancelled(tokio::time::sleep(NEW_PARTITION_POLL)).await;
    }
    sweepers.abort_all();
    exchanges.join_all().await;
}
