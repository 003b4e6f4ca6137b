//! `event-ingest`: a run for each record of a batch.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Kind, TriggerOptions, a_day};
use crate::duration::Span;
use crate::protocol::arguments::{decode, schema_of};
use crate::protocol::{Error, Result};
use crate::workflow::FieldPath;
use crate::workflow::settings::require_positive;

pub(super) static KIND: Kind = Kind {
    description: "Starts a run for each record of a batch POSTed to the trigger's `url`, as \
                  {metadata, data: [records]}, CSV or JSON Lines. A batch is safe to send again. \
                  Output: {record, metadata}.",
    schema: schema_of::<EventIngestOptions>,
    example: || json!({ "batchIdPath": "metadata.batch_id", "recordIdPath": "id" }),
    read,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub struct EventIngestOptions {
    /// Where the message has its batch id, such as metadata.batch_id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_id_path: Option<FieldPath>,
    /// Where a record has its id, such as trade_id.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_id_path: Option<FieldPath>,
    /// A duplicate has the same batch id and record id (batch), or the same record id (record).
    #[serde(default)]
    pub dedupe: DedupeBy,
    #[serde(default = "a_day")]
    pub dedupe_window: Span,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DedupeBy {
    #[default]
    Batch,
    Record,
}

pub(super) fn example_output() -> Value {
    json!({
        "record": { "id": "record-1", "email": "member@example.com" },
        "metadata": { "batch_id": "batch-1" },
    })
}

fn read(options: Value) -> Result<TriggerOptions> {
    let options: EventIngestOptions = decode(options)?;
    require_positive("dedupeWindow", Some(options.dedupe_window))?;
    if options.dedupe == DedupeBy::Record && options.record_id_path.is_none() {
        return Err(Error::invalid(
            "recordIdPath",
            "With dedupe \"record\", say where a record has its id, such as \"trade_id\".",
        ));
    }
    Ok(TriggerOptions::EventIngest(options))
}
