//! The runs of one partition that this worker holds, and when their leases were last renewed.

use std::collections::hash_map::Entry;
use std::time::Duration;

use flumen_model::protocol::{RunId, TenantId, WorkflowId};
use flumen_store::{Claimed, LeaseId};
use foldhash::HashMap;
use tokio::time::Instant;

use super::capacity::Slot;
use super::suspects::Suspicion;
use crate::actors::Actors;

pub(super) struct HeldRuns {
    runs: HashMap<RunId, HeldRun>,
    pub by_tenant: HashMap<TenantId, usize>,
    actors: Actors,
}

struct HeldRun {
    tenant: TenantId,
    lease_id: LeaseId,
    renewed: Instant,
    workflow: WorkflowId,
    suspicion: Option<Suspicion>,
    _slot: Slot,
}

impl HeldRuns {
    pub fn new(actors: Actors) -> Self {
        Self { runs: HashMap::default(), by_tenant: HashMap::default(), actors }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn contains(&self, run: RunId) -> bool {
        self.runs.contains_key(&run)
    }

    pub fn add(
        &mut self,
        run: &Claimed,
        _slot: Slot,
        suspicion: Option<Suspicion>,
        renewed: Instant,
    ) {
        // This worker's earlier lease on the run expired unnoticed, and it has claimed the run again.
        if let Some(earlier) = self.runs.get(&run.lease_id.run) {
            self.stop(&earlier.lease_id.clone());
        }
        let (tenant, workflow, lease_id) = (run.tenant, run.workflow, run.lease_id.clone());
        self.runs.insert(
            lease_id.run,
            HeldRun { tenant, lease_id, renewed, workflow, suspicion, _slot },
        );
        *self.by_tenant.entry(tenant).or_default() += 1;
    }

    /// Frees the run's slot. Returns its workflow, if it was held.
    pub fn forget(&mut self, lease_id: &LeaseId) -> Option<WorkflowId> {
        let Entry::Occupied(entry) = self.runs.entry(lease_id.run) else { return None };
        let held = entry.get().lease_id.is_same(lease_id).then(|| entry.remove())?;
        if let Entry::Occupied(mut count) = self.by_tenant.entry(held.tenant) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        Some(held.workflow)
    }

    /// Has the run's actor stop it. Returns whether it was held.
    pub fn stop(&mut self, lease_id: &LeaseId) -> bool {
        let workflow = self.forget(lease_id);
        workflow.map(|workflow| self.actors.stop_run(workflow, lease_id.clone())).is_some()
    }

    /// A run that records something is no longer suspected of killing workers.
    pub fn note_commit(&mut self, run: RunId, sent_at: Instant, has_recorded: bool) {
        if let Some(held) = self.runs.get_mut(&run) {
            held.renewed = sent_at;
            held.suspicion.take_if(|_| has_recorded);
        }
    }

    /// The leases that were last renewed `age` ago or more. They count as renewed now.
    pub fn take_due(&mut self, age: Duration) -> impl Iterator<Item = (TenantId, &LeaseId)> {
        let now = Instant::now();
        self.runs.values_mut().filter(move |held| held.renewed + age <= now).map(move |held| {
            held.renewed = now;
            (held.tenant, &held.lease_id)
        })
    }
}

/// Runs are still held here only if the partition's loop has panicked or the worker is out of time.
impl Drop for HeldRuns {
    fn drop(&mut self) {
        for (_, held) in self.runs.drain() {
            self.actors.stop_run(held.workflow, held.lease_id);
        }
    }
}
