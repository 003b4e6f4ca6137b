//! Which runs a list or a search asks for.

use flumen_history::{RunQuery, RunRecord, Search, search_term};
use flumen_model::protocol::{
    Error, Result, RunId, RunStatus, StepErrorCode, StepId, TenantId, WorkflowId,
};
use uuid::Uuid;

use crate::{Store, TimeRange};

const SHORT_ID_DIGITS: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    /// The caller has checked that it is the tenant's.
    pub workflow: Option<WorkflowId>,
    pub status: Option<RunStatus>,
    pub batch_id: Option<String>,
    pub record_id: Option<String>,
    pub error_code: Option<StepErrorCode>,
    pub failed_step: Option<StepId>,
    pub unresolved: Option<bool>,
    pub accepted: TimeRange,
    /// A run's id or its start, its batch, or one of its search values.
    pub search: Option<String>,
}

impl Store {
    pub(super) async fn query_for(&self, tenant: TenantId, filter: &RunFilter) -> Result<RunQuery> {
        let RunFilter {
            workflow,
            status,
            batch_id,
            record_id,
            error_code,
            failed_step,
            unresolved,
            accepted,
            search,
        } = filter.clone();
        let search = match search {
            Some(text) => Some(self.search_for(tenant, &text).await?),
            None => None,
        };
        let orders = accepted.micros();
        Ok(RunQuery {
            tenant,
            workflow,
            status,
            batch_id,
            record_id,
            error_code,
            failed_step,
            unresolved,
            orders,
            search,
        })
    }

    async fn search_for(&self, tenant: TenantId, text: &str) -> Result<Search> {
        let term = search_term(text);
        if term.is_empty() {
            return Err(Error::invalid("q", "Give an id, an email or another value to look for."));
        }
        let member_aliases = self.member_aliases(tenant, &term).await?;
        let is_short_id =
            term.len() == SHORT_ID_DIGITS && term.bytes().all(|byte| byte.is_ascii_hexdigit());
        let ids = match u128::from_str_radix(&term, 16) {
            Ok(start) if is_short_id => {
                let (first, last) = (start << 96, start << 96 | u128::MAX >> 32);
                Some(RunId(Uuid::from_u128(first))..=RunId(Uuid::from_u128(last)))
            }
            _ => term.parse().ok().map(|id| id..=id),
        };
        Ok(Search { term, member_aliases, ids })
    }
}

/// Checks all but the query's search, which needs more than a record.
pub(super) fn passes_filters(query: &RunQuery, record: &RunRecord) -> bool {
    fn allows<T: PartialEq>(wanted: Option<T>, actual: Option<T>) -> bool {
        wanted.is_none() || wanted == actual
    }
    let (run, error) = (&record.summary, record.summary.error.as_ref());
    allows(query.status, Some(run.status))
        && allows(query.batch_id.as_ref(), run.batch_id.as_ref())
        && allows(query.record_id.as_ref(), run.record_id.as_ref())
        && allows(query.error_code, error.map(|error| error.code))
        && allows(query.failed_step.as_ref(), error.and_then(|error| error.node_id.as_ref()))
        && allows(query.unresolved, Some(run.unresolved))
}

pub(super) fn matches_id(search: &Search, id: RunId) -> bool {
    search.ids.as_ref().is_some_and(|ids| ids.contains(&id))
}

pub(super) fn matches_value(search: &Search, value: &str) -> bool {
    let value = search_term(value);
    value == search.term || search.member_aliases.contains(&value)
}
