//! Times a call without the time that it spends in this worker's own queues.

use std::pin::pin;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::timeout;

use crate::budgets::threads::own_time;

/// How soon to look again when the time would have been up, but for a pause.
const SHORTEST_WAIT_WHILE_PAUSED: Duration = Duration::from_millis(50);

pub(super) struct Stopwatch(Mutex<Reading>);

struct Reading {
    earlier: Duration,
    /// `None` during a pause.
    running_since: Option<Instant>,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self(Mutex::new(Reading { earlier: Duration::ZERO, running_since: Some(own_time()) }))
    }

    pub async fn pause_during<T>(&self, wait: impl Future<Output = T>) -> T {
        let earlier = self.elapsed();
        *self.0.lock() = Reading { earlier, running_since: None };
        let result = wait.await;
        self.0.lock().running_since = Some(own_time());
        result
    }

    /// `None` once the stopwatch shows `limit`.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let (mut work, mut left) = (pin!(work), limit);
        loop {
            if let Ok(result) = timeout(left, &mut work).await {
                return Some(result);
            }
            left = limit.saturating_sub(self.elapsed());
            if self.0.lock().running_since.is_none() {
                left = left.max(SHORTEST_WAIT_WHILE_PAUSED);
            } else if left.is_zero() {
                return None;
            }
        }
    }

    fn elapsed(&self) -> Duration {
        let reading = self.0.lock();
        reading.earlier + reading.running_since.map_or(Duration::ZERO, |since| own_time() - since)
    }
}
