//! What a run has recorded. In Redis it is a series of chunks, each a JSON list of entries; a
//! later entry for the same step and loop pass replaces an earlier one.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decode;
use super::inheritance::{Effects, Handover};
use super::run_hash::timestamp;
use flumen_model::protocol::{LogLine, Result, StepError, StepId, StepRecord, StepStatus};
use flumen_model::workflow::StepType;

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
    /// From the run that this one resumes, and no part of this one until its step is reached.
    #[serde(skip)]
    pub(super) is_provisional: bool,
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
            is_provisional: false,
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
    earlier_effects: Effects,
}

impl Journal {
    pub(super) fn read(chunks: &[String], handovers: &[Handover]) -> Result<Self> {
        let (mut journal, mut read) = (Self::default(), 0);
        for handover in handovers {
            journal.put_chunks(chunks.get(read..handover.chunks).unwrap_or_default())?;
            read = handover.chunks;
            journal.earlier_effects.note(&journal.entries);
            journal.entries = handover.inherit(journal.entries);
        }
        journal.put_chunks(chunks.get(read..).unwrap_or_default())?;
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

    /// Returns the entry's position.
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
        self.find(id, loop_path).filter(|position| !self.entries[*position].is_provisional)
    }

    pub fn at(&self, position: usize) -> &Entry {
        &self.entries[position]
    }

    pub fn get(&self, id: &StepId, loop_path: &[u32]) -> Option<&Entry> {
        self.position(id, loop_path).map(|position| self.at(position))
    }

    /// What the step did in an earlier run, where that holds only if it is asked the same again.
    pub fn provisional(&self, id: &StepId, loop_path: &[u32]) -> Option<&Entry> {
        Some(self.at(self.find(id, loop_path)?)).filter(|entry| entry.is_provisional)
    }

    /// Whether the step may have touched the world in an earlier run, in this pass or one inside it.
    pub fn acted_earlier(&self, id: &StepId, loop_path: &[u32]) -> bool {
        self.earlier_effects.contains(id, loop_path)
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.is_provisional)
    }

    pub fn into_entries(self) -> impl Iterator<Item = Entry> {
        self.entries.into_iter().filter(|entry| !entry.is_provisional)
    }

    fn find(&self, id: &StepId, loop_path: &[u32]) -> Option<usize> {
        self.positions.get(&(id.clone(), loop_path.to_vec())).copied()
    }
}
