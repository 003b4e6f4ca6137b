//! What a run has recorded. It is stored as a series of chunks, each a JSON list of entries. A
//! later entry for the same address replaces an earlier one.

mod effect;
mod entry;
mod format_1;
mod view;

use std::collections::BTreeMap;

use flumen_model::protocol::{Error, Result, Uid};

pub(crate) use self::effect::{EffectState, EffectStatus};
pub use self::entry::Entry;
pub(crate) use self::entry::{BranchMark, EditNotes};
pub use self::format_1::Handover;
pub use self::view::timestamp;
use crate::{PlanStep, StepAddress};

/// The latest entry for each address, in the order in which they began.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    entries: Vec<Entry>,
    positions: BTreeMap<StepAddress, usize>,
}

impl Journal {
    /// Only a run that was resumed in format 1 has `handovers`.
    pub fn read(chunks: &[String], handovers: &[Handover]) -> Result<Self> {
        let mut journal = Self::default();
        for number in 0..=chunks.len() {
            for handover in handovers.iter().filter(|handover| handover.chunks == number) {
                handover.apply(&mut journal);
            }
            let Some(chunk) = chunks.get(number) else { break };
            let entries: Vec<Entry> = serde_json::from_str(chunk)
                .map_err(|_| Error::internal("A stored journal does not decode."))?;
            entries.into_iter().for_each(|entry| journal.put_stored(entry));
        }
        journal.entries.iter_mut().for_each(format_1::infer_effect);
        Ok(journal)
    }

    fn put_stored(&mut self, mut entry: Entry) {
        let (position, is_new) = self.reserve(&entry);
        if is_new {
            return self.entries.push(entry);
        }
        let earlier = &mut self.entries[position];
        if std::mem::take(&mut entry.has_same_input) {
            entry.input = earlier.input.take();
        }
        format_1::carry_effect(earlier, &mut entry);
        *earlier = entry;
    }

    /// The whole journal as one chunk, or nothing if it is empty.
    pub fn to_chunk(&self) -> String {
        encode(&self.entries)
    }

    /// The entries of this run, without the inherited ones.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| !entry.is_inherited)
    }

    pub fn get(&self, address: &StepAddress) -> Option<&Entry> {
        self.position(address).map(|position| self.at(position)).filter(|entry| !entry.is_inherited)
    }

    /// Returns the entry's position.
    pub(crate) fn put(&mut self, entry: Entry) -> usize {
        match self.reserve(&entry) {
            (position, true) => {
                self.entries.push(entry);
                position
            }
            (position, false) => {
                self.entries[position] = entry;
                position
            }
        }
    }

    /// The position for an entry's address, and whether it is a new one.
    fn reserve(&mut self, entry: &Entry) -> (usize, bool) {
        let position = *self.positions.entry(entry.address()).or_insert(self.entries.len());
        (position, position == self.entries.len())
    }

    /// This also finds an inherited entry.
    pub(crate) fn position(&self, address: &StepAddress) -> Option<usize> {
        self.positions.get(address).copied()
    }

    pub(crate) fn at(&self, position: usize) -> &Entry {
        &self.entries[position]
    }

    /// The entry's address must not be changed.
    pub(crate) fn at_mut(&mut self, position: usize) -> &mut Entry {
        &mut self.entries[position]
    }

    /// Every entry by position, with the inherited ones.
    pub(crate) fn all(&self) -> &[Entry] {
        &self.entries
    }

    pub(crate) fn into_all(self) -> Vec<Entry> {
        self.entries
    }

    /// The positions of a step's entries, inherited or not, whose path begins with `path`.
    pub(crate) fn within<'a>(
        &'a self,
        uid: &'a Uid,
        path: &'a [u32],
    ) -> impl Iterator<Item = usize> + 'a {
        let from_first = self.positions.range(StepAddress::new(uid, path)..);
        from_first
            .take_while(move |(address, _)| address.uid == *uid && address.path.starts_with(path))
            .map(|(_, position)| *position)
    }

    /// Whether a side effect of any of the steps may have happened, in this pass or one inside it.
    pub(crate) fn may_have_acted<'a>(
        &self,
        steps: impl IntoIterator<Item = &'a PlanStep>,
        path: &[u32],
    ) -> bool {
        steps.into_iter().filter(|step| step.has_side_effect).any(|step| {
            self.within(&step.uid, path).any(|position| self.at(position).may_have_acted())
        })
    }
}

impl FromIterator<Entry> for Journal {
    fn from_iter<Entries: IntoIterator<Item = Entry>>(entries: Entries) -> Self {
        let mut journal = Self::default();
        for entry in entries {
            journal.put(entry);
        }
        journal
    }
}

pub(crate) fn encode(entries: &[impl serde::Serialize]) -> String {
    if entries.is_empty() {
        return String::new();
    }
    serde_json::to_string(entries).expect("entries have text keys")
}
