//! A run's journal in memory, and the part of it that Redis does not have yet.

use std::collections::{BTreeSet, HashMap, HashSet};

use flumen_model::crypto::Keyring;
use flumen_model::protocol::{Error, Result, StepId, TenantId};
use flumen_store::{Entry, Journal};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Plan;
use super::scrubber::Scrubber;

/// About what an entry takes besides its input and output.
pub(super) const ENTRY_BYTES: usize = 80;

pub(super) struct Ledger {
    /// Holds no credential.
    journal: Journal,
    /// By position: outputs as later steps need them, where the journal's are scrubbed.
    true_outputs: HashMap<usize, Value>,
    /// By position: the simulated step whose mock would give the entry all of its output.
    missing_mocks: HashMap<usize, StepId>,
    pub scrubber: Scrubber,
    pub taken_signals: HashSet<usize>,
    pub recorded_bytes: usize,
    /// The inputs of the steps that are under way, which are recorded when they end.
    pub open_bytes: usize,
    /// Entries that may be committed only together with the run's end.
    last_words: Vec<Entry>,
    unsent: BTreeSet<usize>,
    pub unsent_bytes: usize,
    unsent_effects: Vec<String>,
    keyring: Keyring,
    tenant: TenantId,
}

/// Carries the credentials too, since a secret may have changed by the time it is opened.
#[derive(Serialize, Deserialize)]
struct Sealed {
    output: Value,
    credentials: Vec<String>,
}

impl Ledger {
    pub fn open(journal: Journal, plan: &Plan, keyring: Keyring) -> Result<Self> {
        let tenant = plan.workflow.tenant;
        let (mut scrubber, mut true_outputs) = (plan.scrubber.clone(), HashMap::new());
        for entry in journal.entries() {
            let Some(sealed) = &entry.sealed else { continue };
            let opened = keyring.open(&tenant.to_string(), sealed)?;
            let sealed: Sealed = serde_json::from_slice(&opened).map_err(Error::internal)?;
            sealed.credentials.iter().for_each(|credential| scrubber.hide(credential));
            let position = journal.position(&entry.id, &entry.loop_path);
            true_outputs.extend(position.map(|position| (position, sealed.output)));
        }
        Ok(Self {
            taken_signals: journal.entries().filter_map(|entry| entry.signal).collect(),
            journal,
            true_outputs,
            missing_mocks: HashMap::new(),
            scrubber,
            recorded_bytes: 0,
            open_bytes: 0,
            last_words: Vec::new(),
            unsent: BTreeSet::new(),
            unsent_bytes: 0,
            unsent_effects: Vec::new(),
            keyring,
            tenant,
        })
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn into_journal(self) -> Journal {
        self.journal
    }

    pub fn output(&self, position: usize) -> &Value {
        self.true_outputs.get(&position).unwrap_or(&self.journal.at(position).output)
    }

    pub fn missing_mock(&self, position: usize) -> Option<&StepId> {
        self.missing_mocks.get(&position)
    }

    /// The entry's input must already be scrubbed.
    pub fn record(&mut self, mut entry: Entry, bytes: usize, missing_mock: Option<StepId>) {
        let credentials = self.scrubber.find_in(&entry.output);
        let true_output = (!credentials.is_empty()).then(|| {
            let sealed = Sealed { output: entry.output.clone(), credentials };
            let plain = serde_json::to_vec(&sealed).expect("a JSON value can be written");
            entry.sealed = Some(self.keyring.seal(&self.tenant.to_string(), &plain));
            self.scrubber.scrub(&mut entry.output);
            sealed.output
        });
        let messages = entry.error.iter_mut().map(|error| &mut error.message);
        messages.chain(&mut entry.logs).for_each(|text| self.scrubber.scrub_text(text));
        let position = self.journal.put(entry);
        self.true_outputs.extend(true_output.map(|output| (position, output)));
        self.missing_mocks.extend(missing_mock.map(|step| (position, step)));
        self.unsent.insert(position);
        self.unsent_bytes += bytes;
        self.recorded_bytes += bytes;
    }

    /// Committed any earlier, a closed router would hide the `stop` inside it from a replay.
    pub fn record_at_end(&mut self, entry: Entry) {
        self.last_words.push(entry);
    }

    /// For a run that something else ends first. A retry would take them for steps gone past.
    pub fn forget_last_words(&mut self) {
        self.last_words.clear();
    }

    pub fn close(&mut self) {
        for entry in std::mem::take(&mut self.last_words) {
            self.record(entry, ENTRY_BYTES, None);
        }
    }

    /// The effect's marker may lapse once all that is recorded now has been committed.
    pub fn note_effect(&mut self, key: String) {
        self.unsent_effects.push(key);
    }

    /// The next chunk, which may be empty, and the effects whose results it holds.
    pub fn take_unsent(&mut self) -> (String, Vec<String>) {
        let positions = std::mem::take(&mut self.unsent);
        let entries: Vec<_> =
            positions.into_iter().map(|position| self.journal.at(position)).collect();
        let chunk = (!entries.is_empty())
            .then(|| serde_json::to_string(&entries).expect("entries have text keys"));
        self.unsent_bytes = 0;
        (chunk.unwrap_or_default(), std::mem::take(&mut self.unsent_effects))
    }
}

/// A value's size as JSON, escapes aside, and its nesting.
#[derive(Clone, Copy, Default)]
pub(super) struct Measure {
    pub bytes: usize,
    pub depth: usize,
}

impl Measure {
    pub fn of(value: &Value) -> Self {
        let nest = |all: Self, (key_bytes, inner): (usize, &Value)| {
            let inner = Self::of(inner);
            Self {
                bytes: all.bytes + key_bytes + inner.bytes + 1,
                depth: all.depth.max(inner.depth + 1),
            }
        };
        let empty = Self { bytes: 1, depth: 1 };
        let bytes = match value {
            Value::Array(items) => return items.iter().map(|item| (0, item)).fold(empty, nest),
            Value::Object(entries) => {
                return entries.iter().map(|(key, entry)| (key.len() + 3, entry)).fold(empty, nest);
            }
            Value::String(text) => text.len() + 2,
            Value::Number(number) => {
                number.as_u64().map_or(8, |whole| whole.checked_ilog10().unwrap_or(0) as usize + 1)
            }
            Value::Null | Value::Bool(_) => 4,
        };
        Self { bytes, depth: 0 }
    }
}
