//! `set`: its value is its output.

use serde_json::Value;

pub(super) fn perform(mut options: Value) -> Value {
    options["value"].take()
}
