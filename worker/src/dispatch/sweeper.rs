//! Fires one partition's timers and schedules, and requeues the runs of dead workers.

use std::sync::Arc;
use std::time::Duration;

use flumen_model::protocol::{ErrorCode, Partition, Result};
use flumen_store::Store;
use futures::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::lease::{ExchangeSender, Message};
use crate::metrics::METRICS;

/// The longest pause between sweeps. It bounds the delay after a lost hint, or for a timer that
/// another process set.
const POLL: Duration = Duration::from_millis(500);
/// Keeps a timer that cannot be fired from spinning the loop.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);

/// Brings the next sweep forward.
#[derive(Clone, Default)]
pub(super) struct Alarm(Arc<(Mutex<Option<Instant>>, Notify)>);

impl Alarm {
    pub fn ring_in(&self, wait: Duration) {
        let at = Instant::now() + wait.clamp(SHORTEST_PAUSE, POLL);
        let mut due = self.0.0.lock();
        if due.is_none_or(|due| at < due) {
            *due = Some(at);
            self.0.1.notify_one();
        }
    }

    async fn wait(&self) {
        loop {
            let due = self.0.0.lock().unwrap_or_else(Instant::now);
            if timeout_at(due, self.0.1.notified()).await.is_err() {
                *self.0.0.lock() = None;
                return;
            }
        }
    }
}

pub(super) async fn run(partition: Partition, store: Store, sender: ExchangeSender, alarm: Alarm) {
    let lease = store.settings().lease.0;
    let (mut generation, mut grace_ends) = (store.generation(), Instant::now());
    let mut are_histories_checked = false;
    loop {
        if !are_histories_checked {
            are_histories_checked = store.recheck_histories(partition).await.is_ok();
        }
        // After an outage every lease looks expired, so give their holders time to renew them.
        if std::mem::replace(&mut generation, store.generation()) != generation {
            grace_ends = Instant::now() + lease / 2;
        }
        let requeue_expired = Instant::now() >= grace_ends;
        if let Err(error) = sweep(partition, &store, &sender, &alarm, requeue_expired).await {
            match error.code {
                ErrorCode::Unavailable => grace_ends = Instant::now() + lease / 2,
                // A tick waits until Redis has room.
                ErrorCode::BacklogFull => {}
                _ => tracing::error!(%error, "cannot fire timers"),
            }
        }
        alarm.ring_in(POLL);
        alarm.wait().await;
    }
}

async fn sweep(
    partition: Partition,
    store: &Store,
    sender: &ExchangeSender,
    alarm: &Alarm,
    requeue_expired: bool,
) -> Result<()> {
    let swept = store.sweep(partition).await?;
    if swept.has_expired_leases && requeue_expired {
        store.take_back_runs(partition).await?;
        // The next sweep finds what that has queued, and any more.
        alarm.ring_in(Duration::ZERO);
    }
    sender.send(Message::Suspects(swept.has_suspects)).ok();
    METRICS.runs_dropped_for_room.inc_by(swept.dropped_for_room);
    if swept.has_claimable_runs || swept.has_suspects {
        sender.send(Message::Work).ok();
    }
    if swept.has_groups {
        sender.send(Message::Demand).ok();
    }
    // Set first, so that a tick that cannot be fired holds up no timer.
    alarm.ring_in(swept.next_due.unwrap_or(POLL));
    let sharing = swept.tenants_to_share.iter().map(|tenant| store.update_shares(*tenant));
    let over_quota = try_join_all(sharing).await?.into_iter().filter(|is_over| *is_over);
    METRICS.quota_exceeded.inc_by(over_quota.count() as u64);
    let fired = join_all(swept.ticks.iter().map(|tick| store.fire_schedule(tick))).await;
    fired.into_iter().collect::<Result<()>>()?;
    if !swept.ticks.is_empty() {
        alarm.ring_in(Duration::ZERO);
    }
    Ok(())
}
