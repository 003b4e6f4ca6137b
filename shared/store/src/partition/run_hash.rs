//! The fields of a run's hash.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::inheritance::Handover;
use super::results::read_status;
use super::run_meta::RunMeta;
use super::{FORMAT, Journal, decode, encode, parse, unreadable};
use flumen_model::protocol::{
    Mode, Result, Revision, Run, RunId, RunSource, RunStatus, RunSummary, StepError, StepId,
    StepRecord, StepStatus, WorkflowId,
};
use flumen_telemetry as telemetry;

/// What is known of a run when it is accepted. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Head {
    format: u32,
    pub source: RunSource,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<RunId>,
    /// The run whose effect keys this one uses.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect_root: Option<RunId>,
    /// One for each run that this one resumes, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    handovers: Vec<Handover>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<TestSetup>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestSetup {
    pub mode: Mode,
    pub node: Option<StepId>,
    pub mocks: BTreeMap<StepId, Value>,
}

impl Head {
    pub(super) fn new(source: RunSource) -> Self {
        Self {
            format: FORMAT,
            source,
            batch_id: None,
            record_id: None,
            retry_of: None,
            effect_root: None,
            handovers: Vec::new(),
            traceparent: telemetry::current_traceparent(),
            test: None,
        }
    }
}

/// The `state` field, which most runs lack. Scripts keep more in it than is read here.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct State {
    retried_by: Option<RunId>,
}

/// The parts of a run's summary that come from its metadata and from the sorted set it is in.
pub(super) struct RunInfo {
    pub id: RunId,
    pub workflow: WorkflowId,
    pub revision: Revision,
    pub status: RunStatus,
    /// When it was accepted, in microseconds.
    pub order: u64,
}

/// How a run ended.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Box<RawValue>>,
    /// `explicit:ID` or `auto:ID`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<StepError>,
}

/// Larger outputs are stored in a field of their own, so that lists need not read them.
const LARGEST_INLINE_OUTPUT: usize = 256 * 1024;

impl Outcome {
    /// The `result` field, and the `output` field or nothing.
    pub(super) fn store(mut self) -> (String, String) {
        let spilled = self.output.take_if(|output| output.get().len() > LARGEST_INLINE_OUTPUT);
        (encode(&self), spilled.map(|output| output.get().to_owned()).unwrap_or_default())
    }

    pub(super) fn read(result: Option<&str>, spilled: Option<String>) -> Result<Self> {
        let mut outcome: Self = result.map(decode).transpose()?.unwrap_or_default();
        if let Some(spilled) = spilled {
            outcome.output =
                Some(RawValue::from_string(spilled).map_err(|_| unreadable::<Self>())?);
        }
        Ok(outcome)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Signal {
    pub name: String,
    pub data: Value,
}

/// A run's hash, split into its parts but not yet parsed.
#[derive(Default)]
pub(super) struct Fields {
    pub meta: String,
    head: String,
    /// Left out of lists.
    trigger: Option<String>,
    result: Option<String>,
    output: Option<String>,
    end: Option<String>,
    state: Option<String>,
    chunks: BTreeMap<usize, String>,
    signals: BTreeMap<usize, String>,
    /// A script that reads a run adds these two.
    status: String,
    order: String,
}

impl Fields {
    pub fn from_pairs<Text: AsRef<str> + Into<String>>(
        flat: impl IntoIterator<Item = Text>,
    ) -> Self {
        let mut fields = Self::default();
        let mut flat = flat.into_iter();
        while let (Some(name), Some(value)) = (flat.next(), flat.next().map(Text::into)) {
            match name.as_ref() {
                "route" => fields.meta = value,
                "head" => fields.head = value,
                "trigger" => fields.trigger = Some(value),
                "result" => fields.result = Some(value),
                "output" => fields.output = Some(value),
                "end" => fields.end = Some(value),
                "state" => fields.state = Some(value),
                "status" => fields.status = value,
                "order" => fields.order = value,
                other => {
                    let (list, number) = match other.strip_prefix("signal:") {
                        Some(number) => (&mut fields.signals, number),
                        None => (&mut fields.chunks, other),
                    };
                    list.extend(number.parse().ok().map(|number| (number, value)));
                }
            }
        }
        fields
    }

    pub fn chunk_count(&self) -> usize {
        self.chunks.len()
    }

    /// The size of an unfinished run. It must agree with `measure` in `lua/includes/changes.lua`.
    pub fn payload_bytes(&self) -> usize {
        let parts = [&self.meta, &self.head].into_iter().chain(&self.trigger);
        parts.chain(self.chunks.values()).map(String::len).sum()
    }

    /// Parses a reply of `read_run` or `list_runs`.
    pub fn read(id: RunId, flat: Vec<String>) -> Result<StoredRun> {
        let fields = Self::from_pairs(flat);
        let RunMeta { workflow, revision, .. } = decode(&fields.meta)?;
        let (status, order) = (read_status(&fields.status)?, parse(&fields.order)?);
        fields.parse(RunInfo { id, workflow, revision, status, order })
    }

    pub fn parse(self, info: RunInfo) -> Result<StoredRun> {
        let head: Head = decode(&self.head)?;
        let state: State = self.state.as_deref().map(decode).transpose()?.unwrap_or_default();
        let is_spilled = self.output.is_some();
        let outcome = Outcome::read(self.result.as_deref(), self.output)?;
        let created_at_ms = info.order / 1000;
        let finished_at = self.end.as_deref().and_then(|end| end.split(' ').nth(1));
        let finished_at_ms = finished_at.map(parse::<u64>).transpose()?;
        let summary = RunSummary {
            id: info.id,
            workflow_id: info.workflow,
            revision: info.revision,
            status: info.status,
            mode: head.test.as_ref().map_or(Mode::Live, |test| test.mode),
            source: head.source,
            error: outcome.error.clone(),
            batch_id: head.batch_id.clone(),
            record_id: head.record_id.clone(),
            retry_of: head.retry_of,
            retried_by: state.retried_by,
            created_at: timestamp(created_at_ms),
            finished_at: finished_at_ms.map(|at| timestamp(at.max(created_at_ms))),
        };
        let chunks: Vec<_> = self.chunks.into_values().collect();
        Ok(StoredRun {
            summary,
            trigger: self.trigger.as_deref().map(decode).transpose()?.unwrap_or_default(),
            journal: Journal::read(&chunks, &head.handovers)?,
            signals: self.signals.values().map(|signal| decode(signal)).collect::<Result<_>>()?,
            head,
            outcome,
            is_spilled,
        })
    }
}

/// All that Redis holds of a run.
pub struct StoredRun {
    pub summary: RunSummary,
    pub head: Head,
    pub trigger: Value,
    pub journal: Journal,
    pub signals: Vec<Signal>,
    pub outcome: Outcome,
    is_spilled: bool,
}

impl StoredRun {
    /// When its first step began, leaving out those of a run that it resumes.
    pub fn started_at_ms(&self) -> Option<u64> {
        // Runs that arrive together are numbered up to a millisecond into the future.
        let accepted_ms = self.summary.created_at.as_millisecond().unsigned_abs().saturating_sub(1);
        let starts = self.journal.entries().map(|entry| entry.started_at_ms);
        starts.filter(|start| *start >= accepted_ms).min()
    }

    pub(super) fn into_run(self) -> Result<Run> {
        let has_ended = self.summary.status.is_finished();
        let steps = self.journal.into_entries().map(StepRecord::from).map(|step| {
            // A run that is ended from outside has no worker to close its open steps.
            let was_cut_short = has_ended && !step.status.is_finished();
            StepRecord {
                status: if was_cut_short { StepStatus::Cancelled } else { step.status },
                ..step
            }
        });
        Ok(Run {
            steps: steps.collect(),
            summary: self.summary,
            trigger: self.trigger,
            output: self
                .outcome
                .output
                .map(|raw| decode(raw.get()))
                .transpose()?
                .unwrap_or_default(),
            output_source: self.outcome.source,
            output_spilled: self.is_spilled,
        })
    }
}

pub(super) fn timestamp(millis: u64) -> Timestamp {
    i64::try_from(millis)
        .ok()
        .and_then(|at| Timestamp::from_millisecond(at).ok())
        .unwrap_or(Timestamp::MAX)
}
