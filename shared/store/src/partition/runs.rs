//! Reading, listing and cancelling runs.

use super::results::read_status;
use super::run_data::Keep;
use super::run_hash::Fields;
use super::run_meta::RunMeta;
use super::run_reader::RunReader;
use super::{StoredRun, outcome, parse, position};
use crate::{Store, args, script};
use flumen_budget::Grant;
use flumen_engine::{Outcome, StepPage};
use flumen_model::protocol::{Error, Page, Result, Run, RunId, RunStatus, RunSummary, TenantId};
use flumen_model::workflow::Workflow;

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub status: Option<RunStatus>,
    pub batch_id: Option<String>,
}

impl Store {
    /// The run with one page of its steps.
    pub async fn run(&self, tenant: TenantId, id: RunId, mut page: StepPage) -> Result<Run> {
        let most_kept = page.room();
        let (run, _memory) = self.read_run(tenant, id, Keep::Page(&mut page), most_kept).await?;
        run.into_view(&page)
    }

    /// All of a run. Keep the grant for as long as the run.
    pub async fn stored_run(
        &self,
        tenant: TenantId,
        id: RunId,
    ) -> Result<(StoredRun, Option<Grant<TenantId>>)> {
        self.read_run(tenant, id, Keep::All, usize::MAX).await
    }

    async fn read_run(
        &self,
        tenant: TenantId,
        id: RunId,
        keep: Keep<'_>,
        most_kept: usize,
    ) -> Result<(StoredRun, Option<Grant<TenantId>>)> {
        let missing = || Error::not_found(format_args!("run {id}"));
        let reading =
            RunReader::new(self, Some(tenant), id).begin(None).await?.ok_or_else(missing)?;
        let memory = self.inner.partitions.large_runs.reserve(tenant, &reading, most_kept).await?;
        Ok((reading.finish(keep).await?.ok_or_else(missing)?, memory))
    }

    /// Newest first.
    pub async fn list_runs(
        &self,
        workflow: &Workflow,
        filter: &RunFilter,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<RunSummary>> {
        /// A filter on both status and batch can find nothing in many pages.
        const MAX_CALLS: usize = 200;
        let status = filter.status.map(|status| status.to_string()).unwrap_or_default();
        let batch = filter.batch_id.as_deref().map(RunMeta::batch_fingerprint).unwrap_or_default();
        let (mut before, mut items) = (position(cursor, "+inf")?, Vec::new());
        for _ in 0..MAX_CALLS {
            if items.len() >= limit || before.is_empty() {
                break;
            }
            let args =
                args![workflow.id.to_string(), &status, &batch, &before, limit - items.len()];
            let found: Vec<(String, Vec<String>)>;
            (before, found) = self
                .call(script!(Read, "partition/list_runs"), workflow.id.partition().into(), &args)
                .await?;
            for (id, flat) in found {
                items.push(Fields::from_pairs(flat).into_summary(parse(&id)?)?);
            }
        }
        Ok(Page { items, next_cursor: Some(before).filter(|before| !before.is_empty()) })
    }

    /// Needs no worker. A run that has already ended stays as it is. Gives the run's status.
    pub async fn cancel_run(&self, workflow: &Workflow, id: RunId) -> Result<RunStatus> {
        let (result, _) = outcome::store(Outcome::default());
        let args =
            args![workflow.tenant.to_string(), workflow.id.to_string(), id.to_string(), result];
        let script = script!(Finish, "partition/cancel_run");
        let status: Option<String> =
            self.call(script, workflow.id.partition().into(), &args).await?;
        read_status(
            &status.ok_or_else(|| Error::not_found(format_args!("run {id} of this workflow")))?,
        )
    }
}
