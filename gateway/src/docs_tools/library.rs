//! The manual and the OpenAPI document as pages of sections, and a search over them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

pub(super) const OPENAPI: &str = "openapi.json";
/// Each page's file name and text, from `build.rs`.
const MANUAL: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/pages.rs"));

pub(super) struct Document {
    pub name: &'static str,
    pub text: String,
    pub sections: Vec<Section>,
}

pub(super) struct Section {
    pub heading: String,
    pub text: String,
    lower_case: String,
}

impl Section {
    fn new(heading: &str, text: String) -> Self {
        Self { heading: heading.to_owned(), lower_case: text.to_lowercase(), text }
    }

    /// The line that has the most of the words.
    pub fn excerpt(&self, words: &BTreeSet<String>) -> String {
        let lines = self.text.lines().filter(|line| !line.starts_with('#'));
        let missing_words = |line: &&str| {
            let line = line.to_lowercase();
            (words.iter().filter(|word| !line.contains(*word)).count(), line.is_empty())
        };
        format!("{:.300}", lines.min_by_key(missing_words).unwrap_or_default().trim())
    }
}

pub(super) fn load(openapi: &Value) -> Vec<Document> {
    let pages = MANUAL.iter().map(|&(name, text)| Document {
        name,
        text: text.to_owned(),
        sections: split_markdown(text),
    });
    let api =
        Document { name: OPENAPI, text: openapi.to_string(), sections: split_openapi(openapi) };
    pages.chain([api]).collect()
}

pub(super) fn words(query: &str) -> BTreeSet<String> {
    let words = query.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    // "signatures" should find "signature".
    let stem = |word: &str| {
        word.strip_suffix('s').filter(|stem| stem.len() > 3).unwrap_or(word).to_lowercase()
    };
    words.filter(|word| !word.is_empty()).map(stem).collect()
}

/// Ranks sections by BM25, best first. A word in the heading counts as several matches.
pub(super) fn search<'a>(
    documents: &'a [Document],
    words: &BTreeSet<String>,
) -> Vec<(&'a Document, &'a Section)> {
    let mut scored: Vec<_> = (documents.iter())
        .flat_map(|document| document.sections.iter().map(move |section| (0.0, document, section)))
        .collect();
    let total = scored.len() as f64;
    let mean_length =
        scored.iter().map(|(.., section)| section.text.len() as f64).sum::<f64>() / total;
    for word in words {
        let matching =
            scored.iter().filter(|(.., section)| section.lower_case.contains(word)).count();
        let rarity = (1.0 + total / matching.max(1) as f64).ln();
        for (score, _, section) in &mut scored {
            let in_heading = if section.heading.to_lowercase().contains(word) { 4 } else { 0 };
            let count = (section.lower_case.matches(word).count() + in_heading) as f64;
            *score +=
                rarity * count / (count + 0.6 + 0.6 * section.text.len() as f64 / mean_length);
        }
    }
    scored.retain(|(score, ..)| *score > 0.0);
    scored.sort_by(|left, right| right.0.total_cmp(&left.0));
    scored.into_iter().map(|(_, document, section)| (document, section)).collect()
}

fn split_markdown(text: &str) -> Vec<Section> {
    let (mut parts, mut in_code) = (Vec::<(&str, String)>::new(), false);
    for line in text.split_inclusive('\n') {
        in_code ^= line.starts_with("```");
        match parts.last_mut() {
            Some((_, part)) if in_code || !line.starts_with('#') => part.push_str(line),
            _ => parts.push((line.trim_start_matches('#').trim(), line.to_owned())),
        }
    }
    parts.into_iter().map(|(heading, part)| Section::new(heading, part)).collect()
}

/// A section for each operation, under its id, and for each schema.
fn split_openapi(document: &Value) -> Vec<Section> {
    fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
        value.as_object().into_iter().flatten()
    }
    let operations = entries(&document["paths"]).flat_map(|(path, methods)| {
        entries(methods).filter_map(move |(method, operation)| {
            let text = format!("{:#}", json!({ path: { method: operation } }));
            Some(Section::new(operation["operationId"].as_str()?, text))
        })
    });
    let schemas = entries(&document["components"]["schemas"])
        .map(|(name, schema)| Section::new(name, format!("{schema:#}")));
    operations.chain(schemas).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_in_a_code_block_is_no_heading() {
        let sections = split_markdown("# One\n```sh\n# comment\n```\n## Two\ntext\n");
        let headings: Vec<_> = sections.iter().map(|section| &section.heading).collect();
        assert_eq!(headings, ["One", "Two"]);
    }
}
