//! JSON and YAML that a person gives, in a file or as an argument.

use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use flumen_model::workflow::Object;
use serde_json::Value;

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Value> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).context("Cannot read it")?;
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_garbled && !text.contains('\0'), "It is not UTF-8 text. Save it as UTF-8.");
    ensure!(!text.trim().is_empty(), "It is empty.");
    let extension = path.extension().map(|extension| extension.to_ascii_lowercase());
    let is_json = match extension.as_ref().and_then(|extension| extension.to_str()) {
        Some("json") => true,
        Some("yaml" | "yml") => false,
        _ => text.trim_start().starts_with('{'),
    };
    if is_json { parse_json(&text) } else { parse_yaml(&text) }
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(std::fs::File::open(path).context("Cannot open it")?))
}

/// JSON, or `@FILE`.
pub fn argument(text: &str) -> Result<Value, String> {
    let value = text.strip_prefix('@').map_or_else(|| parse_json(text), |file| read(file.as_ref()));
    value.map_err(|error| crate::output::inline(format_args!("{error:#}")))
}

pub fn object_argument(text: &str) -> Result<Object, String> {
    match argument(text)? {
        Value::Object(object) => Ok(object),
        _ => Err(r#"It is not an object, such as {"body": {"id": 1}}."#.into()),
    }
}

fn parse_json(text: &str) -> Result<Value> {
    serde_json::from_str(text).map_err(|error| {
        let rest = line(text, error.line()).get(error.column().saturating_sub(1)..);
        let stray = ["//", "/*", "#", "```", "NaN", "Infinity", "'", "“"]
            .into_iter()
            .find(|stray| rest.is_some_and(|rest| rest.starts_with(stray)));
        let advice = stray.map(|stray| format!(" JSON has no {stray}.")).unwrap_or_default();
        anyhow!("It is not valid JSON: {error}.{advice}")
    })
}

/// From 1.
fn line(text: &str, number: usize) -> &str {
    text.lines().nth(number.saturating_sub(1)).unwrap_or_default()
}

fn parse_yaml(text: &str) -> Result<Value> {
    // `no` and `007` stay text. An excerpt in an error could show a credential.
    let options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        reject_unsupported_tags: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let faulty = line(text, error.location().map_or(0, |place| place.line() as usize));
        let has_bare_reference = faulty.contains(": {{") || faulty.contains("- {{");
        let advice = ". A value that begins with {{ needs quotes around it.";
        let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        anyhow!("It is not valid YAML: {cause}{}", if has_bare_reference { advice } else { "" })
    })
}
