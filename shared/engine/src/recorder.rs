//! A run's journal in memory. It keeps credentials out of it, and knows what is not yet committed.

use std::collections::BTreeMap;

use flumen_model::protocol::{Error, Result, StepId, Uid};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::journal;
use crate::resume::Alternatives;
use crate::scrubber::Scrubber;
use crate::{Entry, Journal, JournalUpdate, Plan, RunSetup, StepAddress, answers};

/// About what an entry takes besides its input and output.
pub(crate) const ENTRY_BYTES: usize = 80;
/// A longer input is stored once, even if its step is committed several times.
const LONGEST_REPEATED_INPUT: usize = 256;

#[derive(Clone)]
pub(crate) struct Recorder {
    /// It holds no credential.
    journal: Journal,
    /// By position: outputs as later steps need them, where the journal's are scrubbed.
    true_outputs: HashMap<usize, Value>,
    pub scrubber: Scrubber,
    pub recorded_bytes: usize,
    /// The inputs of the steps that are under way and have not been recorded.
    pub open_bytes: usize,
    /// The steps that were dropped before they were recorded, as by the run's timeout.
    pub cut_short: Vec<Entry>,
    /// The steps that a dry run has skipped in any pass, with the mock that each lacked.
    pub skipped: BTreeMap<Uid, StepId>,
    pub alternatives: Alternatives,
    /// By position: whether the committed entry already has the input.
    uncommitted: BTreeMap<usize, bool>,
    pub uncommitted_bytes: usize,
    finished_writes: Vec<String>,
}

/// It carries the credentials too, since a secret may have changed by the time that it is opened.
#[derive(Serialize, Deserialize)]
struct Sealed {
    output: Value,
    credentials: Vec<String>,
}

impl Recorder {
    pub fn open(journal: Journal, plan: &Plan, setup: &RunSetup) -> Result<Self> {
        let (mut scrubber, mut true_outputs) = (plan.scrubber.clone(), HashMap::default());
        setup.secrets.values().for_each(|secret| scrubber.hide(secret));
        if !plan.link_names.is_empty() {
            scrubber
                .hide_links(plan.link_names.iter().map(|name| answers::link_prefix(setup, name)));
        }
        for name in plan.link_names.iter().filter(|name| plan.only_wait(name).is_some()) {
            let token = answers::name_token(setup, name);
            scrubber.hide(&(answers::link_prefix(setup, name) + &token));
            scrubber.hide(&token);
        }
        for (position, entry) in journal.all().iter().enumerate() {
            let Some(sealed) = &entry.sealed else { continue };
            let opened = setup.keyring.open(&setup.tenant.to_string(), sealed)?;
            let sealed: Sealed = serde_json::from_slice(&opened).map_err(Error::internal)?;
            sealed.credentials.iter().for_each(|credential| scrubber.hide(credential));
            // The output may hold a link that an earlier revision made.
            scrubber.hide_links([]);
            true_outputs.insert(position, sealed.output);
        }
        Ok(Self {
            skipped: journal.entries().filter_map(Entry::skipped_for).collect(),
            alternatives: Alternatives::of(&journal),
            journal,
            true_outputs,
            scrubber,
            recorded_bytes: setup.recorded_bytes,
            open_bytes: 0,
            cut_short: Vec::new(),
            uncommitted: BTreeMap::new(),
            uncommitted_bytes: 0,
            finished_writes: Vec::new(),
        })
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    pub fn into_journal(self) -> Journal {
        self.journal
    }

    /// This run's entry at an address, and its output with credentials put back.
    pub fn get(&self, address: &StepAddress) -> Option<(&Entry, &Value)> {
        let position = self.journal.position(address)?;
        let entry = Some(self.journal.at(position)).filter(|entry| !entry.is_inherited)?;
        Some((entry, self.true_outputs.get(&position).unwrap_or(&entry.output)))
    }

    /// The entry's input must already be scrubbed. Each byte count may be an estimate.
    pub fn record(
        &mut self,
        mut entry: Entry,
        input_bytes: usize,
        output_bytes: usize,
        setup: &RunSetup,
    ) {
        let true_output = self.scrub(&mut entry, setup);
        let earlier = (input_bytes > LONGEST_REPEATED_INPUT)
            .then(|| self.journal.position(&entry.address()))
            .flatten()
            .filter(|position| self.journal.at(*position).input == entry.input);
        let is_input_committed =
            earlier.is_some_and(|position| self.uncommitted.get(&position) != Some(&false));
        let bytes = ENTRY_BYTES
            + if earlier.is_some() { 0 } else { input_bytes }
            + output_bytes
            + entry.logs.iter().map(String::len).sum::<usize>();

        self.skipped.extend(entry.skipped_for());
        let position = self.journal.put(entry);
        match true_output {
            Some(output) => self.true_outputs.insert(position, output),
            None => self.true_outputs.remove(&position),
        };
        self.uncommitted.insert(position, is_input_committed);
        self.uncommitted_bytes += bytes;
        self.recorded_bytes += bytes;
    }

    /// Returns the true output, if it held a credential.
    fn scrub(&self, entry: &mut Entry, setup: &RunSetup) -> Option<Value> {
        if let Some(error) = &mut entry.error {
            self.scrubber.scrub_text(&mut error.message);
            error.details.iter_mut().for_each(|details| self.scrubber.scrub(details));
        }
        entry.logs.iter_mut().for_each(|line| self.scrubber.scrub_text(line));
        let credentials = self.scrubber.find_in(&entry.output)?;
        let sealed = Sealed { output: entry.output.clone(), credentials };
        let plain = serde_json::to_vec(&sealed).expect("a JSON value can be written");
        entry.sealed = Some(setup.keyring.seal(&setup.tenant.to_string(), &plain));
        self.scrubber.scrub(&mut entry.output);
        Some(sealed.output)
    }

    /// Changes a recorded entry in a way that adds nothing to its size.
    pub fn amend(&mut self, position: usize, change: impl FnOnce(&mut Entry)) {
        change(self.journal.at_mut(position));
        self.true_outputs.remove(&position);
        self.uncommitted.insert(position, false);
    }

    pub fn note_finished_write(&mut self, key: String) {
        self.finished_writes.push(key);
    }

    pub fn take_update(&mut self) -> JournalUpdate {
        let uncommitted = std::mem::take(&mut self.uncommitted);
        let mut left_out = Vec::new();
        for (&position, _) in uncommitted.iter().filter(|(_, is_committed)| **is_committed) {
            let entry = self.journal.at_mut(position);
            entry.has_same_input = true;
            left_out.push((position, entry.input.take()));
        }
        let entries: Vec<_> =
            uncommitted.keys().map(|position| self.journal.at(*position)).collect();
        let chunk = journal::encode(&entries);
        for (position, input) in left_out {
            let entry = self.journal.at_mut(position);
            (entry.input, entry.has_same_input) = (input, false);
        }
        self.uncommitted_bytes = 0;
        JournalUpdate { chunk, finished_writes: std::mem::take(&mut self.finished_writes) }
    }
}
