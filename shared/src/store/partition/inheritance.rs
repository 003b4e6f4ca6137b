//! What a retry from the failed step keeps of the run before it. It must pay nothing twice, whether
//! by the same step, along another branch or in another pass.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::journal::Entry;
use crate::protocol::{StepErrorCode, StepId, StepStatus};
use crate::workflow::StepType;

/// Where in a journal one run of a chain ended and the next took over.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Handover {
    /// How many chunks had been written by then.
    pub chunks: usize,
    /// The next run has another trigger output.
    pub corrected: bool,
}

/// The steps of earlier runs that may have touched the world, each under its loop path and every
/// shorter one.
#[derive(Clone, Debug, Default)]
pub(super) struct Effects(HashSet<(StepId, Vec<u32>)>);

impl Effects {
    pub fn contains(&self, id: &StepId, within: &[u32]) -> bool {
        !self.0.is_empty() && self.0.contains(&(id.clone(), within.to_vec()))
    }

    pub fn note(&mut self, entries: &[Entry]) {
        for entry in entries.iter().filter(|entry| may_have_acted(entry)) {
            let paths = (0..=entry.loop_path.len()).map(|depth| entry.loop_path[..depth].to_vec());
            self.0.extend(paths.map(|path| (entry.id.clone(), path)));
        }
    }
}

impl Handover {
    pub fn inherit(self, entries: Vec<Entry>) -> impl Iterator<Item = Entry> {
        let is_payment = |entry: &Entry| entry.status == StepStatus::Succeeded && is_effect(entry);
        let last_position = entries.iter().rposition(is_payment);
        let payments = entries.iter().filter(|entry| is_payment(entry));
        let last_start_ms = payments.map(|entry| entry.started_at_ms).max();
        entries.into_iter().enumerate().filter_map(move |(position, entry)| {
            let is_before_payment = Some(position) < last_position
                && Some(entry.started_at_ms + entry.duration_ms) <= last_start_ms;
            self.keep(entry, is_before_payment)
        })
    }

    fn keep(self, entry: Entry, is_before_payment: bool) -> Option<Entry> {
        let is_repeatable =
            !is_effect(&entry) && !matches!(entry.step_type, StepType::Delay | StepType::Wait);
        match entry.status {
            _ if entry.is_provisional => Some(entry),
            StepStatus::Succeeded if self.corrected && is_repeatable => Some(provisional(entry)),
            StepStatus::Succeeded => Some(entry),
            // `onError` went on from it, and what was paid then may have been in its place.
            StepStatus::Failed if is_before_payment && entry.output.get("error").is_some() => {
                Some(entry)
            }
            // Its items say whose the finished passes were.
            _ if entry.step_type == StepType::Loop => Some(provisional(entry)),
            _ if entry.step_type != StepType::Router => None,
            _ if self.corrected => Some(provisional(entry)),
            _ if entry.output.get("branch").is_some() => {
                Some(Entry { status: StepStatus::Running, error: None, ..entry })
            }
            _ => None,
        }
    }
}

fn provisional(entry: Entry) -> Entry {
    // An output with credentials taken out is worked out again.
    let status = if entry.sealed.is_some() { StepStatus::Cancelled } else { entry.status };
    Entry { is_provisional: true, sealed: None, status, ..entry }
}

/// A step that was cut short has no input, and then counts as a write.
fn is_effect(entry: &Entry) -> bool {
    entry.step_type.has_side_effect(entry.input["action"].as_str())
}

fn may_have_acted(entry: &Entry) -> bool {
    use StepErrorCode::*;
    let never_began = entry.attempts == 1
        && matches!(
            entry.error.as_ref().map(|error| error.code),
            Some(
                ReferenceMissing
                    | TypeMismatch
                    | MissingSecret
                    | AddressBlocked
                    | MemberNotFound
                    | UnknownUserField
                    | LeaderboardNotInCommunity
            )
        );
    is_effect(entry) && !never_began
}
