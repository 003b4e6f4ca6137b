//! Listing and searching runs, newest first. The database has indexes for this. Redis is looked
//! through, a bounded part for each page, so a page can be short and still have a cursor.

use std::collections::{BTreeMap, HashSet};

use flumen_engine::member_names;
use flumen_history::{ListPosition, RunQuery, RunRecord, Search};
use flumen_model::protocol::{Error, Page, Result, RunId, RunSummary, TenantId, WorkflowId};
use futures::future::try_join_all;
use uuid::Uuid;

use super::RunFilter;
use super::filter::{matches_id, matches_value, passes_filters};
use super::records::{Summarized, read_summarized};
use crate::partition::run_meta::RunMeta;
use crate::partition::run_reader::RunReader;
use crate::partition::{Head, parse};
use crate::{PageRequest, Store, args, script};

const WORKFLOWS_AT_ONCE: usize = 16;
/// For one page of one workflow.
const MAX_CALLS: usize = 200;
const MAX_ROUNDS: usize = 5;
/// How many runs to ask Redis for when it cannot apply every filter itself.
const CANDIDATES_PER_CALL: usize = 500;

/// The newest matches that have been found.
struct Matches {
    limit: usize,
    found: BTreeMap<ListPosition, RunRecord>,
    /// Below this, there may be matches that were not looked for or not kept.
    floor: Option<ListPosition>,
}

impl Matches {
    fn add(&mut self, records: impl IntoIterator<Item = RunRecord>, floor: Option<ListPosition>) {
        self.found.extend(records.into_iter().map(|record| (record.position(), record)));
        self.floor = self.floor.max(floor);
        if let Some(floor) = self.floor {
            self.found = self.found.split_off(&floor);
        }
        while self.found.len() > self.limit {
            self.found.pop_first();
            self.floor = self.found.keys().next().copied();
        }
    }

    /// The query, without the runs that are too old to be on the page.
    fn narrowed(&self, query: &RunQuery) -> RunQuery {
        let from = self.floor.map_or(0, |floor| floor.order).max(*query.orders.start());
        RunQuery { orders: from..=*query.orders.end(), ..query.clone() }
    }
}

impl Store {
    pub async fn list_runs(
        &self,
        tenant: TenantId,
        filter: &RunFilter,
        page: PageRequest<'_>,
    ) -> Result<Page<RunSummary>> {
        let query = self.query_for(tenant, filter).await?;
        let (mut before, mut items) = (page.cursor.map(read_cursor).transpose()?, Vec::new());
        for _ in 0..MAX_ROUNDS {
            let found;
            (found, before) = self.find_runs(&query, before, page.limit - items.len()).await?;
            items.extend(found.into_iter().map(|record| record.summary));
            if before.is_none() || items.len() >= page.limit {
                break;
            }
        }
        self.add_retry_statuses(tenant, &mut items).await?;
        // No two runs of one workflow have the same order.
        let cursor = |ListPosition { order, id }| match filter.workflow {
            Some(_) => order.to_string(),
            None => format!("{order}_{id}"),
        };
        Ok(Page { items, next_cursor: before.map(cursor) })
    }

    /// Also gives the position to go on from, unless it has come to the end.
    pub(super) async fn find_runs(
        &self,
        query: &RunQuery,
        before: Option<ListPosition>,
        limit: usize,
    ) -> Result<(Vec<RunRecord>, Option<ListPosition>)> {
        let workflows = match query.workflow {
            Some(id) => vec![id],
            None => self.workflow_ids(query.tenant).await?,
        };
        let mut matches = Matches { limit, found: BTreeMap::new(), floor: None };
        for workflows in workflows.chunks(WORKFLOWS_AT_ONCE) {
            let query = matches.narrowed(query);
            let scans = workflows.iter().map(|id| self.scan_redis(*id, &query, before, limit));
            for (records, floor) in try_join_all(scans).await? {
                matches.add(records, floor);
            }
        }
        let wants_unfinished = query.status.is_some_and(|status| !status.is_finished());
        if let Some(history) = self.history().filter(|_| !wants_unfinished) {
            let mut rows = history.newest_runs(&matches.narrowed(query), before, limit + 1).await?;
            let floor = rows.last().filter(|_| rows.len() > limit).map(RunRecord::position);
            // A deleted workflow's rows take a moment to go.
            let workflows: HashSet<_> = workflows.into_iter().collect();
            rows.retain(|row| workflows.contains(&row.summary.workflow_id));
            matches.add(self.still_matching(query, rows).await?, floor);
        }
        Ok((matches.found.into_values().rev().collect(), matches.floor))
    }

    /// A run may have been retried, dismissed or erased since its row was written.
    async fn still_matching(
        &self,
        query: &RunQuery,
        rows: Vec<RunRecord>,
    ) -> Result<Vec<RunRecord>> {
        let ids: Vec<_> = rows.iter().map(|row| row.summary.id).collect();
        let mut newer = self.records_in_redis(query.tenant, &ids).await?;
        let is_still_found = |RunRecord { summary: run, .. }: &RunRecord| {
            !run.erased || query.search.as_ref().is_none_or(|search| matches_id(search, run.id))
        };
        let records = rows.into_iter().map(|row| newer.remove(&row.summary.id).unwrap_or(row));
        Ok(records
            .filter(|record| passes_filters(query, record) && is_still_found(record))
            .collect())
    }

    /// Gives at least `limit` matches, or all, or the position at which it gave up.
    pub(super) async fn scan_redis(
        &self,
        workflow: WorkflowId,
        query: &RunQuery,
        before: Option<ListPosition>,
        limit: usize,
    ) -> Result<(Vec<RunRecord>, Option<ListPosition>)> {
        let is_filtered_here = query.unresolved.is_some() || query.failed_step.is_some();
        let mut highest = before.map_or(u64::MAX, |before| before.order).min(*query.orders.end());
        let (mut found, mut calls) = (Vec::new(), 0);
        loop {
            let mut args = args![
                workflow.to_string(),
                query.implied_status().map(|status| status.to_string()).unwrap_or_default(),
                query.batch_id.as_deref().map(RunMeta::batch_fingerprint).unwrap_or_default(),
                query.error_code.map(|code| code.to_string()).unwrap_or_default(),
                highest,
                query.orders.start(),
                if is_filtered_here { CANDIDATES_PER_CALL } else { limit + 1 - found.len() }
            ];
            args.push(search_arguments(query));
            let (reached, candidates): (String, Vec<Summarized>) = self
                .call(script!(Read, "partition/list_runs"), workflow.partition().into(), &args)
                .await?;
            calls += 1;
            for candidate in candidates {
                let (record, head) = read_summarized(candidate)?;
                let position = record.position();
                if before.is_some_and(|before| position >= before)
                    || !passes_filters(query, &record)
                {
                    continue;
                }
                if self.matches_search(query, position.id, &head, &mut calls).await? {
                    found.push(record);
                }
                if calls > MAX_CALLS {
                    return Ok((found, Some(position)));
                }
            }
            if reached.is_empty() {
                return Ok((found, None));
            }
            let order: u64 = parse(&reached)?;
            if found.len() >= limit || calls >= MAX_CALLS {
                return Ok((found, Some(first_position_at(order))));
            }
            highest = order - 1;
        }
    }

    async fn matches_search(
        &self,
        query: &RunQuery,
        id: RunId,
        head: &Head,
        calls: &mut usize,
    ) -> Result<bool> {
        let Some(search) = &query.search else { return Ok(true) };
        let mut values = head.search_values().chain(head.batch_id.as_deref());
        if matches_id(search, id) || values.any(|value| matches_value(search, value)) {
            return Ok(true);
        }
        if !may_name_member(search) {
            return Ok(false);
        }
        let Some(mut reading) = RunReader::new(self, Some(query.tenant), id).begin(None).await?
        else {
            return Ok(false);
        };
        loop {
            *calls += 1;
            let mut names = reading.page.chunks.values().flat_map(|chunk| member_names(chunk));
            if names.any(|name| matches_value(search, &name)) {
                return Ok(true);
            }
            if !reading.page.is_partial() || !reading.turn_page().await? {
                return Ok(false);
            }
        }
    }
}

fn may_name_member(search: &Search) -> bool {
    search.term.contains('@') || search.term.parse::<Uuid>().is_ok()
}

/// The last arguments of `list_runs.lua`.
fn search_arguments(query: &RunQuery) -> Vec<String> {
    /// The script looks in JSON, and knows letter case only in ASCII.
    fn longest_plain_part(text: &str) -> String {
        let is_plain = |letter: char| matches!(letter, ' '..='~') && !matches!(letter, '"' | '\\');
        let parts = text.split(|letter| !is_plain(letter));
        parts.max_by_key(|part| part.len()).unwrap_or_default().to_ascii_lowercase()
    }
    match (&query.search, &query.record_id) {
        (Some(search), _) => {
            let id_start = search.ids.as_ref().map(|ids| ids.start().to_string()[..8].to_owned());
            let texts = search
                .member_aliases
                .iter()
                .chain([&search.term])
                .map(|text| longest_plain_part(text));
            let in_journals = u8::from(may_name_member(search)).to_string();
            [id_start.unwrap_or_default(), in_journals].into_iter().chain(texts).collect()
        }
        (None, Some(record)) => vec![String::new(), "0".into(), longest_plain_part(record)],
        (None, None) => Vec::new(),
    }
}

fn first_position_at(order: u64) -> ListPosition {
    ListPosition { order, id: RunId(Uuid::nil()) }
}

fn read_cursor(cursor: &str) -> Result<ListPosition> {
    let position = match cursor.split_once('_') {
        Some((order, id)) => {
            order.parse().ok().zip(id.parse().ok()).map(|(order, id)| ListPosition { order, id })
        }
        None => cursor.parse().ok().map(first_position_at),
    };
    position.ok_or_else(Error::bad_cursor)
}
