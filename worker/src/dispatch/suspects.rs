//! The runs on this worker that are suspected of killing workers. Each may be held together with
//! only so many others, as `crashes.lua` in the store explains.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub(super) struct Suspects(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// For each suspect, the most that may be held with it.
    limits: Vec<usize>,
    is_claiming: bool,
}

/// The right to claim suspects, which one partition has at a time.
pub(super) struct SuspectClaim {
    suspects: Suspects,
    pub held: usize,
    pub allowed: usize,
}

/// Dropping it clears the run of suspicion.
pub(super) struct Suspicion {
    suspects: Suspects,
    limit: usize,
}

impl Suspects {
    /// `most` is the limit when no suspect is held.
    pub fn begin_claim(&self, most: usize) -> Option<SuspectClaim> {
        let mut state = self.0.lock();
        let (held, allowed) =
            (state.limits.len(), state.limits.iter().min().copied().unwrap_or(most));
        if state.is_claiming || held >= allowed {
            return None;
        }
        state.is_claiming = true;
        Some(SuspectClaim { suspects: self.clone(), held, allowed })
    }
}

impl SuspectClaim {
    pub fn add(&self, limit: usize) -> Suspicion {
        self.suspects.0.lock().limits.push(limit);
        Suspicion { suspects: self.suspects.clone(), limit }
    }
}

impl Drop for SuspectClaim {
    fn drop(&mut self) {
        self.suspects.0.lock().is_claiming = false;
    }
}

impl Drop for Suspicion {
    fn drop(&mut self) {
        let limits = &mut self.suspects.0.lock().limits;
        if let Some(index) = limits.iter().position(|limit| *limit == self.limit) {
            limits.swap_remove(index);
        }
    }
}
