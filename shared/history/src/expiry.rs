//! Deleting runs whose retention has passed, and the history of deleted workflows and tenants.
//!
//! Rows are deleted, and their space is used again. Tables that were split by time could not be
//! dropped, because each workflow has a retention of its own, which an edit can change.

use flumen_model::protocol::{Result, RunStatus, TenantId, WorkflowId};

use crate::History;
use crate::connection::Connection;
use crate::runs::{CountChanges, FINAL_STATUSES, delete_runs};
use crate::sql::{Param, Row, SqlResult, read_all, sql};

const ROWS_AT_ONCE: usize = 2_000;
const WORKFLOWS_AT_ONCE: usize = 20;
const SECOND_US: u64 = 1_000_000;
/// For this long, no other worker takes a workflow that one has taken.
const TAKEN_FOR_US: u64 = 60 * SECOND_US;
const LONGEST_PAUSE_US: u64 = 3_600 * SECOND_US;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Retention {
    pub succeeded_ms: u64,
    /// Also for cancelled runs.
    pub failed_ms: u64,
}

impl Retention {
    pub(crate) fn micros(self, status: RunStatus) -> u64 {
        let ms = if status == RunStatus::Succeeded { self.succeeded_ms } else { self.failed_ms };
        ms.saturating_mul(1000)
    }
}

/// A workflow that may have runs to delete.
pub struct DueWorkflow {
    pub id: WorkflowId,
    /// As it was last written here. `None` if the workflow is deleted.
    pub retention: Option<Retention>,
    taken_until_us: u64,
}

impl History {
    pub async fn take_due_workflows(&self, now_us: u64) -> Result<Vec<DueWorkflow>> {
        let taken_until_us = now_us + TAKEN_FOR_US;
        let take = sql!(
            "UPDATE flumen_workflows SET next_expiry_us = ? WHERE next_expiry_us <= ? AND id IN \
             (SELECT id FROM flumen_workflows WHERE next_expiry_us <= ? ORDER BY next_expiry_us LIMIT ?) \
             RETURNING id, keep_succeeded_ms, keep_failed_ms, is_deleted",
            taken_until_us,
            now_us,
            now_us,
            WORKFLOWS_AT_ONCE
        );
        let read = |row: &mut Row| {
            let id = WorkflowId(row.take()?);
            let retention = Retention { succeeded_ms: row.number()?, failed_ms: row.number()? };
            Ok(DueWorkflow {
                id,
                retention: (!row.take::<bool>()?).then_some(retention),
                taken_until_us,
            })
        };
        self.write(async |connection| read_all(connection.run(take).await?, read)).await
    }

    /// Deletes some of the workflow's expired runs, and notes when to look again.
    pub async fn expire_runs(&self, workflow: &DueWorkflow, now_us: u64) -> Result<()> {
        self.write(async |connection| {
            let next_us = match delete_expired(connection, workflow, now_us).await? {
                ROWS_AT_ONCE => now_us,
                _ => tidy_up(connection, workflow, now_us).await?,
            };
            // A write that came meanwhile has set an earlier time, which stands.
            let schedule = "UPDATE flumen_workflows SET next_expiry_us = ? WHERE id = ? AND next_expiry_us = ?";
            connection.run(sql!(schedule, next_us, workflow.id, workflow.taken_until_us)).await.map(drop)
        })
        .await
    }

    /// Deletes a part of a tenant's history, and has its runs expire. Returns whether more is left.
    pub async fn delete_tenant(&self, tenant: TenantId) -> Result<bool> {
        self.write(async |connection| {
            let mark = "UPDATE flumen_workflows SET is_deleted = TRUE, next_expiry_us = 0 \
                        WHERE tenant_id = ? AND NOT is_deleted";
            connection.run(sql!(mark, tenant)).await?;
            let mut has_more = false;
            for (table, key) in [("flumen_ledger", "position"), ("flumen_audit", "position"), ("flumen_member_emails", "email")] {
                let delete = format!(
                    "DELETE FROM {table} WHERE tenant_id = ? AND {key} IN \
                     (SELECT {key} FROM {table} WHERE tenant_id = ? ORDER BY {key} LIMIT ?) RETURNING 1"
                );
                has_more |= connection.run(sql!(delete, tenant, tenant, ROWS_AT_ONCE)).await?.len() >= ROWS_AT_ONCE;
            }
            Ok(has_more)
        })
        .await
    }
}

async fn delete_expired(
    connection: &mut Connection,
    workflow: &DueWorkflow,
    now_us: u64,
) -> SqlResult<usize> {
    let (mut deleted, mut counts) = (0, CountChanges::default());
    for status in FINAL_STATUSES {
        let before =
            workflow.retention.map_or(u64::MAX, |it| now_us.saturating_sub(it.micros(status)));
        let expired = sql!(
            format!(
                "id IN (SELECT id FROM flumen_runs WHERE workflow_id = ? AND status = '{status}' \
                 AND created_us <= ? AND finished_us <= ? ORDER BY created_us LIMIT ?)"
            ),
            workflow.id,
            before,
            before,
            ROWS_AT_ONCE - deleted
        );
        let (count, with_parts) = delete_runs(connection, expired, &mut counts).await?;
        deleted += count;
        if !with_parts.is_empty() {
            let delete =
                sql!("DELETE FROM flumen_run_parts WHERE run_id ?", Param::runs(&with_parts));
            connection.run(delete).await?;
        }
    }
    counts.apply(connection).await?;
    Ok(deleted)
}

/// Deletes what no run needs any more. Returns when the next run will expire.
async fn tidy_up(
    connection: &mut Connection,
    workflow: &DueWorkflow,
    now_us: u64,
) -> SqlResult<u64> {
    let id = workflow.id;
    let Some(retention) = workflow.retention else {
        for table in ["flumen_revisions", "flumen_run_parts", "flumen_run_counts"] {
            connection.run(sql!(format!("DELETE FROM {table} WHERE workflow_id = ?"), id)).await?;
        }
        return Ok(u64::MAX);
    };
    let [one, other] =
        [RunStatus::Succeeded, RunStatus::Failed].map(|status| retention.micros(status));
    let delete = "DELETE FROM flumen_revisions WHERE workflow_id = ? AND last_used_us < ?";
    connection.run(sql!(delete, id, now_us.saturating_sub(one.max(other)))).await?;
    let mut next_us = now_us + one.min(other).clamp(60 * SECOND_US, LONGEST_PAUSE_US);
    for status in FINAL_STATUSES {
        let oldest = format!(
            "SELECT min(created_us) FROM flumen_runs WHERE workflow_id = ? AND status = '{status}'"
        );
        let oldest = read_all(connection.run(sql!(oldest, id)).await?, Row::take::<Option<i64>>)?;
        if let Some(created_us) = oldest.into_iter().flatten().next() {
            // A long retention need not be kept to the second, and larger deletes are cheaper.
            let pause_us = (retention.micros(status) / 10_000).max(SECOND_US);
            let due_us = created_us.unsigned_abs() + retention.micros(status);
            next_us = next_us.min(due_us.max(now_us + pause_us));
        }
    }
    Ok(next_us)
}
