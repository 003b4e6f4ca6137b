//! The runs on this worker that are suspected of killing workers. Each may be held together with
//! only so many others, as `crashes.lua` in the store explains.

use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone, Default)]
pub(super) struct Suspects(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// For each suspect, the most that may be held with it.
    groups: Vec<usize>,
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
    group: usize,
}

impl Suspects {
    /// `most` bounds a group when no suspect is held.
    pub fn begin_claim(&self, most: usize) -> Option<SuspectClaim> {
        let mut state = self.0.lock();
        let (held, allowed) =
            (state.groups.len(), state.groups.iter().min().copied().unwrap_or(most));
        if state.is_claiming || held >= allowed {
            return None;
        }
        state.is_claiming = true;
        Some(SuspectClaim { suspects: self.clone(), held, allowed })
    }
}

impl SuspectClaim {
    pub fn add(&self, group: usize) -> Suspicion {
        self.suspects.0.lock().groups.push(group);
        Suspicion { suspects: self.suspects.clone(), group }
    }
}

impl Drop for SuspectClaim {
    fn drop(&mut self) {
        self.suspects.0.lock().is_claiming = false;
    }
}

impl Drop for Suspicion {
    fn drop(&mut self) {
        let groups = &mut self.suspects.0.lock().groups;
        if let Some(index) = groups.iter().position(|group| *group == self.group) {
            groups.swap_remove(index);
        }
    }
}
