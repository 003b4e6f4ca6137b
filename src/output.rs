//! What commands print: tables for people, JSON for scripts, and failures.
//!
//! Names, payloads and errors are other people's text, so no control character leaves here but
//! line ends and tabs.

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use comfy_table::{Table, presets};
use flumen_model::protocol;
use serde::Serialize;

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", escape(text, is_unsafe))?)
}

/// One line on standard error, for whoever is watching.
pub fn note(text: impl Display) {
    writeln!(io::stderr(), "{}", inline(text)).ok();
}

/// Text that can neither start a line of its own nor reverse the rest of this one.
pub fn inline(text: impl Display) -> String {
    escape(text, |letter| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    })
}

fn is_unsafe(letter: char) -> bool {
    letter.is_control() && !matches!(letter, '\n' | '\t')
}

/// In JSON's spelling, so that escaping a JSON text does not change its value.
fn escape(text: impl Display, must: fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for letter in text.to_string().chars() {
        match letter {
            '\n' if must(letter) => escaped.push_str("\\n"),
            _ if must(letter) => escaped.push_str(&format!("\\u{:04x}", u32::from(letter))),
            _ => escaped.push(letter),
        }
    }
    escaped
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

pub fn print_table<const COLUMNS: usize>(
    headings: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> Result<()> {
    let mut table = Table::new();
    let rows = rows.into_iter().map(|row| row.map(inline));
    table.load_style(presets::NOTHING).set_header(headings).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    print(table.trim_fmt())
}

pub fn report(error: &anyhow::Error) -> ExitCode {
    let reader_left = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    if !error.downcast_ref().is_some_and(reader_left) {
        let causes = error.chain().map(|cause| match cause.downcast_ref::<protocol::Error>() {
            Some(api_error) => api_error.message.clone(),
            None => cause.to_string(),
        });
        eprintln!("error: {}", escape(causes.collect::<Vec<_>>().join(": "), is_unsafe));
    }
    ExitCode::FAILURE
}
