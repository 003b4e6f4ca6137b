//! Redis's time, as a process reckons it between calls.

use std::time::Instant;

use flumen_model::duration::millis;

/// Redis's time at one of our instants, from which its present time follows.
#[derive(Clone, Copy)]
pub struct Clock {
    pub redis_ms: u64,
    at: Instant,
}

impl Clock {
    pub fn starting_at(redis_ms: u64) -> Self {
        Self { redis_ms, at: Instant::now() }
    }

    pub fn now_ms(&self) -> u64 {
        self.redis_ms + millis(self.at.elapsed())
    }

    /// A reply may have waited for as long as its call took, so it only bounds the present time.
    pub fn after_reply(self, replied_ms: u64, sent_at: Instant) -> Self {
        let latest = replied_ms + millis(sent_at.elapsed());
        Self::starting_at(self.now_ms().clamp(replied_ms, latest))
    }

    /// A message may have waited for any time, so it can only put the clock forward.
    pub fn after_message(self, published_ms: u64) -> Self {
        Self::starting_at(self.now_ms().max(published_ms))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_late_reply_or_message_does_not_put_the_clock_back() {
        let (clock, long_ago) =
            (Clock::starting_at(50_000), Instant::now() - Duration::from_secs(20));
        assert!(clock.after_reply(40_000, long_ago).redis_ms >= 50_000);
        assert!(clock.after_message(40_000).redis_ms >= 50_000);
        assert_eq!(clock.after_message(900_000).redis_ms, 900_000);
    }

    #[test]
    fn a_prompt_reply_corrects_the_clock_in_both_directions() {
        let clock = Clock::starting_at(500_000);
        assert!(clock.after_reply(1_000, Instant::now()).redis_ms < 100_000);
        assert_eq!(clock.after_reply(900_000, Instant::now()).redis_ms, 900_000);
    }
}
