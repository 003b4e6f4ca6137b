//! What a run has recorded. In Redis it is a series of chunks, each a JSON list of entries; a
//! later entry for the same step and loop pass replaces an earlier one.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decode;
use super::run_hash::timestamp;
use crate::protocol::{LogLine, Result, StepError, StepId, StepRecord, StepStatus};
use crate::workflow::StepType;

/// One step in one pass. The names are short because Redis holds millions of these.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub id: StepId,
    #[serde(rename = "t")]
    pub step_type: StepType,
    #[serde(rename = "s")]
    pub status: StepStatus,
    #[serde(rename = "p", default, skip_serializing_if = "Vec::is_empty")]
    pub loop_path: Vec<u32>,
    #[serde(rename = "n")]
    pub attempts: u32,
    #[serde(rename = "i", default, skip_serializing_if = "Value::is_null")]
    pub input: Value,
    #[serde(rename = "o", default, skip_serializing_if = "Value::is_null")]
    pub output: Value,
    #[serde(rename = "e", default, skip_serializing_if = "Option::is_none")]
    pub error: Option<StepError>,
    #[serde(rename = "at")]
    pub started_at_ms: u64,
    #[serde(rename = "ms")]
    pub duration_ms: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub logs: Vec<LogLine>,
    /// When a delay or back-off ends, or a wait expires.
    #[serde(rename = "wake", default, skip_serializing_if = "Option::is_none")]
    pub wake_at_ms: Option<u64>,
    /// Which of the run's signals a wait took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<usize>,
    /// Encrypted: the true output, when `output` has had credentials taken out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
}

impl Entry {
    pub fn new(id: StepId, step_type: StepType, loop_path: Vec<u32>, started_at_ms: u64) -> Self {
        Self {
            id,
            step_type,
            status: StepStatus::Running,
            loop_path,
            attempts: 1,
            input: Value::Null,
            output: Value::Null,
            error: None,
            started_at_ms,
            duration_ms: 0,
            reason: None,
            logs: Vec::new(),
            wake_at_ms: None,
            signal: None,
            sealed: None,
        }
    }

    /// What a retry from the failed step keeps: results, and the branch that a router chose.
    /// Choosing again could pay along a second branch.
    fn inherit(self) -> Option<Self> {
        match self.status {
            StepStatus::Succeeded => Some(self),
            _ if self.step_type == StepType::Router && self.output.get("branch").is_some() => {
                Some(Self { status: StepStatus::Running, error: None, ..self })
            }
            _ => None,
        }
    }
}

impl From<Entry> for StepRecord {
    fn from(entry: Entry) -> Self {
        Self {
            id: entry.id,
            step_type: entry.step_type.name().into(),
            status: entry.status,
            iteration: entry.loop_path.last().copied(),
            loop_path: entry.loop_path,
            attempts: entry.attempts,
            input: entry.input,
            output: entry.output,
            error: entry.error,
            started_at: timestamp(entry.started_at_ms),
            duration_ms: entry.duration_ms,
            reason: entry.reason,
            logs: entry.logs,
        }
    }
}

/// The latest entry for each step and pass, in the order in which they began.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    entries: Vec<Entry>,
    positions: HashMap<(StepId, Vec<u32>), usize>,
}

impl Journal {
    /// The first `inherited` chunks come from the run that this one resumes.
    pub(super) fn read(chunks: &[String], inherited: usize) -> Result<Self> {
        let (older, own) = chunks.split_at(inherited.min(chunks.len()));
        let mut first_run = Self::default();
        first_run.put_chunks(older)?;
        let mut journal = Self::default();
        for entry in first_run.entries.into_iter().filter_map(Entry::inherit) {
            journal.put(entry);
        }
        journal.put_chunks(own)?;
        Ok(journal)
    }

    fn put_chunks(&mut self, chunks: &[String]) -> Result<()> {
        for chunk in chunks {
            for entry in decode::<Vec<Entry>>(chunk)? {
                self.put(entry);
            }
        }
        Ok(())
    }

    /// Returns the entry's position in [`Self::entries`].
    pub fn put(&mut self, entry: Entry) -> usize {
        let key = (entry.id.clone(), entry.loop_path.clone());
        let position = *self.positions.entry(key).or_insert(self.entries.len());
        match self.entries.get_mut(position) {
            Some(earlier) => *earlier = entry,
            None => self.entries.push(entry),
        }
        position
    }

    pub fn position(&self, id: &StepId, loop_path: &[u32]) -> Option<usize> {
        self.positions.get(&(id.clone(), loop_path.to_vec())).copied()
    }

    pub fn get(&self, id: &StepId, loop_path: &[u32]) -> Option<&Entry> {
        self.position(id, loop_path).map(|position| &self.entries[position])
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn into_entries(self) -> Vec<Entry> {
        self.entries
    }
}
