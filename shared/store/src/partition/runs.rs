//! Reading and cancelling runs.

use super::results::read_status;
use super::run_data::Keep;
use super::run_reader::RunReader;
use super::{StoredRun, outcome};
use crate::{Store, args, script};
use flumen_budget::Grant;
use flumen_engine::{Outcome, StepPage};
use flumen_model::protocol::{Error, Result, Run, RunId, RunStatus, TenantId};
use flumen_model::workflow::Workflow;

impl Store {
    /// The run with one page of its steps.
    pub async fn run(&self, tenant: TenantId, id: RunId, mut page: StepPage) -> Result<Run> {
        let most_kept = page.room();
        let (mut run, _memory) =
            self.read_run(tenant, id, Keep::Page(&mut page), most_kept).await?;
        self.add_retry_statuses(tenant, std::slice::from_mut(&mut run.summary)).await?;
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

    /// Needs no worker. A run that has already ended stays as it is. Gives the run's status.
    pub async fn cancel_run(&self, workflow: &Workflow, id: RunId) -> Result<RunStatus> {
        let (result, _) = outcome::store(Outcome::default());
        let args =
            args![workflow.tenant.to_string(), workflow.id.to_string(), id.to_string(), result];
        let script = script!(Finish, "partition/cancel_run");
        let status: Option<String> =
            self.call(script, workflow.id.partition().into(), &args).await?;
        if let Some(status) = status {
            return read_status(&status);
        }
        let archived = self.archived_records(workflow, &[id]).await?.pop();
        let missing = || Error::not_found(format_args!("run {id} of this workflow"));
        Ok(archived.ok_or_else(missing)?.summary.status)
    }
}
