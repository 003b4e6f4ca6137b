//! Takes credentials out of all that a run records, wherever a receiver or a step has put them.

mod forms;

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use flumen_model::payload::Payload;
use flumen_model::workflow::credentials;
use serde_json::Value;
use url::{Position, Url};

use self::forms::{Forms, SHORTEST_EMBEDDED};
use crate::answers::LINK_TOKEN_PREFIX;

const MARKER: &str = "__REDACTED__";
/// A shorter path is a route, such as `/api/v1/orders`, and holds no token.
const SHORTEST_SECRET_PATH: usize = 24;

#[derive(Clone, Default)]
pub struct Scrubber {
    /// Each credential in each form that it travels in.
    forms: Arc<Forms>,
    /// What comes before the token in the run's approval links, if it may have any. Tokens are
    /// recognised by their shape, because a loop can make thousands.
    link_prefixes: Option<Vec<String>>,
}

impl Scrubber {
    pub fn hide(&mut self, credential: &str) {
        if credential.is_empty() || self.forms.contains(credential) {
            return;
        }
        let mut forms = vec![credential.to_owned()];
        forms.extend(base64_forms(credential));
        if credential.trim() != credential {
            forms.extend(base64_forms(credential.trim()));
        }
        if credential.len() >= SHORTEST_EMBEDDED {
            let in_form: String = form_urlencoded::byte_serialize(credential.as_bytes()).collect();
            let in_json = Value::from(credential).to_string();
            let in_json = &in_json[1..in_json.len() - 1];
            forms.extend([
                in_form.replace('+', "%20"),
                in_form,
                in_json.replace('/', "\\/"),
                in_json.to_owned(),
                html_escape::encode_safe(credential).into_owned(),
                html_escape::encode_quoted_attribute(credential).into_owned(),
                credential.to_uppercase(),
                credential.to_lowercase(),
            ]);
            let trimmed = Some(credential.trim()).filter(|rest| rest.len() >= SHORTEST_EMBEDDED);
            forms.extend(trimmed.map(str::to_owned));
            forms.extend(secret_part_of_url(credential));
        }
        let known = Arc::make_mut(&mut self.forms);
        forms.iter().for_each(|form| known.insert(form));
    }

    pub fn memory(&self) -> usize {
        self.forms.memory
    }

    fn is_idle(&self) -> bool {
        self.forms.is_empty() && self.link_prefixes.is_none()
    }

    pub fn hide_links(&mut self, prefixes: impl IntoIterator<Item = String>) {
        self.link_prefixes.get_or_insert_default().extend(prefixes);
    }

    /// The forms that the value holds, or `None` if there is nothing to take out of it.
    pub fn find_in(&self, value: &Value) -> Option<Vec<String>> {
        if self.is_idle() {
            return None;
        }
        let (mut found, mut has_link) = (BTreeSet::new(), false);
        for_each_text(value, &mut |text| {
            self.forms.find(text, &mut found);
            has_link |= self.link_prefixes.is_some() && text.contains(LINK_TOKEN_PREFIX);
        });
        (has_link || !found.is_empty()).then(|| found.into_iter().map(str::to_owned).collect())
    }

    /// Like `find_in`, but most text need not be parsed.
    pub fn find_in_payload(&self, payload: &Payload) -> Option<Vec<String>> {
        if self.is_idle() || payload.text().is_some_and(|json| self.is_surely_clean(json)) {
            return None;
        }
        self.find_in(&payload.view())
    }

    /// It looks only at the text, so an escape makes it unsure.
    fn is_surely_clean(&self, json: &str) -> bool {
        self.is_idle()
            || !(json.contains('\\')
                || json.contains(LINK_TOKEN_PREFIX)
                || self.forms.may_be_in(json))
    }

    pub(crate) fn scrub_payload(&self, payload: &mut Payload) {
        if !self.is_idle() && !payload.text().is_some_and(|json| self.is_surely_clean(json)) {
            payload.edit(|value| self.scrub(value));
        }
    }

    pub fn scrub(&self, value: &mut Value) {
        match value {
            _ if self.is_idle() => {}
            Value::String(text) if self.forms.contains(text) => *value = credentials::marker(),
            Value::String(text) => {
                let is_only_link = self.scrub_links(text) && text == MARKER;
                self.scrub_text(text);
                if is_only_link {
                    *value = credentials::marker();
                }
            }
            Value::Number(_) if long_digits(value).is_some_and(|it| self.forms.contains(&it)) => {
                *value = credentials::marker()
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub(item)),
            Value::Object(entries) => {
                entries.values_mut().for_each(|entry| self.scrub(entry));
                let is_secret = |key: &String| {
                    key.len() >= SHORTEST_EMBEDDED
                        && (key.contains(LINK_TOKEN_PREFIX) || !self.forms_in(key).is_empty())
                };
                if entries.keys().any(is_secret) {
                    let rename = |(mut key, entry)| {
                        self.scrub_text(&mut key);
                        (key, entry)
                    };
                    *entries = std::mem::take(entries).into_iter().map(rename).collect();
                }
            }
            _ => {}
        }
    }

    /// Longest first.
    fn forms_in(&self, text: &str) -> Vec<&str> {
        let mut found = BTreeSet::new();
        self.forms.find(text, &mut found);
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|form| std::cmp::Reverse(form.len()));
        found
    }

    /// Returns whether the text had a link.
    fn scrub_links(&self, text: &mut String) -> bool {
        let Some(prefixes) =
            self.link_prefixes.as_ref().filter(|_| text.contains(LINK_TOKEN_PREFIX))
        else {
            return false;
        };
        let is_in_token = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
        let mut parts = text.split(LINK_TOKEN_PREFIX);
        let mut scrubbed = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let prefix = prefixes.iter().find(|prefix| scrubbed.ends_with(*prefix));
            scrubbed.truncate(scrubbed.len() - prefix.map_or(0, String::len));
            scrubbed.extend([MARKER, part.trim_start_matches(is_in_token)]);
        }
        *text = scrubbed;
        true
    }

    pub fn scrub_text(&self, text: &mut String) {
        self.scrub_links(text);
        for form in self.forms_in(text) {
            *text = text.replace(form, MARKER);
        }
    }
}

/// The credential in base64: by itself, and inside a longer text such as `user:password`.
fn base64_forms(credential: &str) -> Vec<String> {
    let mut forms = vec![STANDARD.encode(credential)];
    if credential.len() >= SHORTEST_EMBEDDED {
        forms.push(STANDARD_NO_PAD.encode(credential));
        // Base64 takes three bytes at a time, so a credential can begin at three offsets. The
        // letters at each end also depend on the bytes around it, and are left out.
        for offset in 0..3 {
            let shifted = [&[0; 2][..offset], credential.as_bytes()].concat();
            let own_letters = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
            forms.push(STANDARD.encode(shifted)[own_letters].to_owned());
        }
    }
    let in_url = |form: &String| form_urlencoded::byte_serialize(form.as_bytes()).collect();
    forms.extend(forms.iter().map(in_url).collect::<Vec<String>>());
    forms.retain(|form| !form.is_empty());
    forms
}

/// A receiver never sees its own address whole, so it echoes only the path and query.
fn secret_part_of_url(credential: &str) -> Option<String> {
    let url = Url::parse(credential).ok().filter(Url::has_host)?;
    let part = &url[Position::BeforePath..Position::AfterQuery];
    (part.len() >= SHORTEST_SECRET_PATH).then(|| part.to_owned())
}

/// The digits of a whole number that is long enough to be taken for a credential.
fn long_digits(value: &Value) -> Option<String> {
    let least = 10_u64.pow(SHORTEST_EMBEDDED as u32 - 1);
    value.as_u64().filter(|number| *number >= least).map(|number| number.to_string())
}

/// Visits all that could be a credential, or hold one.
fn for_each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(_) => long_digits(value).iter().for_each(|digits| visit(digits)),
        Value::Array(items) => items.iter().for_each(|item| for_each_text(item, visit)),
        Value::Object(entries) => {
            for (key, entry) in entries {
                if key.len() >= SHORTEST_EMBEDDED {
                    visit(key);
                }
                for_each_text(entry, visit);
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn scrubbed(credential: &str, mut value: Value) -> Value {
        let mut scrubber = Scrubber::default();
        scrubber.hide(credential);
        scrubber.scrub(&mut value);
        value
    }

    #[test]
    fn a_credential_is_found_in_each_form_and_place() {
        let echoed =
            json!({ "a b/c\"d": ["x=a+b%2Fc%22d", "a%20b%2Fc%22d!", r#"{"k":"a b/c\"d"}"#] });
        let expected =
            json!({ MARKER: ["x=__REDACTED__", "__REDACTED__!", r#"{"k":"__REDACTED__"}"#] });
        assert_eq!(scrubbed("a b/c\"d", echoed), expected);
        assert_eq!(scrubbed("12345678", json!([12_345_678, 7])), json!([[MARKER], 7]));
    }

    #[test]
    fn a_filtered_credential_and_the_path_of_a_secret_url_are_found() {
        assert_eq!(scrubbed("s3cr3t-Value", json!("is S3CR3T-VALUE")), "is __REDACTED__");
        let hook = "https://example.com/services/T000/B000/0123456789";
        assert_eq!(scrubbed(hook, json!("No /services/T000/B000/0123456789")), "No __REDACTED__");
        assert_eq!(scrubbed("https://example.com/api/v1", json!("/api/v1")), "/api/v1");
    }

    #[test]
    fn a_credential_is_found_in_base64_wherever_it_stands() {
        for before in ["", "a", "a:", "me:"] {
            let encoded = STANDARD.encode(format!("{before}s3cr3t?>Value!"));
            let left = scrubbed("s3cr3t?>Value", encoded.into()).to_string();
            assert!(left.contains(MARKER) && left.len() <= MARKER.len() + 12, "{left}");
        }
        assert_eq!(scrubbed("pin\n", json!("cGlu")), json!([MARKER]));
    }

    #[test]
    fn each_of_many_credentials_is_found_also_in_text_that_is_not_parsed() {
        let mut scrubber = Scrubber::default();
        let token = |number: usize| format!("token-{number:04}-x");
        (0..1_000).for_each(|number| scrubber.hide(&token(number)));
        for number in [0, 500, 999] {
            let json = format!(r#"["it is {}!"]"#, token(number));
            for json in [json.replace('k', "\\u006b"), json] {
                let found = scrubber.find_in_payload(&Payload::checked(&json).unwrap());
                assert_eq!(found, Some(vec![token(number)]));
            }
        }
        assert_eq!(scrubber.find_in(&token(1_000).into()), None);
    }

    #[test]
    fn a_link_is_found_by_its_shape() {
        let mut scrubber = Scrubber::default();
        scrubber.hide_links(["https://f.example/go/".to_owned()]);
        let link = "https://f.example/go/flsig_a-b_C";
        let mut value = json!([link, format!("Open {link}."), "u=go%2Fflsig_a-b_C&x=1"]);
        assert_eq!(scrubber.find_in(&value), Some(Vec::new()));
        scrubber.scrub(&mut value);
        assert_eq!(value, json!([[MARKER], "Open __REDACTED__.", "u=go%2F__REDACTED__&x=1"]));
    }

    #[test]
    fn a_short_credential_leaves_words_that_contain_it_alone() {
        assert_eq!(
            scrubbed("pass", json!({ "pass": ["passport", "pass"] })),
            json!({ "pass": ["passport", [MARKER]] })
        );
    }
}
