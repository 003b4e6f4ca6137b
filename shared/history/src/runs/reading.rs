//! Reading runs by their ids.

use flumen_model::protocol::{Result, RunId, TenantId};

use super::RunRecord;
use super::record::COLUMNS;
use crate::History;
use crate::compression::decompress;
use crate::sql::{Param, Row, read_all, sql};

/// A run with its payloads.
pub struct RunBody {
    pub record: RunRecord,
    pub tenant: TenantId,
    /// Empty if the run is erased.
    pub text: String,
    /// A large run has its journal in further parts, numbered from 1.
    pub parts: u64,
    pub parts_bytes: u64,
}

impl History {
    /// The read takes `reader`'s turn, but the run may be any tenant's.
    pub async fn run(&self, reader: TenantId, id: RunId) -> Result<Option<RunBody>> {
        let select = format!(
            "SELECT {COLUMNS}, tenant_id, body, coalesce(parts, 0), coalesce(parts_bytes, 0) \
             FROM flumen_runs WHERE id = ?"
        );
        let read = |row: &mut Row| {
            Ok(RunBody {
                record: RunRecord::read(row)?,
                tenant: TenantId(row.take()?),
                text: row
                    .take::<Option<Vec<u8>>>()?
                    .map_or(Ok(String::new()), |it| decompress(&it))?,
                parts: row.number()?,
                parts_bytes: row.number()?,
            })
        };
        self.read(reader, async |connection| {
            Ok(read_all(connection.run(sql!(select, id)).await?, read)?.pop())
        })
        .await
    }

    pub async fn run_part(&self, tenant: TenantId, id: RunId, part: u64) -> Result<Option<String>> {
        let select =
            sql!("SELECT body FROM flumen_run_parts WHERE run_id = ? AND part = ?", id, part);
        let read = |row: &mut Row| decompress(&row.take::<Vec<u8>>()?);
        self.read(tenant, async |connection| {
            Ok(read_all(connection.run(select).await?, read)?.pop())
        })
        .await
    }

    /// Those of the runs that are kept here, in any order.
    pub async fn records(&self, tenant: TenantId, ids: &[RunId]) -> Result<Vec<RunRecord>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let select =
            sql!(format!("SELECT {COLUMNS} FROM flumen_runs WHERE id ?"), Param::runs(ids))
                .and_filter("tenant_id = ?", Some(tenant));
        self.read(tenant, async |connection| {
            read_all(connection.run(select).await?, RunRecord::read)
        })
        .await
    }
}
