//! How a run's outcome is stored.

use flumen_engine::Outcome;
use flumen_model::protocol::Result;
use serde_json::value::RawValue;

use super::{decode, encode, unreadable};

/// Larger outputs are stored in a field of their own.
pub(super) const LARGEST_INLINE_OUTPUT: usize = 256 * 1024;
/// Lists read a failed run's `result` for its error.
const LARGEST_BESIDE_ERROR: usize = 1024;

/// The `result` field, and the `output` field or nothing.
pub(super) fn store(mut outcome: Outcome) -> (String, String) {
    let largest =
        if outcome.error.is_some() { LARGEST_BESIDE_ERROR } else { LARGEST_INLINE_OUTPUT };
    let spilled = outcome.output.take_if(|output| output.get().len() > largest);
    (encode(&outcome), spilled.map(|output| output.get().to_owned()).unwrap_or_default())
}

pub(super) fn read(result: Option<&str>, spilled: Option<String>) -> Result<Outcome> {
    let mut outcome: Outcome = result.map(decode).transpose()?.unwrap_or_default();
    if let Some(spilled) = spilled {
        outcome.output = Some(RawValue::from_string(spilled).map_err(|_| unreadable::<Outcome>())?);
    }
    // Format 1 stored a failed run's last result as its output.
    Ok(outcome.without_unchosen_output())
}
