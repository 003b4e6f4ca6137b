//! Deleting and erasing runs. A run's row lists its search keys, so that they go with it.

use flumen_model::protocol::{RunId, WorkflowId};

use super::{CountChanges, ERASED_MESSAGE};
use crate::connection::Connection;
use crate::sql::{Param, Row, Sql, SqlResult, params, sql};

const KEY_COLUMNS: &str = "id, created_us, search_keys";

/// Returns how many it deleted, and those of them whose parts are left to the caller.
pub(crate) async fn delete_runs(
    connection: &mut Connection,
    condition: Sql,
    counts: &mut CountChanges,
) -> SqlResult<(usize, Vec<RunId>)> {
    let returning = sql!(format!("RETURNING {KEY_COLUMNS}, workflow_id, status, parts"));
    let rows = connection
        .run(sql!("DELETE FROM flumen_runs WHERE").then(condition).then(returning))
        .await?;
    let (count, mut keys, mut with_parts) = (rows.len(), Vec::new(), Vec::new());
    for mut row in rows {
        let (id, order) = read_keys(&mut row, &mut keys)?;
        counts.add(WorkflowId(row.take()?), order, row.name()?, -1);
        with_parts.extend(row.take::<Option<i64>>()?.map(|_| id));
    }
    delete_keys(connection, keys).await?;
    Ok((count, with_parts))
}

pub(super) async fn erase_runs(connection: &mut Connection, ids: &[RunId]) -> SqlResult<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let mut keys = Vec::new();
    let select =
        sql!(format!("SELECT {KEY_COLUMNS} FROM flumen_runs WHERE id ?"), Param::runs(ids));
    for mut row in connection.run(select).await? {
        read_keys(&mut row, &mut keys)?;
    }
    delete_keys(connection, keys).await?;
    connection.run(sql!("DELETE FROM flumen_run_parts WHERE run_id ?", Param::runs(ids))).await?;
    let erase = "UPDATE flumen_runs SET is_erased = TRUE, body = NULL, parts = NULL, parts_bytes = NULL, \
                 search_keys = NULL, batch_key = NULL, batch_id = NULL, record_id = NULL, \
                 error_message = CASE WHEN error_code IS NULL THEN NULL ELSE ? END WHERE id ?";
    connection.run(sql!(erase, ERASED_MESSAGE, Param::runs(ids))).await.map(drop)
}

/// Adds a row to `keys` for each of the run's. Returns the run's id and order.
fn read_keys(row: &mut Row, keys: &mut Vec<Vec<Param>>) -> SqlResult<(RunId, u64)> {
    let (id, order) = (RunId(row.take()?), row.number()?);
    let listed = row.take::<Option<Vec<u8>>>()?.unwrap_or_default();
    keys.extend(
        listed.as_chunks().0.iter().map(|key| params![i64::from_be_bytes(*key), order, id]),
    );
    Ok((id, order))
}

async fn delete_keys(connection: &mut Connection, keys: Vec<Vec<Param>>) -> SqlResult<()> {
    let delete = "DELETE FROM flumen_search_keys WHERE (search_key, created_us, run_id) IN (SELECT * FROM given)";
    connection.run_with_rows("hash, created, run", keys, delete).await.map(drop)
}
