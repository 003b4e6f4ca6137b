//! Raises a tenant's calls in flight gradually.
//!
//! A reply's size is known only once it comes. If hundreds of downloads began at the same moment, most
//! would stall unread until there was memory for them, and their servers would give up.

use std::time::Duration;

use flumen_model::protocol::TenantId;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

pub(super) const CALLS_AT_ONCE: usize = 64;
const PAUSE_FOR_EACH_MORE: Duration = Duration::from_millis(2);
const PEAK_KEPT_FOR: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Ramp(Mutex<HashMap<TenantId, Peak>>);

struct Peak {
    calls: usize,
    /// When the last call that goes beyond it may start.
    last_start: Instant,
}

impl Ramp {
    /// Waits only if one more call would take the tenant past its recent peak.
    pub async fn wait(&self, tenant: TenantId, in_flight: impl Fn() -> usize) {
        let Some(start) = self.schedule(tenant, in_flight(), Instant::now()) else { return };
        sleep_until(start).await;
        let calls = in_flight() + 1;
        self.0.lock().entry(tenant).and_modify(|peak| peak.calls = peak.calls.max(calls));
    }

    pub fn start_over(&self, tenant: TenantId) {
        self.0.lock().entry(tenant).and_modify(|peak| peak.calls = 0);
    }

    fn schedule(&self, tenant: TenantId, in_flight: usize, now: Instant) -> Option<Instant> {
        if in_flight < CALLS_AT_ONCE {
            return None;
        }
        let mut peaks = self.0.lock();
        let is_recent = |peak: &Peak| now < peak.last_start + PEAK_KEPT_FOR;
        if !peaks.get(&tenant).is_some_and(is_recent) {
            peaks.retain(|_, peak| is_recent(peak));
        }
        let peak = peaks.entry(tenant).or_insert(Peak { calls: 0, last_start: now });
        (in_flight >= peak.calls).then(|| {
            peak.last_start = peak.last_start.max(now) + PAUSE_FOR_EACH_MORE;
            peak.last_start
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_calls_beyond_the_tenants_peak_are_spaced_out() {
        let (ramp, tenant, now) = (Ramp::default(), TenantId::mint(), Instant::now());
        assert_eq!(ramp.schedule(tenant, CALLS_AT_ONCE - 1, now), None);
        for pauses in 1..=3 {
            let start = ramp.schedule(tenant, CALLS_AT_ONCE, now);
            assert_eq!(start, Some(now + pauses * PAUSE_FOR_EACH_MORE));
        }
        ramp.wait(tenant, || 200).await;
        assert_eq!(ramp.schedule(tenant, 200, now), None);
        assert!(ramp.schedule(TenantId::mint(), 200, now).is_some());
        ramp.start_over(tenant);
        assert!(ramp.schedule(tenant, 200, now).is_some());
    }
}
