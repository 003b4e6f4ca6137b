//! `wait`: holds a run until a signal comes.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Kind, invalid_option, literal};
use crate::duration::Span;
use crate::limits::Limits;
use crate::protocol::{Prompt, Result};
use crate::protocol::arguments::schema_of;
use crate::workflow::settings::require_positive;
use crate::workflow::{Step, scalar};

const LONGEST_NAME: usize = 200;

pub(super) static KIND: Kind = Kind {
    name: "wait",
    description: "Holds the run until it is signalled, by the API or by a person who opens \
                  {{run.signalUrls.NAME}}, a link that an earlier step of the same loop pass can send. \
                  The first answer stands. \
                  Output: the signal's data.",
    schema: schema_of::<WaitOptions>,
    example: || {
        json!({ "options": {
            "signal": "approval",
            "expiresIn": "2d",
            "prompt": { "title": "Refund order {{trigger.body.id}}?" },
        } })
    },
    check,
    ..Kind::PLAIN
};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct WaitOptions {
    /// The signal's name.
    #[serde(deserialize_with = "scalar::text")]
    pub signal: String,
    /// Then the step fails with WAIT_EXPIRED.
    #[serde(default = "a_week")]
    pub expires_in: Span,
    /// What the approver sees.
    pub prompt: Option<Prompt>,
}

fn a_week() -> Span {
    Span::days(7)
}

fn check(step: &Step, _: &Limits) -> Result<()> {
    let name = literal::<String>(step, "signal")?;
    if name.is_some_and(|name| name.trim().is_empty() || name.len() > LONGEST_NAME) {
        let message = format!("Name the signal in 1 to {LONGEST_NAME} bytes, such as \"approval\".");
        return Err(invalid_option("signal", message));
    }
    require_positive("options.expiresIn", literal(step, "expiresIn")?)
}
