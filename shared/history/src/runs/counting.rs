//! Counting runs. A run that is being moved is both here and in Redis, so each count takes the runs
//! that the caller has counted there, and leaves them out.

use std::collections::BTreeMap;

use flumen_model::protocol::{
    Result, RunId, RunStatus, StepErrorCode, StepId, TenantId, WorkflowId,
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::IS_UNRESOLVED;
use super::record::timestamp;
use crate::History;
use crate::connection::Connection;
use crate::sql::{Param, Row, Sql, SqlResult, params, read_all, sql};

const MINUTE_US: u64 = 60_000_000;

/// Unresolved failures with one cause.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureGroup {
    /// Null if the run failed outside any step, as at its timeout.
    pub node_id: Option<StepId>,
    pub error_code: StepErrorCode,
    pub count: u64,
    /// When the first of them failed.
    #[schemars(with = "String")]
    pub first_at: Timestamp,
    #[schemars(with = "String")]
    pub last_at: Timestamp,
    /// The newest of them.
    pub sample_run_id: RunId,
    /// That run's error message.
    pub message: String,
    #[serde(skip)]
    pub sample_order: u64,
}

pub struct PeriodCount {
    pub start_us: u64,
    pub status: RunStatus,
    pub runs: i64,
}

impl History {
    pub async fn count_unresolved(
        &self,
        tenant: TenantId,
        workflow: WorkflowId,
        except: &[RunId],
    ) -> Result<u64> {
        let select = sql!("SELECT count(*)").then(unresolved(workflow, except));
        let counts = self
            .read(tenant, async |connection| read_all(connection.run(select).await?, Row::number));
        Ok(counts.await?.iter().sum())
    }

    pub async fn failure_groups(
        &self,
        tenant: TenantId,
        workflow: WorkflowId,
        except: &[RunId],
    ) -> Result<Vec<FailureGroup>> {
        let select = sql!(
            "SELECT error_step, error_code, runs, first_us, last_us, id, error_message, newest FROM \
             (SELECT count(*) AS runs, min(finished_us) AS first_us, max(finished_us) AS last_us, \
             max(created_us) AS newest"
        );
        let select = select.then(unresolved(workflow, except)).then(sql!(
            "GROUP BY error_step, error_code) AS causes CROSS JOIN flumen_runs \
             WHERE workflow_id = ? AND status = 'failed' AND created_us = newest",
            workflow
        ));
        let read = |row: &mut Row| {
            Ok(FailureGroup {
                node_id: row.take::<Option<String>>()?.map(|id| id.as_str().into()),
                error_code: row.name()?,
                count: row.number()?,
                first_at: timestamp(row.number()?)?,
                last_at: timestamp(row.number()?)?,
                sample_run_id: RunId(row.take()?),
                message: row.take()?,
                sample_order: row.number()?,
            })
        };
        self.read(tenant, async |connection| read_all(connection.run(select).await?, read)).await
    }

    /// Counts the runs that were accepted from `from_us` on, by period. A period and a status may
    /// come twice, and then their counts add up.
    pub async fn count_by_period(
        &self,
        tenant: TenantId,
        workflow: WorkflowId,
        (from_us, period_us): (u64, u64),
        except: &[RunId],
    ) -> Result<Vec<PeriodCount>> {
        let count = |time: &str, total: &str, rows: Sql| {
            sql!(format!("SELECT {time} - {time} % ?, status, {total} FROM"), period_us)
                .then(rows)
                .then(sql!(format!("AND {time} >= ? GROUP BY 1, 2"), from_us))
        };
        let all = if period_us.is_multiple_of(MINUTE_US) {
            let rows = sql!("flumen_run_counts WHERE workflow_id = ?", workflow);
            count("minute_us", "CAST(sum(runs) AS BIGINT)", rows)
        } else {
            let rows = "flumen_runs WHERE workflow_id = ? AND status IN ('succeeded', 'failed', 'cancelled')";
            count("created_us", "count(*)", sql!(rows, workflow))
        };
        let counted =
            count("created_us", "-count(*)", sql!("flumen_runs WHERE id ?", Param::runs(except)));
        let select = all.then(sql!("UNION ALL")).then(counted);
        let read = |row: &mut Row| {
            Ok(PeriodCount { start_us: row.number()?, status: row.name()?, runs: row.take()? })
        };
        self.read(tenant, async |connection| read_all(connection.run(select).await?, read)).await
    }
}

fn unresolved(workflow: WorkflowId, except: &[RunId]) -> Sql {
    let rows = format!("FROM flumen_runs WHERE workflow_id = ? AND {IS_UNRESOLVED} AND NOT (id ?)");
    sql!(rows, workflow, Param::runs(except))
}

/// What a transaction adds to the counts of runs by minute, from which charts are drawn.
#[derive(Default)]
pub(crate) struct CountChanges(BTreeMap<(WorkflowId, u64, String), i64>);

impl CountChanges {
    pub(super) fn add(&mut self, workflow: WorkflowId, order: u64, status: RunStatus, runs: i64) {
        *self.0.entry((workflow, order - order % MINUTE_US, status.to_string())).or_default() +=
            runs;
    }

    /// It locks rows that other transactions need too, so call it late. They are sorted, so that
    /// two transactions cannot each wait for the other.
    pub async fn apply(self, connection: &mut Connection) -> SqlResult<()> {
        let (mut rows, mut lowered) = (Vec::new(), Vec::new());
        for ((workflow, minute, status), runs) in self.0 {
            lowered.extend((runs < 0).then(|| params![workflow, minute]));
            rows.push(params![workflow, minute, status, runs]);
        }
        let add = "ON CONFLICT (workflow_id, minute_us, status) \
                   DO UPDATE SET runs = flumen_run_counts.runs + excluded.runs";
        connection
            .insert("flumen_run_counts", "workflow_id, minute_us, status, runs", rows, add)
            .await?;
        let tidy = "DELETE FROM flumen_run_counts WHERE runs = 0 AND (workflow_id, minute_us) IN (SELECT * FROM given)";
        connection.run_with_rows("workflow, minute", lowered, tidy).await.map(drop)
    }
}
