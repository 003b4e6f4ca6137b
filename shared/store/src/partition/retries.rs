//! Retrying failed runs, one at a time or in bulk.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::admission::Lanes;
use super::{Committed, Delivery, decode, parse};
use crate::{Args, Store, args, script};
use flumen_model::crypto::fingerprint;
use flumen_model::protocol::{
    Error, ErrorCode, Reply, Result, Retried, RetryFrom, RunId, StepErrorCode,
};
use flumen_model::workflow::Workflow;

/// Which failed runs to retry. The times bound when a run was accepted.
pub struct BulkRetry {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub batch_id: Option<String>,
    pub error_code: Option<StepErrorCode>,
    pub from: RetryFrom,
}

impl Store {
    pub async fn retry_run(
        &self,
        delivery: &Delivery,
        workflow: &Workflow,
        failed: RunId,
        from: RetryFrom,
        idempotency_key: Option<&str>,
    ) -> Result<Committed> {
        let id = RunId::from_request(delivery.command.id, workflow.id.partition());
        let retried =
            |run_id, already_requested| Ok(Reply::Retried(Retried { run_id, already_requested }));
        let (limits, settings) = (self.admission_limits(workflow).await?, self.settings());
        let lanes = self.lanes_of(workflow, &[failed.to_string()]).await?;
        let key = idempotency_key
            .map(|key| fingerprint(&[&workflow.id.to_string(), &failed.to_string(), "retry", key]));
        let mut args = self.command_args(delivery, &retried(id, false));
        limits.write(&mut args);
        args.push(failed.to_string())
            .push(id.to_string())
            .push(lanes)
            .push(from == RetryFrom::FailedStep);
        args.push(settings.retry_claim.millis())
            .push(key.unwrap_or_default())
            .push(settings.idempotency_ttl.millis());
        let script = script!(Write, "partition/retry_run");
        let parts: Vec<String> = self.call(script, id.partition().into(), &args).await?;
        let refuse = |message: String| Err(Error::new(ErrorCode::RunNotRetryable, message));
        match parts.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["replayed", first] => Ok(Committed::Answered(retried(parse(first)?, true))),
            ["missing"] => Err(Error::not_found(format_args!("run {failed} of this workflow"))),
            ["claimed", retry] => Err(Error::new(
                ErrorCode::RetryInProgress,
                format!(
                    "This run was retried as run {retry} less than {} ago. Read that run, and retry it if it failed too.",
                    settings.retry_claim
                ),
            )),
            ["test"] => refuse("This run was a test. Run the test again instead.".into()),
            ["unfailed", status] => {
                refuse(format!("Only a failed run can be retried, and this one is {status}."))
            }
            ["superseded", newest] => refuse(format!(
                "Only the newest run of a chain can be resumed from its failed step, and this one has a later retry{}.",
                if newest.is_empty() { String::new() } else { format!(", run {newest}") }
            )),
            [reason @ ("backlog" | "quota")] => Err(limits.refusal(reason)),
            _ => Committed::read(parts),
        }
    }

    /// Works through the failed runs a page at a time, oldest first, and says how many it queued.
    /// Runs that fail meanwhile are left for the next call.
    pub async fn bulk_retry(&self, workflow: &Arc<Workflow>, filter: &BulkRetry) -> Result<u64> {
        let tag = workflow.id.partition().into();
        let batch = filter.batch_id.as_ref().map(|id| fingerprint(&[id])).unwrap_or_default();
        let error_code = filter.error_code.map(|code| code.to_string()).unwrap_or_default();
        let mut after = filter.since.map_or(0, |since| since.as_microsecond() - 1).to_string();
        let until = filter.until.map(|until| (until.as_millisecond() * 1000 + 999).to_string());
        let mut last = until.unwrap_or("+inf".into());
        let (mut workflow, mut queued) = (Arc::clone(workflow), 0);
        while !after.is_empty() {
            let args = args![workflow.id.to_string(), &after, &last, &batch, &error_code];
            let found: Vec<String>;
            (after, last, found) =
                self.call(script!(Read, "partition/find_retryable"), tag, &args).await?;
            while !found.is_empty()
                && !self.retry_page(&workflow, &found, filter.from, &mut queued).await?
            {
                workflow = self.workflow(workflow.tenant, workflow.id).await?;
            }
        }
        Ok(queued)
    }

    /// False if the workflow has changed since it was read.
    async fn retry_page(
        &self,
        workflow: &Workflow,
        failed: &[String],
        from: RetryFrom,
        queued: &mut u64,
    ) -> Result<bool> {
        let (partition, limits) = (workflow.id.partition(), self.admission_limits(workflow).await?);
        let mut args = Args::default();
        limits.write(&mut args);
        args.push(from == RetryFrom::FailedStep);
        for (run, lane) in failed.iter().zip(self.lanes_of(workflow, failed).await?) {
            args.push(run).push(RunId::mint(partition).to_string()).push(lane);
        }
        let script = script!(Write, "partition/retry_runs");
        let (count, refusal): (u64, String) = self.call(script, partition.into(), &args).await?;
        *queued += count;
        match refusal.as_str() {
            "" => Ok(true),
            "stale" => Ok(false),
            reason => {
                let error = limits.refusal(reason);
                Err(Error {
                    message: format!("{} This call queued {queued} retries first.", error.message),
                    ..error
                })
            }
        }
    }

    /// Each run's lane under the workflow's present settings, or an empty string.
    async fn lanes_of(&self, workflow: &Workflow, runs: &[String]) -> Result<Vec<String>> {
        let lanes = Lanes::of(workflow)?;
        let triggers: Vec<Option<String>> = match lanes {
            Lanes::ByKey(_) => {
                self.call(
                    script!(Read, "partition/read_triggers"),
                    workflow.id.partition().into(),
                    &args![runs],
                )
                .await?
            }
            _ => vec![None; runs.len()],
        };
        let lane = |trigger: Option<String>| {
            let trigger: Value = trigger.as_deref().map(decode).transpose()?.unwrap_or_default();
            Ok(lanes.lane(&trigger).unwrap_or_default())
        };
        triggers.into_iter().map(lane).collect()
    }
}
