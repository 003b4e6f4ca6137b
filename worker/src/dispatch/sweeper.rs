//! Fires one partition's timers and schedules, and takes back the runs of dead workers.

use std::sync::Arc;
use std::time::Duration;

use flumen_model::protocol::{ErrorCode, Partition, Result};
use flumen_store::Store;
use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::lease::{Line, Message};

/// Also how soon a lost hint, or a timer that another process set, is noticed.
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

pub(super) async fn run(partition: Partition, store: Store, line: Line, alarm: Alarm) {
    let lease = store.settings().lease.0;
    let (mut generation, mut grace_ends) = (store.generation(), Instant::now());
    loop {
        // After an outage every lease looks lapsed. Their holders get time to renew.
        if std::mem::replace(&mut generation, store.generation()) != generation {
            grace_ends = Instant::now() + lease / 2;
        }
        let takes_back = Instant::now() >= grace_ends;
        if let Err(error) = sweep(partition, &store, &line, &alarm, takes_back).await {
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
    line: &Line,
    alarm: &Alarm,
    take_back_leases: bool,
) -> Result<()> {
    let swept = store.sweep(partition, take_back_leases).await?;
    if swept.has_claimable_runs {
        line.send(Message::Work).ok();
    }
    // Set first, so that a tick that cannot be fired holds up no timer.
    alarm.ring_in(swept.next_due.unwrap_or(POLL));
    let fired = join_all(swept.ticks.iter().map(|tick| store.fire_schedule(tick))).await;
    fired.into_iter().collect::<Result<()>>()?;
    if !swept.ticks.is_empty() {
        alarm.ring_in(Duration::ZERO);
    }
    Ok(())
}
