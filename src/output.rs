//! What commands print: tables for people, JSON for scripts, and failures.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use comfy_table::{Table, presets};
use flumen_shared::protocol;
use serde::Serialize;

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

pub fn print_table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt())
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    let reader_left = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    if !error.downcast_ref().is_some_and(reader_left) {
        let causes = error.chain().map(|cause| match cause.downcast_ref::<protocol::Error>() {
            Some(refusal) => refusal.message.clone(),
            None => cause.to_string(),
        });
        eprintln!("error: {}", causes.collect::<Vec<_>>().join(": "));
    }
    ExitCode::FAILURE
}
