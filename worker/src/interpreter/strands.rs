//! Knows when every part of a run is asleep, which is when it can leave the worker.
//!
//! A run is one strand until a loop runs several passes at once.

use std::collections::BTreeSet;

use parking_lot::Mutex;

/// Passes take none of a worker's slots, and nested loops would multiply a limit on each.
const MOST_STRANDS: usize = 1_000;

#[derive(Default)]
pub(crate) struct Strands(Mutex<State>);

#[derive(Default)]
struct State {
    /// Beyond the first.
    extra: usize,
    /// By waking time, then by a number that keeps equal times apart.
    sleepers: BTreeSet<(u64, u64)>,
    slept: u64,
    /// Sleepers that only a later claim can wake.
    leaving: usize,
}

pub(super) struct Sleep<'a> {
    strands: &'a Strands,
    key: (u64, u64),
    is_leaving: bool,
}

impl Strands {
    /// How many more passes may be in flight, in all of the run's loops.
    pub fn room(&self) -> usize {
        MOST_STRANDS.saturating_sub(self.0.lock().extra + 1)
    }

    /// Tells of a loop whose passes in flight went from `before` to `after`. The loop's own strand
    /// stands for one of them.
    pub fn passes_changed(&self, before: usize, after: usize) {
        let mut state = self.0.lock();
        state.extra = state.extra + after.saturating_sub(1) - before.saturating_sub(1);
    }

    /// Counts a strand as asleep for as long as the value lives.
    pub(super) fn sleep(&self, wake_at_ms: u64, is_leaving: bool) -> Sleep<'_> {
        let mut state = self.0.lock();
        state.slept += 1;
        let key = (wake_at_ms, state.slept);
        state.sleepers.insert(key);
        state.leaving += usize::from(is_leaving);
        Sleep { strands: self, key, is_leaving }
    }

    /// When to wake the run, if all strands sleep and it is worth leaving: one of them must, or
    /// none wakes before `stay_until_ms`.
    pub(super) fn idle_until(&self, stay_until_ms: impl FnOnce() -> u64) -> Option<u64> {
        let state = self.0.lock();
        let (earliest, _) =
            *state.sleepers.first().filter(|_| state.sleepers.len() > state.extra)?;
        let must_leave = state.leaving > 0;
        drop(state);
        (must_leave || earliest > stay_until_ms()).then_some(earliest)
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        let mut state = self.strands.0.lock();
        state.sleepers.remove(&self.key);
        state.leaving -= usize::from(self.is_leaving);
    }
}
