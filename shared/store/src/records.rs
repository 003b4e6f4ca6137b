//! Reading, encoding and paging the small records of the fleet and of tenants.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use redis::ToRedisArgs;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Script, Store, Tag, args, script};
use flumen_model::limits;
use flumen_model::protocol::{Error, Page, Result};

/// The limit on a tenant's keys, and likewise on its secrets, fields and leaderboards. It is small
/// because scripts read all of one kind at once.
pub(super) const MAX_RECORDS_PER_KIND: usize = 1_000;
const MAX_PAGE_SIZE: usize = 1_000;
const MAX_NAME_LENGTH: usize = 200;

static READ_HASH: &Script = script!(Read, "read_hash");

/// Which page of a list to read.
#[derive(Clone, Copy)]
pub struct PageRequest<'a> {
    pub limit: usize,
    pub cursor: Option<&'a str>,
}

/// Both ends are within it, to the millisecond.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeRange {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl TimeRange {
    pub(crate) fn micros(self) -> RangeInclusive<u64> {
        let since = self.since.map_or(0, Timestamp::as_microsecond);
        let until = self.until.map_or(i64::MAX, |until| until.as_millisecond() * 1000 + 999);
        since.max(0).unsigned_abs()..=until.max(0).unsigned_abs()
    }
}

impl Store {
    pub(super) async fn whole_hash(&self, tag: Tag, key: &str) -> Result<BTreeMap<String, String>> {
        self.call(READ_HASH, tag, &args![key]).await
    }

    pub(super) async fn hash_values(
        &self,
        tag: Tag,
        key: &str,
        fields: &[impl ToRedisArgs],
    ) -> Result<Vec<Option<String>>> {
        if fields.is_empty() {
            return Ok(Vec::new());
        }
        self.call(READ_HASH, tag, &args![key, fields]).await
    }
}

pub(super) fn encode(record: &impl Serialize) -> String {
    serde_json::to_string(record).expect("records have text keys")
}

pub(super) fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|_| unreadable::<T>())
}

pub(super) fn unreadable<T>() -> Error {
    Error::internal(format!("A stored {} does not decode.", std::any::type_name::<T>()))
}

pub(super) fn page_size(limit: usize) -> usize {
    limit.clamp(1, MAX_PAGE_SIZE)
}

/// The items whose key comes after `cursor`, in the order of their keys.
pub(super) fn page<T>(
    mut items: Vec<T>,
    key: impl Fn(&T) -> String,
    limit: usize,
    cursor: Option<&str>,
) -> Page<T> {
    items.retain(|item| cursor.is_none_or(|cursor| key(item).as_str() > cursor));
    items.sort_by_cached_key(&key);
    let has_more = items.len() > page_size(limit);
    items.truncate(page_size(limit));
    Page { next_cursor: items.last().filter(|_| has_more).map(key), items }
}

/// A name that people read, without its surrounding spaces.
pub(super) fn checked_name(name: &str) -> Result<&str> {
    let name = name.trim();
    if name.is_empty() || name.chars().count() > MAX_NAME_LENGTH || name.contains(char::is_control)
    {
        let message = format!("A name has 1 to {MAX_NAME_LENGTH} characters, on one line.");
        return Err(Error::invalid("name", message));
    }
    Ok(name)
}

/// A name that definitions refer to, such as a secret's or a field's.
pub(super) fn check_identifier(path: &str, name: &str) -> Result<()> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    if name.is_empty() || name.len() > MAX_NAME_LENGTH || !name.chars().all(is_plain) {
        let message =
            format!("Use 1 to {MAX_NAME_LENGTH} letters, digits, underscores and hyphens.");
        return Err(Error::invalid(path, message));
    }
    Ok(())
}

/// `kind` is a plural, such as "secrets".
pub(super) fn too_many(kind: &str) -> Error {
    limits::exceeded(
        &format!("The number of {kind}"),
        &format!("on a tenant's {kind}"),
        MAX_RECORDS_PER_KIND,
    )
}
