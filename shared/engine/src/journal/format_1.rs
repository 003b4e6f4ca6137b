//! Reading journals of format 1.
//!
//! Their entries do not say what became of a side effect, so that is inferred. A resumed run has
//! a copy of the failed run's chunks, and a `Handover` that says where they end.

use flumen_model::protocol::{StepErrorCode, StepStatus};
use serde::{Deserialize, Serialize};

use super::{EffectState, EffectStatus, Entry, Journal};
use crate::plan::is_pause;

/// Where in a journal one run of a chain ended and the next took over.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Handover {
    /// How many chunks had been written by then.
    pub chunks: usize,
    /// The next run has another trigger output.
    corrected: bool,
}

impl Handover {
    /// Keeps what format 1 kept. These rules describe stored data, so they never change.
    pub fn apply(self, journal: &mut Journal) {
        let is_in_doubt = self.corrected || journal.all().iter().any(Entry::failed_but_continued);
        for entry in journal.entries.iter_mut().filter(|entry| !entry.is_inherited) {
            infer_effect(entry);
            let is_repeatable = !entry.has_side_effect() && !is_pause(entry.step_type);
            match entry.status {
                _ if is_in_doubt && is_repeatable => entry.inherit(),
                StepStatus::Succeeded => {}
                _ if entry.output.get("branch").is_some() => {
                    (entry.status, entry.error) = (StepStatus::Running, None);
                }
                _ => entry.inherit(),
            }
        }
    }
}

/// A call of unknown outcome stays so when the next run of the chain fails at it in another way.
pub(super) fn carry_effect(earlier: &Entry, entry: &mut Entry) {
    if entry.effect.is_none() && lacks_result(entry) {
        entry.effect = earlier.effect.filter(|effect| effect.status == EffectStatus::Unknown);
    }
}

pub(super) fn infer_effect(entry: &mut Entry) {
    use StepErrorCode::*;
    if entry.effect.is_some() || !lacks_result(entry) || !entry.has_side_effect() {
        return;
    }
    let only_error = entry.error.as_ref().filter(|_| entry.attempts == 1);
    entry.effect = Some(match only_error.map(|error| (error.code, &error.message)) {
        Some((
            ReferenceMissing
            | TypeMismatch
            | MissingSecret
            | AddressBlocked
            | MemberNotFound
            | UnknownUserField
            | LeaderboardNotInCommunity,
            _,
        )) => EffectState::default(),
        Some((HttpStatus, message)) if is_refusal(message) => {
            EffectState { status: EffectStatus::Refused, ..EffectState::default() }
        }
        _ => EffectState::default().sending(entry.started_at_ms),
    });
}

fn lacks_result(entry: &Entry) -> bool {
    use StepStatus::*;
    matches!(entry.status, Running | Waiting | Failed | Cancelled)
}

/// The status is only in the message, which begins "HOST answered STATUS". A 404, 405 or 410 may
/// have come from a page that the receiver redirected to after it had acted.
fn is_refusal(message: &str) -> bool {
    let status = message.split_once(" answered ").and_then(|(_, rest)| rest.get(..3));
    status.is_some_and(|status| {
        status.starts_with('4')
            && !matches!(status, "404" | "405" | "408" | "409" | "410" | "425" | "429")
    })
}
