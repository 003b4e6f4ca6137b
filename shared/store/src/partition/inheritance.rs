//! What a retry from the failed step keeps of the run before it. The rest is provisional: the
//! interpreter looks at it when it reaches the step, and otherwise it is no part of the new run.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::journal::Entry;
use flumen_model::protocol::{StepErrorCode, StepId, StepStatus};
use flumen_model::workflow::StepType;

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
        for entry in entries.iter().filter(|entry| !entry.is_provisional && may_have_acted(entry)) {
            let paths = (0..=entry.loop_path.len()).map(|depth| entry.loop_path[..depth].to_vec());
            self.0.extend(paths.map(|path| (entry.id.clone(), path)));
        }
    }
}

impl Handover {
    /// Each entry keeps its position.
    pub fn inherit(self, entries: Vec<Entry>) -> Vec<Entry> {
        // Results may rest on the old record, or on a failure that is now tried again.
        let is_in_doubt = self.corrected || entries.iter().any(was_gone_on_from);
        entries.into_iter().map(|entry| inherit(entry, is_in_doubt)).collect()
    }
}

fn inherit(entry: Entry, is_in_doubt: bool) -> Entry {
    let is_repeatable =
        !is_effect(&entry) && !matches!(entry.step_type, StepType::Delay | StepType::Wait);
    let has_chosen = entry.step_type == StepType::Router && entry.output.get("branch").is_some();
    match entry.status {
        _ if entry.is_provisional => entry,
        _ if is_in_doubt && is_repeatable => provisional(entry),
        StepStatus::Succeeded => entry,
        _ if has_chosen => Entry { status: StepStatus::Running, error: None, ..entry },
        _ => provisional(entry),
    }
}

/// It failed with `onError: continue`.
fn was_gone_on_from(entry: &Entry) -> bool {
    entry.status == StepStatus::Failed && entry.output.get("error").is_some()
}

fn provisional(entry: Entry) -> Entry {
    // An output with credentials taken out is worked out again.
    let is_lost = entry.sealed.is_some() && entry.status == StepStatus::Succeeded;
    let status = if is_lost { StepStatus::Cancelled } else { entry.status };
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
