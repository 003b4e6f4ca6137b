//! The versions of stored workflows and runs.
//!
//! A worker claims no run of a workflow whose format is newer than it reads. Data is marked with
//! format 2 only when a process of format 1 would get it wrong, so that both can work side by side
//! during an upgrade. `lua/includes/format.lua` marks a workflow whose runs need it.

use flumen_model::protocol::Mocks;
use flumen_model::workflow::{Definition, Root, Step};

pub(crate) const FIRST_FORMAT: u32 = 1;
pub(crate) const NEWEST_FORMAT: u32 = 2;

pub(super) fn newest_if(is_needed: bool) -> u32 {
    if is_needed { NEWEST_FORMAT } else { FIRST_FORMAT }
}

pub(super) fn of_definition(definition: &Definition) -> u32 {
    let is_new = |step: &Step| {
        step.uid.as_str() != step.id.as_str()
            || step.retry.as_ref().is_some_and(|retry| !retry.on.is_empty())
            || step.options.contains_key("prompt")
    };
    let has_search_keys = !definition.settings.search_keys.is_empty();
    newest_if(
        has_search_keys
            || definition.walk().any(is_new)
            || definition.refers_to(&Root::IdempotencyKey),
    )
}

pub(super) fn of_mocks(mocks: &Mocks) -> u32 {
    newest_if(!mocks.passes.is_empty() || !mocks.errors.is_empty())
}
