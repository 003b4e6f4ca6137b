//! `flumen ledger`.

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::listing::Listing;
use super::{Common, trace};
use crate::output;

#[derive(Args)]
pub struct Arguments {
    /// Only this member's, by email or id
    member: Option<String>,
    /// Only this field's, by its read key or write key, or this leaderboard's, by its id
    #[arg(long)]
    field: Option<String>,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    common: Common,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    at: Timestamp,
    member_id: String,
    email: Option<String>,
    field: String,
    action: String,
    amount: Value,
    value: Value,
    record_id: Option<String>,
    run_id: Option<String>,
    key_name: Option<String>,
}

pub async fn run(Arguments { member, field, listing, common }: Arguments) -> Result<()> {
    let filter = [("member", member.as_deref()), ("field", field.as_deref())];
    listing.print((&common.connect()?, &common), "/v1/ledger", &filter, print_entries).await
}

fn print_entries(entries: Vec<Entry>) -> Result<()> {
    if entries.is_empty() {
        output::note("No writes.");
        return Ok(());
    }
    let shown = |value: Value| if value.is_null() { String::new() } else { value.to_string() };
    let row = |entry: Entry| {
        [
            trace::local(entry.at),
            entry.email.unwrap_or(entry.member_id),
            entry.field,
            entry.action,
            shown(entry.amount),
            shown(entry.value),
            entry.record_id.unwrap_or_default(),
            entry.run_id.or(entry.key_name).unwrap_or_default(),
        ]
    };
    let headings = ["AT", "MEMBER", "FIELD", "ACTION", "AMOUNT", "BALANCE", "RECORD", "RUN OR KEY"];
    output::print_table(headings, entries.into_iter().map(row))
}
