//! The ledger: every write to a member's field or score. The script that writes also adds the entry.

use std::collections::BTreeSet;
use std::time::Duration;

use bigdecimal::BigDecimal;
use flumen_history::{History, LedgerEntry, LedgerQuery, LogPosition, LogRange, WriteOrigin};
use flumen_model::protocol::{Page, Result, TenantId, WorkflowId};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::fields::has_key;
use super::logs::LogEntry;
use super::members::normalized;
use crate::records::{decode, encode, unreadable};
use crate::{PageRequest, Store, Tag, TimeRange, args, script};

#[derive(Default)]
pub struct LedgerFilter {
    /// An email, now or in the past, or an id.
    pub member: Option<String>,
    /// A field's read key or write key, or a leaderboard's id.
    pub field: Option<String>,
    pub workflow: Option<WorkflowId>,
    pub batch_id: Option<String>,
    pub times: TimeRange,
}

/// As scripts store it, which is without its nulls.
pub(super) fn encode_origin(origin: &WriteOrigin) -> String {
    let Value::Object(mut fields) = json!(origin) else { unreachable!("a struct is an object") };
    fields.retain(|_, value| !value.is_null());
    encode(&fields)
}

impl Store {
    /// Newest first.
    pub async fn ledger(
        &self,
        tenant: TenantId,
        filter: LedgerFilter,
        page: PageRequest<'_>,
    ) -> Result<Page<LedgerEntry>> {
        let LedgerFilter { member, mut field, workflow, batch_id, times } = filter;
        let member = member.as_deref().map(normalized);
        let mut members = None;
        if let Some(name) = &member {
            let named = self.members_named(tenant, name).await?.into_keys();
            members = Some(Vec::from_iter(named.chain(name.parse().ok()).collect::<BTreeSet<_>>()));
        }
        if let Some(key) = &mut field
            && let Some(known) = self.fields(tenant).await?.iter().find(|known| has_key(known, key))
        {
            key.clone_from(&known.read_key);
        }
        let query = &LedgerQuery { members, field, workflow, batch_id };
        let is_wanted = |entry: &LedgerEntry| {
            query
                .members
                .as_ref()
                .is_none_or(|ids| ids.contains(&entry.member_id) || entry.email == member)
                && query.field.as_ref().is_none_or(|field| *field == entry.field)
                && query.workflow.is_none_or(|id| entry.origin.workflow_id == Some(id))
                && (query.batch_id.is_none() || query.batch_id == entry.origin.batch_id)
        };
        let read_archived = |history: History, range, limit| async move {
            history.ledger(tenant, query, range, limit).await
        };
        self.read_log(tenant, (times, page), is_wanted, read_archived).await
    }

    /// Moves all of the tenant's entries to the database, if there is one.
    pub(crate) async fn archive_ledger(&self, tenant: TenantId) -> Result<()> {
        while self.archive_entries::<LedgerEntry>(tenant, Duration::ZERO).await? {}
        Ok(())
    }

    /// Without a database, that is all of the ledger.
    pub(super) async fn ledger_in_redis(&self, tenant: TenantId) -> Result<Vec<LedgerEntry>> {
        let (mut range, mut entries) = (LogRange::new(None, None), Vec::new());
        loop {
            let page: Vec<LedgerEntry> = self.newest_entries(tenant, range).await?;
            let Some(last) = page.last() else { return Ok(entries) };
            range.before = last.position;
            entries.extend(page);
        }
    }

    /// Removes the names of the deleted members who had this email or id. Call `archive_ledger` first.
    pub(crate) async fn erase_deleted_members(&self, tenant: TenantId, name: &str) -> Result<()> {
        let mut deleted = self.members_named(tenant, name).await?;
        deleted.retain(|_, names| names.present_email.is_none());
        if let Some(history) = self.history() {
            for id in deleted.into_keys() {
                history.erase_member(tenant, id).await?;
            }
            return Ok(());
        }
        // A stream's entries cannot be changed, so they go whole.
        let mut entries = self.ledger_in_redis(tenant).await?;
        entries.retain(|entry| deleted.contains_key(&entry.member_id));
        for entries in entries.chunks(1_000) {
            let positions: Vec<_> =
                entries.iter().map(|entry| entry.position.to_string()).collect();
            let args = args![LedgerEntry::LOG, "only", positions];
            self.call::<()>(script!(Finish, "tenant/trim_log"), Tag::Tenant(tenant), &args).await?;
        }
        Ok(())
    }
}

impl LogEntry for LedgerEntry {
    const LOG: &str = "ledger";

    /// `record_write` in `lua/includes/logs.lua` writes these lines.
    fn read(position: LogPosition, text: &str) -> Result<Self> {
        let mut lines = text.split('\n');
        let [member, email, field, board, action, before, after, origin] =
            [(); 8].map(|()| lines.next().unwrap_or_default());
        let json = |text: String| RawValue::from_string(text).map_err(|_| unreadable::<Self>());
        Ok(Self {
            position,
            at: position.time(),
            member_id: member.parse().map_err(|_| unreadable::<Self>())?,
            email: Some(email.into()),
            field: [field, board].concat(),
            leaderboard_id: board.parse().ok(),
            action: serde_json::from_value(action.into()).map_err(|_| unreadable::<Self>())?,
            amount: difference(before, after).map(json).transpose()?,
            value: (!matches!(after, "" | "null")).then(|| json(after.into())).transpose()?,
            origin: decode(origin)?,
        })
    }

    fn position(&self) -> LogPosition {
        self.position
    }

    async fn archive(history: &History, tenant: TenantId, entries: &[Self]) -> Result<()> {
        history.add_to_ledger(tenant, entries).await
    }
}

/// A number that is unset counts as 0. `None` unless the field holds numbers.
fn difference(before: &str, after: &str) -> Option<String> {
    if before.is_empty() && after.is_empty() {
        return None;
    }
    let number = |text: &str| if text.is_empty() { "0" } else { text }.parse::<BigDecimal>().ok();
    Some((number(after)? - number(before)?).normalized().to_plain_string())
}

#[cfg(test)]
mod tests {
    use super::difference;

    #[test]
    fn an_amount_is_the_exact_change_of_a_number() {
        for (before, after, amount) in [
            ("", "100", Some("100")),
            ("0.3", "0.1", Some("-0.2")),
            ("18446744073709551614", "18446744073709551615", Some("1")),
            ("7", "", Some("-7")),
            ("7", "7", Some("0")),
            ("", "\"7\"", None),
            ("true", "false", None),
            ("", "", None),
        ] {
            assert_eq!(difference(before, after).as_deref(), amount, "{before} to {after}");
        }
    }
}
