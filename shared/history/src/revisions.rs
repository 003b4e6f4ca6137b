//! The revisions that kept runs were made on. They hold no credentials.

use std::collections::BTreeMap;

use flumen_model::protocol::{Result, Revision, TenantId, WorkflowId};

use crate::History;
use crate::sql::{Row, params, read_all, sql};

pub struct StoredRevision {
    pub tenant: TenantId,
    pub workflow: WorkflowId,
    pub revision: Revision,
    pub name: String,
    pub document: String,
}

impl History {
    /// Notes when a run on each revision last ended. Gives back those that are not stored yet.
    pub async fn mark_revisions_used(
        &self,
        mut used_at_us: BTreeMap<(WorkflowId, Revision), u64>,
    ) -> Result<BTreeMap<(WorkflowId, Revision), u64>> {
        let rows = used_at_us.iter().map(|((id, number), at)| params![*id, *number, *at]).collect();
        let update = "UPDATE flumen_revisions \
            SET last_used_us = CASE WHEN used_us > last_used_us THEN used_us ELSE last_used_us END \
            FROM given WHERE workflow_id = id AND revision = number RETURNING workflow_id, revision";
        let read = |row: &mut Row| Ok((WorkflowId(row.take()?), row.number()?));
        let marking = self.write(async |connection| {
            read_all(connection.run_with_rows("id, number, used_us", rows, update).await?, read)
        });
        for stored in marking.await? {
            used_at_us.remove(&stored);
        }
        Ok(used_at_us)
    }

    pub async fn add_revision(&self, revision: StoredRevision, used_at_us: u64) -> Result<()> {
        let StoredRevision { tenant, workflow, revision, name, document } = revision;
        let insert = sql!(
            "INSERT INTO flumen_revisions (workflow_id, revision, tenant_id, last_used_us, name, document) \
             VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            workflow,
            revision,
            tenant,
            used_at_us,
            name,
            document
        );
        self.write(async |connection| connection.run(insert).await.map(drop)).await
    }

    pub async fn revision_document(
        &self,
        tenant: TenantId,
        workflow: WorkflowId,
        revision: Revision,
    ) -> Result<Option<String>> {
        let select = sql!(
            "SELECT document FROM flumen_revisions WHERE workflow_id = ? AND revision = ? AND tenant_id = ?",
            workflow,
            revision,
            tenant
        );
        self.read(tenant, async |connection| {
            Ok(read_all(connection.run(select).await?, Row::take)?.pop())
        })
        .await
    }
}
