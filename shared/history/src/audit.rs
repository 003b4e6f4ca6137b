//! The audit log: which key did what, and when.

use flumen_model::protocol::{KeyId, Result, RunId, TenantId, WorkflowId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::sql::{Row, SqlResult, params, read_all, sql, undecodable};
use crate::{History, LogPosition, LogRange};

const COLUMNS: &str = "position, action, key_id, key_name, workflow_id, run_id, details";

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct AuditEntry {
    #[serde(skip)]
    pub position: LogPosition,
    #[schemars(with = "String")]
    pub at: Timestamp,
    #[serde(flatten)]
    pub event: AuditEvent,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent {
    /// The operation, such as `deploy_workflow` or `put_secret`.
    pub action: String,
    /// Null for the operator's commands and for approval links.
    pub key_id: Option<KeyId>,
    pub key_name: String,
    pub workflow_id: Option<WorkflowId>,
    pub run_id: Option<RunId>,
    /// What else the action named or gave, such as a secret's `name` or the new `revision`.
    pub details: Map<String, Value>,
}

#[derive(Default)]
pub struct AuditQuery {
    pub action: Option<String>,
    pub key: Option<KeyId>,
    pub workflow: Option<WorkflowId>,
}

impl History {
    pub async fn add_to_audit_log(&self, tenant: TenantId, entries: &[AuditEntry]) -> Result<()> {
        let row = |AuditEntry { position, at, event }: &AuditEntry| {
            params![
                position.0,
                event.action.as_str(),
                event.key_id,
                event.key_name.as_str(),
                event.workflow_id,
                event.run_id,
                serde_json::json!(event.details).to_string(),
                tenant,
                at.as_microsecond(),
            ]
        };
        let (columns, rows) =
            (format!("{COLUMNS}, tenant_id, at_us"), entries.iter().map(row).collect());
        self.write(async |connection| {
            connection
                .insert("flumen_audit", &columns, rows, "ON CONFLICT DO NOTHING")
                .await
                .map(drop)
        })
        .await
    }

    /// Newest first.
    pub async fn audit_log(
        &self,
        tenant: TenantId,
        query: &AuditQuery,
        range: LogRange,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        let select =
            sql!(format!("SELECT {COLUMNS} FROM flumen_audit WHERE tenant_id = ?"), tenant)
                .and("action = ?", query.action.as_deref())
                .and("key_id = ?", query.key)
                .and("workflow_id = ?", query.workflow)
                .then(range.newest(limit));
        self.read(tenant, async |connection| read_all(connection.run(select).await?, read_entry))
            .await
    }
}

fn read_entry(row: &mut Row) -> SqlResult<AuditEntry> {
    let position = LogPosition(row.number()?);
    let event = AuditEvent {
        action: row.take()?,
        key_id: row.take::<Option<_>>()?.map(KeyId),
        key_name: row.take()?,
        workflow_id: row.take::<Option<_>>()?.map(WorkflowId),
        run_id: row.take::<Option<_>>()?.map(RunId),
        details: serde_json::from_str(&row.take::<String>()?).map_err(undecodable)?,
    };
    Ok(AuditEntry { position, at: position.time(), event })
}
