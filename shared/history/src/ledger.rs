//! The ledger: every write to a member's field or score.

use std::collections::{BTreeSet, HashSet};

use flumen_model::protocol::{KeyId, LeaderboardId, MemberId, Result, RunId, TenantId, WorkflowId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::search_key::search_key;
use crate::sql::{Param, Row, Sql, SqlResult, params, read_all, sql, undecodable};
use crate::{History, LogPosition, LogRange};

const COLUMNS: &str = "position, member_id, email, field, leaderboard_id, action, amount, value, \
                       workflow_id, run_id, batch_id, record_id, key_id, key_name";

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LedgerEntry {
    #[serde(skip)]
    pub position: LogPosition,
    #[schemars(with = "String")]
    pub at: Timestamp,
    pub member_id: MemberId,
    /// The member's address at the time. Null once it has been erased.
    pub email: Option<String>,
    /// A field's read key, a leaderboard's id, or `@email` when the member loses that address.
    pub field: String,
    pub leaderboard_id: Option<LeaderboardId>,
    pub action: LedgerAction,
    /// By how much the balance changed, whatever the action. Null unless the field is a number.
    #[schemars(with = "Option<f64>")]
    pub amount: Option<Box<RawValue>>,
    /// The balance after. Null if it is unset, or is a text of over 250 bytes or with a credential.
    #[schemars(with = "Value")]
    pub value: Option<Box<RawValue>>,
    #[serde(flatten)]
    pub origin: WriteOrigin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LedgerAction {
    Add,
    Subtract,
    Set,
    /// The member was deleted.
    Delete,
}

/// The run that made a write, or else the key.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WriteOrigin {
    pub workflow_id: Option<WorkflowId>,
    pub run_id: Option<RunId>,
    pub batch_id: Option<String>,
    pub record_id: Option<String>,
    pub key_id: Option<KeyId>,
    pub key_name: Option<String>,
}

#[derive(Default)]
pub struct LedgerQuery {
    /// Any of these.
    pub members: Option<Vec<MemberId>>,
    pub field: Option<String>,
    pub workflow: Option<WorkflowId>,
    pub batch_id: Option<String>,
}

impl History {
    pub async fn add_to_ledger(&self, tenant: TenantId, entries: &[LedgerEntry]) -> Result<()> {
        let rows = entries.iter().map(|entry| entry.to_row(tenant)).collect();
        self.write(async |connection| {
            let columns = format!("{COLUMNS}, tenant_id, at_us, batch_key");
            // Entries that are written a second time must not bring back an erased email.
            let new_only = "ON CONFLICT DO NOTHING RETURNING position";
            let added = connection.insert("flumen_ledger", &columns, rows, new_only).await?;
            let added: HashSet<_> = read_all(added, Row::number)?.into_iter().collect();
            let added = entries.iter().filter(|entry| added.contains(&entry.position.0));
            let emails: BTreeSet<_> =
                added.filter_map(|it| Some((it.email.as_deref()?, it.member_id))).collect();
            let emails = emails.into_iter().map(|(email, id)| params![tenant, email, id]).collect();
            let columns = "tenant_id, email, member_id";
            connection
                .insert("flumen_member_emails", columns, emails, "ON CONFLICT DO NOTHING")
                .await?;
            Ok(())
        })
        .await
    }

    /// Newest first.
    pub async fn ledger(
        &self,
        tenant: TenantId,
        query: &LedgerQuery,
        range: LogRange,
        limit: usize,
    ) -> Result<Vec<LedgerEntry>> {
        let indexed = match query {
            LedgerQuery { members: Some(members), .. } => {
                members.iter().map(|id| sql!("member_id = ?", *id)).collect()
            }
            LedgerQuery { batch_id: Some(batch), .. } => {
                vec![sql!("batch_key = ?", search_key(tenant, batch))]
            }
            LedgerQuery { workflow: Some(workflow), .. } => {
                vec![sql!("workflow_id = ?", *workflow)]
            }
            _ => vec![sql!("tenant_id = ?", tenant)],
        };
        if indexed.is_empty() {
            return Ok(Vec::new());
        }
        let select = |indexed: Sql| {
            (sql!(format!("SELECT {COLUMNS} FROM flumen_ledger WHERE")).then(indexed))
                .and_filter("tenant_id = ?", Some(tenant))
                .and_filter("workflow_id = ?", query.workflow)
                .and("batch_id = ?", query.batch_id.as_deref())
                .and("field = ?", query.field.as_deref())
                .then(range.newest(limit))
        };
        let select = Sql::union(indexed.into_iter().map(select));
        let mut entries = self
            .read(tenant, async |connection| {
                read_all(connection.run(select).await?, LedgerEntry::read)
            })
            .await?;
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.position));
        entries.truncate(limit);
        Ok(entries)
    }

    /// Each email that the ledger has seen on the member with this id, or on any with this email.
    pub async fn member_emails(
        &self,
        tenant: TenantId,
        email_or_id: &str,
    ) -> Result<Vec<(MemberId, String)>> {
        /// An address could be given to one new member after another without end.
        const MOST: usize = 20;
        let select = sql!("SELECT member_id, email FROM flumen_member_emails WHERE");
        let select = select.then(match email_or_id.parse::<MemberId>() {
            Ok(id) => sql!("member_id = ?", id),
            Err(_) => sql!(
                "member_id IN (SELECT member_id FROM flumen_member_emails WHERE tenant_id = ? AND email = ?)",
                tenant,
                email_or_id
            ),
        });
        let select = select.and_filter("tenant_id = ?", Some(tenant)).then(sql!("LIMIT ?", MOST));
        let read = |row: &mut Row| Ok((MemberId(row.take()?), row.take()?));
        self.read(tenant, async |connection| read_all(connection.run(select).await?, read)).await
    }

    /// Leaves a member's entries with their amounts, and nothing that names the person.
    pub async fn erase_member(&self, tenant: TenantId, member: MemberId) -> Result<()> {
        self.write(async |connection| {
            let erase = "UPDATE flumen_ledger SET email = NULL, record_id = NULL, \
                         value = CASE WHEN amount IS NULL THEN NULL ELSE value END WHERE member_id = ?";
            let forget = "DELETE FROM flumen_member_emails WHERE member_id = ?";
            for statement in [erase, forget] {
                connection.run(sql!(statement, member).and_filter("tenant_id = ?", Some(tenant))).await?;
            }
            Ok(())
        })
        .await
    }
}

impl LedgerEntry {
    fn to_row(&self, tenant: TenantId) -> Vec<Param> {
        let origin = &self.origin;
        params![
            self.position.0,
            self.member_id,
            self.email.as_deref(),
            self.field.as_str(),
            self.leaderboard_id,
            serde_json::json!(self.action).as_str(),
            self.amount.as_deref().map(RawValue::get),
            self.value.as_deref().map(RawValue::get),
            origin.workflow_id,
            origin.run_id,
            origin.batch_id.as_deref(),
            origin.record_id.as_deref(),
            origin.key_id,
            origin.key_name.as_deref(),
            tenant,
            self.at.as_microsecond(),
            origin.batch_id.as_deref().map(|batch| search_key(tenant, batch)),
        ]
    }

    fn read(row: &mut Row) -> SqlResult<Self> {
        let json =
            |text: Option<String>| text.map(RawValue::from_string).transpose().map_err(undecodable);
        let position = LogPosition(row.number()?);
        Ok(Self {
            position,
            at: position.time(),
            member_id: MemberId(row.take()?),
            email: row.take()?,
            field: row.take()?,
            leaderboard_id: row.take::<Option<_>>()?.map(LeaderboardId),
            action: row.name()?,
            amount: json(row.take()?)?,
            value: json(row.take()?)?,
            origin: WriteOrigin {
                workflow_id: row.take::<Option<_>>()?.map(WorkflowId),
                run_id: row.take::<Option<_>>()?.map(RunId),
                batch_id: row.take()?,
                record_id: row.take()?,
                key_id: row.take::<Option<_>>()?.map(KeyId),
                key_name: row.take()?,
            },
        })
    }
}
