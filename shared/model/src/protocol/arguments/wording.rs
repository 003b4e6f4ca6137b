//! The parts of error messages: paths, values, lists, and the nearest name.

use serde_json::Value;

use super::{listed, types_of};
use crate::protocol::Error;
use crate::text::shorten;

const LONGEST_QUOTE: usize = 80;
const LONGEST_LIST: usize = 30;

/// The path of a key in the object at `parent`, written as a reference would write it.
pub fn child_path(parent: &str, key: &str) -> String {
    if key.is_empty() || !key.chars().all(is_name_char) {
        format!("{parent}[{}]", Value::from(key))
    } else if parent.is_empty() {
        key.to_owned()
    } else {
        format!("{parent}.{key}")
    }
}

/// Whether a key with this character can follow a dot.
pub(crate) fn is_name_char(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '$' | '@')
}

/// Text in quotes, cut short if it is long.
pub fn quote(text: &str) -> String {
    format!("\"{}\"", shorten(text, LONGEST_QUOTE))
}

/// Names with commas between them, cut short if there are many.
pub fn list(names: &[impl AsRef<str>]) -> String {
    let shown: Vec<_> =
        names.iter().take(LONGEST_LIST).map(|name| shorten(name.as_ref(), LONGEST_QUOTE)).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A sentence that starts with a space and names the nearest of `known`, or nothing if none is near.
pub fn did_you_mean(wrong: &str, known: &[impl AsRef<str>]) -> String {
    let simplify = |name: &str| -> String {
        name.chars()
            .take(LONGEST_QUOTE)
            .filter(|each| each.is_alphanumeric())
            .flat_map(char::to_lowercase)
            .collect()
    };
    let wrong = simplify(wrong);
    let nearness = |name: &str| {
        let name = simplify(name);
        let is_part =
            wrong.len().min(name.len()) >= 2 && (name.contains(&wrong) || wrong.contains(&name));
        let is_typo = wrong.len() > 2 && strsim::damerau_levenshtein(&wrong, &name) <= 1;
        let score = strsim::jaro_winkler(&wrong, &name);
        if is_part || is_typo { score.max(0.81) } else { score }
    };
    known
        .iter()
        .take(1000)
        .map(|name| (nearness(name.as_ref()), name.as_ref()))
        .filter(|(score, _)| *score > 0.8)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| format!(" Did you mean {}?", quote(name)))
        .unwrap_or_default()
}

/// A value's type, and the value itself if it is short. It is shown whole or not at all, so that a
/// credential in the message can still be found and removed.
pub fn describe(value: &Value) -> String {
    match value {
        Value::String(text) if text.len() <= LONGEST_QUOTE => format!("the text \"{text}\""),
        Value::Number(number) => format!("the number {number}"),
        Value::Bool(flag) => flag.to_string(),
        other => describe_type(other).to_owned(),
    }
}

pub fn describe_type(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

/// A schema's types, as in "text or a list".
pub(crate) fn describe_types(types: &[&str]) -> String {
    let mut names: Vec<_> = types
        .iter()
        .filter_map(|name| match *name {
            "string" => Some("text"),
            "integer" => Some("a whole number"),
            "number" => Some("a number"),
            "boolean" => Some("true or false"),
            "array" => Some("a list"),
            "object" => Some("an object"),
            _ => None,
        })
        .collect();
    names.dedup();
    if names.is_empty() { "a value".to_owned() } else { names.join(" or ") }
}

/// Makes a sentence of a parser's clause, which may quote the whole of a long input.
pub(super) fn sentence(clause: &str) -> String {
    const LONGEST: usize = 400;
    let clause = if clause.len() > LONGEST {
        let tail = clause.ceil_char_boundary(clause.len() - LONGEST / 2);
        &format!("{}{}", shorten(clause, LONGEST_QUOTE), &clause[tail..])
    } else {
        clause
    };
    let mut characters = clause.trim_end_matches('.').chars();
    let first = characters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(characters).chain(['.']).collect()
}

pub(super) fn undeclared(key: &str, known: &[&String]) -> Error {
    let allowed = match known {
        [] => "Nothing can be given here.".to_owned(),
        known => format!("The keys here are: {}.", list(known)),
    };
    Error::invalid(
        "",
        format!("{} is not a known key.{} {allowed}", quote(key), did_you_mean(key, known)),
    )
}

pub(super) fn missing(key: &str, schema: &Value) -> Error {
    let allowed: Vec<_> = listed(schema).filter_map(Value::as_str).collect();
    let what = match allowed.as_slice() {
        [] => describe_types(&types_of(schema)),
        allowed => format!("one of {}", list(allowed)),
    };
    let help = schema["description"].as_str().map(|text| format!(" {text}")).unwrap_or_default();
    Error::invalid(child_path("", key), format!("`{key}` is required: give {what}.{help}"))
}

pub(super) fn not_listed(value: &Value, allowed: &[&Value]) -> Error {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let allowed: Vec<_> = allowed.iter().map(|value| text(value)).collect();
    let wrong = text(value);
    let hint = did_you_mean(&wrong, &allowed);
    Error::invalid(
        "",
        format!("{} is not allowed here.{hint} Use one of: {}.", quote(&wrong), list(&allowed)),
    )
}
