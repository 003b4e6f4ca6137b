//! An event, and what is stored of it as a new run.

use std::time::Duration;

use flumen_model::crypto::fingerprint;
use flumen_model::duration::millis;
use flumen_model::protocol::{RunId, RunSource};
use flumen_model::workflow::{StepType, Workflow};
use serde_json::Value;

use super::admission::AdmissionLimits;
use super::flow_keys::FlowKeys;
use super::run_meta::RunMeta;
use super::search_values::{SearchKeys, searchable};
use super::{Head, encode, packed};
use crate::Store;

/// A caller whose notification is lost finds the answer by polling.
const SHORTEST_RESPONSE_MS: u64 = 5_000;
/// A run's metadata takes less than this.
const META_BYTES: usize = 400;
/// Packed runs are charged with few checks of the quota, so a smaller one would fill before history
/// was dropped for room.
const SMALLEST_QUOTA_FOR_PACKING: u64 = 1 << 20;

pub struct NewRun {
    pub trigger: Value,
    pub source: RunSource,
    pub dedupe: Option<Dedupe>,
    /// What the sender calls the event. It can be searched for.
    pub event_id: Option<String>,
    pub batch: Option<BatchRecord>,
    /// What is amiss with the event, for whoever reads the run.
    pub warning: Option<String>,
}

impl NewRun {
    pub fn new(trigger: Value, source: RunSource, dedupe: Option<Dedupe>) -> Self {
        Self { trigger, source, dedupe, event_id: None, batch: None, warning: None }
    }

    pub fn is_answered_by_step(&self, workflow: &Workflow) -> bool {
        self.source == RunSource::Webhook && workflow.definition.has_step_of_type(StepType::Respond)
    }
}

pub struct BatchRecord {
    pub batch_id: String,
    pub record_id: Option<String>,
}

/// How duplicates are recognized. `key` is any text, and is scoped to one workflow.
pub enum Dedupe {
    Window {
        key: String,
        window: Duration,
    },
    /// The key is reserved until the run ends.
    WhileRunning {
        key: String,
    },
}

pub(super) struct Event {
    pub shared: SharedArgs,
    pub id: RunId,
    pub head: String,
    pub trigger: String,
    /// Empty if the event is not deduplicated.
    pub fingerprint: String,
}

/// The arguments that consecutive events usually share. They are sent once for each such set.
#[derive(PartialEq)]
pub(super) struct SharedArgs {
    pub limits: AdmissionLimits,
    pub meta: RunMeta,
    pub window_ms: Option<u64>,
    pub finds_failed: bool,
    pub storage: Storage,
}

/// The cheapest way in which the run may be stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Storage {
    Hash,
    Packed,
    /// It is packed, and skips the queue if a worker can take it.
    HandedOff,
}

impl Event {
    pub fn new(
        store: &Store,
        workflow: &Workflow,
        limits: AdmissionLimits,
        keys: &FlowKeys<'_>,
        search_keys: &SearchKeys,
        run: &NewRun,
    ) -> Self {
        let mut head =
            Head { search_keys: search_keys.values(&run.trigger), ..Head::new(run.source) };
        head.warning.clone_from(&run.warning);
        head.is_unreported = run.source == RunSource::RunFailed;
        let meta = RunMeta { unreported: head.is_unreported, ..keys.meta(&run.trigger) };
        let mut shared = SharedArgs {
            limits,
            meta,
            window_ms: None,
            finds_failed: false,
            storage: Storage::Hash,
        };
        if let Some(BatchRecord { batch_id, record_id }) = &run.batch {
            shared.meta.batch = Some(RunMeta::batch_fingerprint(batch_id));
            (head.batch_id, head.record_id) = (Some(batch_id.clone()), record_id.clone());
        }
        let seen = |kind: &str, key: &str| {
            fingerprint(&[workflow.id.0.as_bytes(), kind.as_bytes(), key.as_bytes()])
        };
        let fingerprint = match &run.dedupe {
            Some(Dedupe::Window { key, window }) => {
                shared.window_ms = Some(millis(*window).max(1));
                head.dedupe = run.event_id.as_deref().and_then(searchable);
                seen("event", key)
            }
            Some(Dedupe::WhileRunning { key }) => {
                shared.meta.flight.insert(seen("flight", key)).clone()
            }
            None => String::new(),
        };
        if run.is_answered_by_step(workflow) {
            let for_caller = store.limits().keep_result_for.millis().max(SHORTEST_RESPONSE_MS);
            head.response_kept_ms = Some(shared.window_ms.unwrap_or(0).max(for_caller));
        }
        let (head, trigger) = (encode(&head), encode(&run.trigger));
        if store.is_upgrade_finished() && packed::fits(META_BYTES + head.len() + trigger.len()) {
            shared.storage = Storage::for_small_run(workflow, &shared);
        }
        Self { shared, id: RunId::mint(workflow.id.partition()), head, trigger, fingerprint }
    }
}

impl Storage {
    fn for_small_run(workflow: &Workflow, shared: &SharedArgs) -> Self {
        let RunMeta { lane, debounce, flight, .. } = &shared.meta;
        // Only `finish` in Lua gives back a concurrency, debounce or in-flight key.
        if lane.is_some() || debounce.is_some() || flight.is_some() {
            return Self::Hash;
        }
        if shared.limits.share.quota.is_some_and(|quota| quota < SMALLEST_QUOTA_FOR_PACKING) {
            return Self::Hash;
        }
        let may_have_to_wait = workflow.paused
            || workflow.definition.settings.rate.is_some()
            || shared.limits.is_suspended;
        if may_have_to_wait { Self::Packed } else { Self::HandedOff }
    }
}
