//! Making the stored fields of a retry from the run that it retries. Scripts only check that the
//! retry may still be made, and queue it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use flumen_engine::{Plan, Resumption, resume};
use flumen_model::protocol::{Result, RetryFrom, Revision, RunId, RunSource};
use flumen_model::workflow::Workflow;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::admission::Lanes;
use super::run_meta::RunMeta;
use super::{Head, StoredRun, encode, format};
use crate::{Args, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryMode {
    /// Every step runs again, under new effect keys.
    FromStart,
    Resume {
        is_forced: bool,
    },
}

impl RetryMode {
    pub fn new(from: RetryFrom, is_forced: bool) -> Self {
        match from {
            RetryFrom::Start => Self::FromStart,
            RetryFrom::FailedStep => Self::Resume { is_forced },
        }
    }
}

pub(super) struct PreparedRetry {
    meta: String,
    format: u32,
    /// What the tenant is charged for, besides the metadata.
    pub bytes: usize,
    /// The other fields of the run's hash, each name followed by its value.
    fields: Vec<String>,
}

impl PreparedRetry {
    /// The arguments that `read_retry` in `lua/includes/retry.lua` reads.
    pub fn write(&self, args: &mut Args) {
        args.push(&self.meta).push(self.format).push(self.bytes);
        args.push(self.fields.len()).push(&self.fields);
    }

    fn add(&mut self, name: impl Into<String>, value: String) {
        self.bytes += value.len();
        self.fields.extend([name.into(), value]);
    }
}

/// Prepares retries on one revision of a workflow, and compiles each plan that it needs once.
pub(super) struct RetryPreparer<'a> {
    store: &'a Store,
    workflow: &'a Workflow,
    mode: RetryMode,
    lanes: Lanes,
    plan: Plan,
    /// `None` for a revision that is no longer kept.
    old_plans: HashMap<Revision, Option<Plan>>,
}

impl<'a> RetryPreparer<'a> {
    pub fn new(store: &'a Store, workflow: &'a Workflow, mode: RetryMode) -> Result<Self> {
        let (lanes, plan) = (Lanes::of(workflow)?, Plan::compile(&workflow.definition)?);
        Ok(Self { store, workflow, mode, lanes, plan, old_plans: HashMap::new() })
    }

    /// `trigger`, if given, replaces the failed run's. The inner error is the engine's refusal.
    pub async fn prepare(
        &mut self,
        mut failed: StoredRun,
        trigger: Option<&Value>,
    ) -> Result<Result<PreparedRetry>> {
        let trigger = trigger.unwrap_or(&failed.trigger);
        let mut head = Head::retrying(failed.summary.id, &failed.head);
        let meta = RunMeta {
            lane: self.lanes.lane(trigger),
            batch: head.batch_id.as_deref().map(RunMeta::batch_fingerprint),
            ..RunMeta::new(self.workflow)
        };
        let format = format::newest_if(self.mode != RetryMode::FromStart);
        let mut retry = PreparedRetry { meta: encode(&meta), format, bytes: 0, fields: Vec::new() };
        retry.add("trigger", encode(trigger));

        if let RetryMode::Resume { is_forced } = self.mode {
            let revision = failed.summary.revision;
            self.load_old_plan(revision).await?;
            let resumption = Resumption {
                old_plan: self.old_plans.get(&revision).and_then(Option::as_ref),
                new_plan: &self.plan,
                is_corrected: *trigger != failed.trigger,
                is_forced,
                now_ms: Timestamp::now().as_millisecond().unsigned_abs(),
                key_lifetime: self.store.limits().receiver_key_lifetime.0,
            };
            match resume(failed.journal, &mut failed.signals, &resumption)
                .map(|journal| journal.to_chunk())
            {
                Ok(chunk) if chunk.is_empty() => {}
                Ok(chunk) => retry.add("1", chunk),
                Err(refusal) => return Ok(Err(refusal)),
            }
            let bytes_before_signals = retry.bytes;
            for (index, signal) in failed.signals.iter().enumerate() {
                retry.add(format!("signal:{}", index + 1), encode(signal));
            }
            if !failed.signals.is_empty() {
                let signal_bytes = retry.bytes - bytes_before_signals;
                let state = json!({ "signals": failed.signals.len(), "signalBytes": signal_bytes });
                retry.fields.extend(["state".into(), encode(&state)]);
            }
            for (sender, request) in failed.signal_senders {
                retry.fields.extend([format!("once:{sender}"), request]);
            }
            head.effect_root = Some(failed.head.effect_root.unwrap_or(failed.summary.id));
            (head.format, head.is_forced) = (format, is_forced);
        }
        retry.add("head", encode(&head));
        Ok(Ok(retry))
    }

    async fn load_old_plan(&mut self, revision: Revision) -> Result<()> {
        if let Entry::Vacant(vacant) = self.old_plans.entry(revision) {
            let old = self.store.workflow_at(self.workflow.id, revision).await?;
            vacant.insert(old.map(|old| Plan::compile(&old.definition)).transpose()?);
        }
        Ok(())
    }
}

impl Head {
    fn retrying(failed: RunId, failed_head: &Self) -> Self {
        Self {
            batch_id: failed_head.batch_id.clone(),
            record_id: failed_head.record_id.clone(),
            retry_of: Some(failed),
            traceparent: None,
            ..Self::new(RunSource::Retry)
        }
    }
}
