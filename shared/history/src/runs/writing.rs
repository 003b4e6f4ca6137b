//! Writing runs. The same run may come twice, and an older copy after a newer one, so a write only
//! ever moves a row forwards.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use flumen_model::protocol::{Result, Revision, RunId, TenantId, WorkflowId};

use super::record::COLUMNS;
use super::removing::erase_runs;
use super::{CountChanges, RunRecord, delete_runs};
use crate::connection::Connection;
use crate::search_key::search_key;
use crate::sql::{Param, SqlResult, params, read_all, sql};
use crate::{Compressed, History, Retention};

/// A workflow whose runs are written, or whose retention has changed.
pub struct WorkflowState {
    pub id: WorkflowId,
    pub tenant: TenantId,
    pub revision: Revision,
    pub retention: Retention,
}

pub struct RunWrite {
    pub tenant: TenantId,
    pub record: RunRecord,
    /// Without it, the write only notes that a stored run was retried, dismissed or erased.
    pub content: Option<RunContent>,
}

pub struct RunContent {
    body: Compressed,
    search_keys: Vec<i64>,
    /// How many parts were written before it, and their size before compression.
    parts: Option<(u64, usize)>,
}

impl RunContent {
    /// `search_values` need not have the run's batch id.
    pub fn new<'a>(
        tenant: TenantId,
        body: Compressed,
        search_values: impl Iterator<Item = &'a str>,
        parts: Option<(u64, usize)>,
    ) -> Self {
        let keys: BTreeSet<_> = search_values.map(|value| search_key(tenant, value)).collect();
        Self { body, search_keys: keys.into_iter().collect(), parts }
    }
}

impl History {
    pub async fn write_runs(&self, workflows: &[WorkflowState], runs: &[RunWrite]) -> Result<()> {
        self.write(async |connection| {
            let mut counts = CountChanges::default();
            // An erased run gets its row at once, so that a late copy of its payloads finds it.
            let is_whole = |run: &&RunWrite| run.content.is_some() || run.record.summary.erased;
            let inserted =
                insert(connection, runs.iter().filter(is_whole).collect(), &mut counts).await?;
            let is_plain = |run: &RunWrite| {
                inserted.contains(&run.record.summary.id) && !run.record.summary.erased
            };
            update(connection, runs.iter().filter(|run| !is_plain(run)).collect(), &mut counts)
                .await?;
            counts.apply(connection).await?;
            note_workflows(connection, workflows, runs).await
        })
        .await
    }

    /// A large run's parts are written before the run itself.
    pub async fn write_part(
        &self,
        workflow: WorkflowId,
        id: RunId,
        part: u64,
        body: Compressed,
    ) -> Result<()> {
        let insert = sql!(
            "INSERT INTO flumen_run_parts (run_id, part, workflow_id, body) VALUES (?, ?, ?, ?) \
             ON CONFLICT (run_id, part) DO UPDATE SET body = excluded.body",
            id,
            part,
            workflow,
            body.0
        );
        self.write(async |connection| connection.run(insert).await.map(drop)).await
    }

    /// Their runs are deleted soon after. The row stays, so that a late write is deleted too.
    pub async fn mark_workflows_deleted(&self, ids: &[WorkflowId]) -> Result<()> {
        let no_tenant = TenantId(uuid::Uuid::nil());
        let rows = ids
            .iter()
            .map(|id| params![*id, no_tenant, 0_u64, 0_u64, 0_u64, 0_u64, true])
            .collect();
        let mark = "ON CONFLICT (id) DO UPDATE SET is_deleted = TRUE, next_expiry_us = 0";
        let columns = format!("{WORKFLOW_COLUMNS}, is_deleted");
        self.write(async |connection| {
            connection.insert("flumen_workflows", &columns, rows, mark).await.map(drop)
        })
        .await
    }
}

const WORKFLOW_COLUMNS: &str =
    "id, tenant_id, revision, keep_succeeded_ms, keep_failed_ms, next_expiry_us";

/// Returns the runs that had no row.
async fn insert(
    connection: &mut Connection,
    runs: Vec<&RunWrite>,
    counts: &mut CountChanges,
) -> SqlResult<HashSet<RunId>> {
    let columns = format!("{COLUMNS}, tenant_id, batch_key, parts, parts_bytes, search_keys, body");
    let rows = runs.iter().map(|run| run.to_row()).collect();
    let ids = connection
        .insert("flumen_runs", &columns, rows, "ON CONFLICT DO NOTHING RETURNING id")
        .await?;
    let inserted: HashSet<_> = read_all(ids, |row| row.take().map(RunId))?.into_iter().collect();
    let (mut keys, mut left) = (Vec::new(), inserted.clone());
    for RunWrite { record, content, .. } in
        runs.into_iter().filter(|run| left.remove(&run.record.summary.id))
    {
        counts.add(record.summary.workflow_id, record.order, record.summary.status, 1);
        keys.extend(
            content
                .iter()
                .flat_map(|it| &it.search_keys)
                .map(|key| (*key, record.order, record.summary.id)),
        );
    }
    // Keys that are near each other in the index are quicker to add one after another.
    keys.sort_unstable();
    let keys = keys.into_iter().map(|(key, order, id)| params![key, order, id]).collect();
    connection.insert("flumen_search_keys", "search_key, created_us, run_id", keys, "").await?;
    Ok(inserted)
}

async fn update(
    connection: &mut Connection,
    runs: Vec<&RunWrite>,
    counts: &mut CountChanges,
) -> SqlResult<()> {
    if runs.is_empty() {
        return Ok(());
    }
    let ids = Param::runs(runs.iter().map(|run| &run.record.summary.id));
    let rows =
        connection.run(sql!(format!("SELECT {COLUMNS} FROM flumen_runs WHERE id ?"), ids)).await?;
    let stored: HashMap<_, _> =
        read_all(rows, RunRecord::read)?.into_iter().map(|it| (it.summary.id, it)).collect();
    let (mut ended_again, mut erased, mut marks) = (Vec::new(), Vec::new(), Vec::new());
    for run in runs {
        let (id, mut marked) = (run.record.summary.id, &run.record);
        let Some(stored) = stored.get(&id) else { continue };
        if stored.summary.erased || run.record.summary.erased {
            erased.push(id);
        } else if run.content.is_some() && run.record.finished_us() > stored.finished_us() {
            // Redis has lost its last writes, and the run has ended a second time. Its new row gets
            // the marks of the old one.
            ended_again.push(run);
            marked = stored;
        }
        let (summary, retried_us) = (&marked.summary, marked.retried_at_ms.map(|ms| ms * 1000));
        marks.push(params![
            id,
            summary.retried_by,
            retried_us,
            marked.is_superseded,
            summary.dismissed
        ]);
    }
    if !ended_again.is_empty() {
        let ids = Param::runs(ended_again.iter().map(|run| &run.record.summary.id));
        delete_runs(connection, sql!("id ?", ids), counts).await?;
        insert(connection, ended_again, counts).await?;
    }
    let mark = "UPDATE flumen_runs SET \
        retried_by = CASE WHEN retry_us > coalesce(retried_us, 0) THEN retry ELSE retried_by END, \
        retried_us = CASE WHEN retry_us > coalesce(retried_us, 0) THEN retry_us ELSE retried_us END, \
        is_superseded = is_superseded OR superseded, is_dismissed = is_dismissed OR dismissed \
        FROM given WHERE id = run";
    connection.run_with_rows("run, retry, retry_us, superseded, dismissed", marks, mark).await?;
    erase_runs(connection, &erased).await
}

/// Keeps each workflow's retention, and when its first run will expire.
async fn note_workflows(
    connection: &mut Connection,
    workflows: &[WorkflowState],
    runs: &[RunWrite],
) -> SqlResult<()> {
    let mut expiries: BTreeMap<_, _> = workflows.iter().map(|it| (it.id, (it, u64::MAX))).collect();
    for RunWrite { record, .. } in runs {
        if let Some((workflow, expiry_us)) = expiries.get_mut(&record.summary.workflow_id) {
            *expiry_us = (*expiry_us)
                .min(record.finished_us() + workflow.retention.micros(record.summary.status));
        }
    }
    let row = |(it, expiry_us): (&WorkflowState, u64)| {
        params![
            it.id,
            it.tenant,
            it.revision,
            it.retention.succeeded_ms,
            it.retention.failed_ms,
            expiry_us
        ]
    };
    let newer = |column: &str| {
        format!(
            "{column} = CASE WHEN excluded.revision > old.revision THEN excluded.{column} ELSE old.{column} END"
        )
    };
    let must_look_now = "old.is_deleted OR excluded.keep_succeeded_ms < old.keep_succeeded_ms \
                         OR excluded.keep_failed_ms < old.keep_failed_ms";
    let upsert = format!(
        "ON CONFLICT (id) DO UPDATE SET {}, next_expiry_us = CASE WHEN {must_look_now} THEN 0 \
         WHEN excluded.next_expiry_us < old.next_expiry_us THEN excluded.next_expiry_us ELSE old.next_expiry_us END",
        ["revision", "keep_succeeded_ms", "keep_failed_ms"].map(newer).join(", ")
    );
    let rows = expiries.into_values().map(row).collect();
    connection.insert("flumen_workflows AS old", WORKFLOW_COLUMNS, rows, &upsert).await.map(drop)
}

impl RunWrite {
    fn to_row(&self) -> Vec<Param> {
        let (content, mut row) = (self.content.as_ref(), self.record.to_row());
        let (parts, parts_bytes) = content.and_then(|content| content.parts).unzip();
        row.extend(params![
            self.tenant,
            self.record.summary.batch_id.as_deref().map(|batch| search_key(self.tenant, batch)),
            parts,
            parts_bytes,
            content.map(|it| it
                .search_keys
                .iter()
                .flat_map(|key| key.to_be_bytes())
                .collect::<Vec<_>>()),
            content.map(|content| content.body.0.clone()),
        ]);
        row
    }
}
