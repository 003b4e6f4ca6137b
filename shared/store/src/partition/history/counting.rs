//! Adding the database's runs to the counts that Redis gives.

use std::time::Duration;

use flumen_history::RunQuery;
use flumen_model::duration::millis;
use flumen_model::protocol::{Result, RunId, RunSource, RunStatus};
use flumen_model::workflow::Workflow;

use crate::partition::{Counts, Period, parse};
use crate::{Store, args, script};

const LATENCY_SAMPLES: usize = 200;
const RUNS_PER_CALL: usize = 1_000;
/// With more in Redis, as after an outage, a count can be out by the runs that are just moving.
const MOST_LISTED: usize = 20_000;

/// A finished run that Redis holds. The database leaves it out of its count.
struct Held {
    id: RunId,
    order: u64,
    is_unresolved: bool,
}

impl Store {
    /// Adds to the latencies, and returns how many failures are unresolved in all.
    pub(in crate::partition) async fn add_archived_stats(
        &self,
        workflow: &Workflow,
        counts: &Counts,
        mut unresolved_in_redis: u64,
        latencies: &mut Vec<u64>,
    ) -> Result<u64> {
        let Some(history) = self.history() else { return Ok(unresolved_in_redis) };
        let wanted = LATENCY_SAMPLES.saturating_sub(latencies.len());
        if wanted > 0 && counts.succeeded > latencies.len() as u64 {
            let (workflow, status, all) =
                (Some(workflow.id), Some(RunStatus::Succeeded), RunQuery::all(workflow.tenant));
            let runs =
                history.newest_runs(&RunQuery { workflow, status, ..all }, None, wanted).await?;
            let live = runs.iter().filter(|run| run.summary.source != RunSource::Test);
            latencies.extend(
                live.map(|run| (run.finished_us() / 1000).saturating_sub(run.order / 1000)),
            );
        }
        if counts.failed == 0 {
            return Ok(0);
        }
        let held = self.held_runs(workflow, RunStatus::Failed, 0).await?;
        if held.len() < MOST_LISTED {
            unresolved_in_redis = held.iter().filter(|run| run.is_unresolved).count() as u64;
        }
        let ids: Vec<_> = held.iter().map(|run| run.id).collect();
        Ok(unresolved_in_redis
            + history.count_unresolved(workflow.tenant, workflow.id, &ids).await?)
    }

    /// `periods` has Redis's counts.
    pub(in crate::partition) async fn add_archived_periods(
        &self,
        workflow: &Workflow,
        length: Duration,
        periods: &mut [Period],
    ) -> Result<()> {
        let (Some(history), Some(first)) = (self.history(), periods.first()) else { return Ok(()) };
        let (from_us, length_us) =
            (first.start.as_microsecond().unsigned_abs(), millis(length).max(1) * 1000);
        let add = |periods: &mut [Period], at_us: u64, status, runs: i64| {
            if let Some(period) = periods.get_mut(((at_us - from_us) / length_us) as usize) {
                let count = period.count_of(status);
                *count = count.saturating_add_signed(runs);
            }
        };
        let mut counted = Vec::new();
        for status in [RunStatus::Succeeded, RunStatus::Failed, RunStatus::Cancelled] {
            let held = self.held_runs(workflow, status, from_us).await?;
            if held.len() < MOST_LISTED {
                periods.iter_mut().for_each(|period| *period.count_of(status) = 0);
                held.iter().for_each(|run| add(periods, run.order, status, 1));
            }
            counted.extend(held.iter().map(|run| run.id));
        }
        let mut archived = history
            .count_by_period(workflow.tenant, workflow.id, (from_us, length_us), &counted)
            .await?;
        // The negative counts come last, so that no sum falls below zero on the way.
        archived.sort_by_key(|count| count.runs < 0);
        archived.iter().for_each(|count| add(periods, count.start_us, count.status, count.runs));
        Ok(())
    }

    /// Oldest first, since those are the first to move.
    async fn held_runs(
        &self,
        workflow: &Workflow,
        status: RunStatus,
        mut from: u64,
    ) -> Result<Vec<Held>> {
        let mut held = Vec::new();
        loop {
            let args = args![workflow.id.to_string(), status.to_string(), from, RUNS_PER_CALL];
            let page: Vec<(String, String, bool)> = self
                .call(
                    script!(Read, "partition/list_finished"),
                    workflow.id.partition().into(),
                    &args,
                )
                .await?;
            for (id, order, is_unresolved) in &page {
                held.push(Held {
                    id: parse(id)?,
                    order: parse(order)?,
                    is_unresolved: *is_unresolved,
                });
            }
            match held.last() {
                Some(last) if page.len() == RUNS_PER_CALL && held.len() < MOST_LISTED => {
                    from = last.order + 1
                }
                _ => return Ok(held),
            }
        }
    }
}

impl Period {
    fn count_of(&mut self, status: RunStatus) -> &mut u64 {
        match status {
            RunStatus::Succeeded => &mut self.succeeded,
            RunStatus::Failed => &mut self.failed,
            _ => &mut self.cancelled,
        }
    }
}
