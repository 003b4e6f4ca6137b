//! Listing and searching runs. Each way to find a run has an index that gives the newest first, so
//! a page costs the same however many runs are kept.

use std::ops::RangeInclusive;

use flumen_model::protocol::{
    Result, RunId, RunStatus, StepErrorCode, StepId, TenantId, WorkflowId,
};

use super::record::COLUMNS;
use super::{FINAL_STATUSES, IS_UNRESOLVED, ListPosition, RunRecord};
use crate::History;
use crate::search_key::search_key;
use crate::sql::{Sql, read_all, sql};

/// A search gives at least 32 random bits of an id, so far fewer than this ever match.
const MAX_IDS_WITH_ONE_START: usize = 10_000;

#[derive(Clone)]
pub struct RunQuery {
    pub tenant: TenantId,
    pub workflow: Option<WorkflowId>,
    pub status: Option<RunStatus>,
    pub batch_id: Option<String>,
    pub record_id: Option<String>,
    pub error_code: Option<StepErrorCode>,
    pub failed_step: Option<StepId>,
    pub unresolved: Option<bool>,
    /// When they were accepted, in microseconds.
    pub orders: RangeInclusive<u64>,
    pub search: Option<Search>,
}

/// A run matches if any part of this does.
#[derive(Clone)]
pub struct Search {
    /// As `search_term` gives it.
    pub term: String,
    /// Other emails and ids of the member that the term names.
    pub member_aliases: Vec<String>,
    /// The ids that begin with the term, if it is an id or the start of one.
    pub ids: Option<RangeInclusive<RunId>>,
}

impl RunQuery {
    pub fn all(tenant: TenantId) -> Self {
        Self {
            tenant,
            workflow: None,
            status: None,
            batch_id: None,
            record_id: None,
            error_code: None,
            failed_step: None,
            unresolved: None,
            orders: 0..=u64::MAX,
            search: None,
        }
    }

    /// The one status that its runs can have, if there is only one.
    pub fn implied_status(&self) -> Option<RunStatus> {
        let wants_failures = self.unresolved == Some(true)
            || self.error_code.is_some()
            || self.failed_step.is_some();
        self.status.or(wants_failures.then_some(RunStatus::Failed))
    }

    /// A statement for each index that may hold matches.
    fn selects(&self, before: Option<ListPosition>, order: &str, limit: usize) -> Vec<Sql> {
        let statuses = FINAL_STATUSES.into_iter();
        let statuses: Vec<_> =
            statuses.filter(|it| self.implied_status().is_none_or(|only| only == *it)).collect();
        if statuses.is_empty() {
            return Vec::new();
        }
        let page = |select: Sql, (time, id): (&str, &str)| {
            let (from, to) = (*self.orders.start(), *self.orders.end());
            let to = before.map_or(to, |before| before.order.min(to));
            let mut select =
                self.filtered(select).then(sql!(format!("AND {time} BETWEEN ? AND ?"), from, to));
            if let Some(before) = before {
                select = select.then(sql!(
                    format!("AND ({time} < ? OR {id} < ?)"),
                    before.order,
                    before.id
                ));
            }
            select.then(sql!(format!("ORDER BY {time} {order}, {id} {order} LIMIT ?"), limit))
        };
        let by_status = |condition: Sql| -> Vec<Sql> {
            let select = |status| {
                let select =
                    format!("SELECT {COLUMNS} FROM flumen_runs WHERE status = '{status}' AND");
                page(sql!(select).then(condition.clone()), ("created_us", "id"))
            };
            statuses.iter().map(select).collect()
        };
        let by_id = |ids: &RangeInclusive<RunId>| {
            // The inner limit keeps the filters out, so that only the primary key can be used.
            let select = format!(
                "SELECT {COLUMNS} FROM (SELECT * FROM flumen_runs WHERE id BETWEEN ? AND ? LIMIT ?) \
                 AS found WHERE true"
            );
            page(
                sql!(select, *ids.start(), *ids.end(), MAX_IDS_WITH_ONE_START),
                ("created_us", "id"),
            )
        };
        let by_key = |value: &String| {
            let select = format!(
                "SELECT {COLUMNS} FROM (SELECT run_id, created_us AS key_us FROM flumen_search_keys \
                 WHERE search_key = ?) AS found CROSS JOIN flumen_runs WHERE id = run_id"
            );
            page(sql!(select, search_key(self.tenant, value)), ("key_us", "run_id"))
        };
        let in_batch =
            |batch: &str| by_status(sql!("batch_key = ?", search_key(self.tenant, batch)));
        match self {
            Self { search: Some(Search { term, member_aliases, ids }), .. } => member_aliases
                .iter()
                .chain([term])
                .map(by_key)
                .chain(ids.iter().map(by_id))
                .chain(in_batch(term))
                .collect(),
            Self { record_id: Some(record), .. } => vec![by_key(record)],
            Self { batch_id: Some(batch), .. } => in_batch(batch),
            Self { workflow: Some(workflow), .. } => by_status(sql!("workflow_id = ?", *workflow)),
            _ => by_status(sql!("tenant_id = ?", self.tenant)),
        }
    }

    /// `unresolved: false` is left to the caller, who may know of a retry that is not written yet.
    fn filtered(&self, select: Sql) -> Sql {
        let select = (select.and_filter("tenant_id = ?", Some(self.tenant)))
            .and_filter("workflow_id = ?", self.workflow)
            .and_filter("status = ?", self.status.map(|status| status.to_string()))
            .and("batch_id = ?", self.batch_id.as_deref())
            .and("record_id = ?", self.record_id.as_deref())
            .and("error_code = ?", self.error_code.map(|code| code.to_string()))
            .and("error_step = ?", self.failed_step.as_ref().map(StepId::as_str));
        match self.unresolved {
            Some(true) => select.then(sql!(format!("AND {IS_UNRESOLVED}"))),
            _ => select,
        }
    }
}

impl History {
    /// The newest matches that come before a position, newest first.
    pub async fn newest_runs(
        &self,
        query: &RunQuery,
        before: Option<ListPosition>,
        limit: usize,
    ) -> Result<Vec<RunRecord>> {
        let mut found =
            self.select_runs(query.tenant, query.selects(before, "DESC", limit)).await?;
        found.reverse();
        found.truncate(limit);
        Ok(found)
    }

    /// Oldest first.
    pub async fn oldest_runs(&self, query: &RunQuery, limit: usize) -> Result<Vec<RunRecord>> {
        let mut found = self.select_runs(query.tenant, query.selects(None, "ASC", limit)).await?;
        found.truncate(limit);
        Ok(found)
    }

    /// Gives each run once, oldest first.
    async fn select_runs(&self, tenant: TenantId, selects: Vec<Sql>) -> Result<Vec<RunRecord>> {
        if selects.is_empty() {
            return Ok(Vec::new());
        }
        let select = Sql::union(selects);
        let mut found = self
            .read(tenant, async |connection| {
                read_all(connection.run(select).await?, RunRecord::read)
            })
            .await?;
        found.sort_by_key(RunRecord::position);
        found.dedup_by_key(|run| run.summary.id);
        Ok(found)
    }
}
