//! Waiting for an event under a deadline.

use std::time::{Duration, Instant};

/// Generous, so that a loaded machine fails nothing.
pub const DEADLINE: Duration = Duration::from_secs(60);

const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Asks `probe` until it gives a value. `what` ends the sentence "timed out waiting for".
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(DEADLINE, what, probe).await
}

/// Asks `holds` until it is true.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}

pub async fn eventually_within<T>(
    deadline: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Option<T>,
) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(began.elapsed() < deadline, "timed out after {deadline:?} waiting for {what}");
        tokio::time::sleep((began.elapsed() / 8).clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
    }
}
