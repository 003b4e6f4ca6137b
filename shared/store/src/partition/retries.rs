//! Retrying failed runs, one at a time or in bulk.

use std::pin::pin;
use std::sync::Arc;

use flumen_model::crypto::fingerprint;
use flumen_model::protocol::{
    Error, ErrorCode, Reply, Result, Retried, RunId, StepErrorCode, StepId,
};
use flumen_model::workflow::Workflow;
use futures::StreamExt;
use futures::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::admission::AdmissionLimits;
use super::lineage::Lineage;
use super::retry_preparation::{MAX_CALL_BYTES, PreparedRetry, RetryPreparer};
use super::run_reader::RunReader;
use super::{Committed, Delivery, RetryMode, parse};
use crate::{Args, Store, TimeRange, script};

const READS_AT_ONCE: usize = 8;
/// A retry costs Redis about 0.1 ms, and other tenants wait while a call runs.
const MAX_CALL_RETRIES: usize = 64;
const MAX_SKIPPED_EXAMPLES: usize = 5;

/// Which failed runs to retry.
pub struct BulkRetry {
    pub accepted: TimeRange,
    pub batch_id: Option<String>,
    pub error_code: Option<StepErrorCode>,
    pub failed_step: Option<StepId>,
    pub mode: RetryMode,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BulkRetried {
    pub queued: u64,
    /// The runs that were left as they are, because resuming them could pay twice, or they are too
    /// large for the memory or the quota.
    pub skipped: u64,
    /// The first few of those, with the reason.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped_runs: Vec<SkippedRun>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SkippedRun {
    pub run_id: RunId,
    pub code: ErrorCode,
    pub message: String,
}

/// One of many retries that are made together.
pub(super) struct RetryRequest {
    pub failed: RunId,
    pub id: RunId,
    pub cause: RetryCause,
}

pub(super) enum RetryCause {
    Asked,
    /// The dedupe entry with this fingerprint will then name the new run.
    Correction {
        trigger: Value,
        fingerprint: String,
    },
    /// Its parent goes on with it, and gives it a trigger output anew.
    Parent {
        trigger: Value,
        lineage: Lineage,
        sealed_trigger: Option<String>,
    },
}

#[derive(Clone)]
pub(super) enum RetryOutcome {
    Queued,
    /// It has been retried or trimmed meanwhile.
    Gone,
    /// The engine refused to resume it.
    Unsafe(Error),
    /// The backlog or the quota is full.
    Full(Error),
    /// The workflow has changed since it was read.
    Stale,
}

impl Store {
    pub async fn retry_run(
        &self,
        delivery: &Delivery,
        workflow: &Workflow,
        failed: RunId,
        mode: RetryMode,
        idempotency_key: Option<&str>,
    ) -> Result<Committed> {
        let id = RunId::from_request(delivery.command.id, workflow.id.partition());
        let retried =
            |run_id, already_requested| Ok(Reply::Retried(Retried { run_id, already_requested }));
        let (limits, settings) = (self.admission_limits(workflow).await?, self.settings());
        let mut preparer = RetryPreparer::new(self, workflow, mode)?;
        let prepared = match RunReader::new(self, Some(workflow.tenant), failed).begin(None).await?
        {
            Some(reading) => preparer.prepare(reading, &RetryCause::Asked).await?,
            None => None,
        };
        self.hold_runs(workflow, &[failed]).await?;
        let key = idempotency_key
            .map(|key| fingerprint(&[&workflow.id.to_string(), &failed.to_string(), "retry", key]));
        let mut args = self.command_args(delivery, &retried(id, false));
        limits.write(&mut args);
        args.push(failed.to_string()).push(id.to_string()).push(mode != RetryMode::FromStart);
        args.push(settings.retry_claim.millis())
            .push(key.unwrap_or_default())
            .push(settings.idempotency_ttl.millis());
        if let Some(Ok(prepared)) = &prepared {
            prepared.write(&mut args);
        }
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
            ["unfailed", "cancelled"] => {
                refuse("A cancelled run can only be resumed. Send `from`: \"failed-step\".".into())
            }
            ["unfailed", status] => refuse(format!(
                "Only a failed or cancelled run can be retried, and this one is {status}."
            )),
            ["superseded", newest] => refuse(format!(
                "Only the newest run of a chain can be resumed from its failed step, and this one has a later retry{}.",
                if newest.is_empty() { String::new() } else { format!(", run {newest}") }
            )),
            // Without a refusal, the run ended after it was read.
            ["unprepared"] => prepared.and_then(Result::err).map_or(Ok(Committed::Stale), Err),
            [reason @ ("backlog" | "quota")] => Err(limits.refusal(reason)),
            _ => Committed::read(parts),
        }
    }

    /// Works through the failed runs a page at a time, oldest first. Runs that fail meanwhile are
    /// left for the next call.
    pub async fn bulk_retry(
        &self,
        workflow: &Arc<Workflow>,
        filter: &BulkRetry,
    ) -> Result<BulkRetried> {
        let partition = workflow.id.partition();
        let mut orders = filter.accepted.micros();
        let (mut workflow, mut report) = (Arc::clone(workflow), BulkRetried::default());
        while !orders.is_empty() {
            let found = self.next_to_retry(&workflow, filter, &mut orders).await?;
            let request = |failed| RetryRequest {
                failed,
                id: RunId::mint(partition),
                cause: RetryCause::Asked,
            };
            let mut requests: Vec<_> = found.into_iter().map(request).collect();
            while !requests.is_empty() {
                let outcomes = self.retry_all(&workflow, &requests, filter.mode).await?;
                requests = report.add(requests, outcomes)?;
                if !requests.is_empty() {
                    workflow = self.workflow(workflow.tenant, workflow.id).await?;
                }
            }
        }
        Ok(report)
    }

    /// Returns an outcome for each request.
    pub(super) async fn retry_all(
        &self,
        workflow: &Workflow,
        requests: &[RetryRequest],
        mode: RetryMode,
    ) -> Result<Vec<RetryOutcome>> {
        let limits = self.admission_limits(workflow).await?;
        let mut preparer = RetryPreparer::new(self, workflow, mode)?;
        let read = async |request: &RetryRequest| {
            RunReader::new(self, Some(workflow.tenant), request.failed).begin(None).await
        };
        // A group is read to its end first. A read that was left half done would keep its turn at the
        // history database, for which the loop below may be waiting.
        let groups = futures::stream::iter(requests.chunks(READS_AT_ONCE))
            .then(|group| join_all(group.iter().map(read)));
        let mut reads = pin!(groups.flat_map(futures::stream::iter).enumerate());
        let mut outcomes = vec![RetryOutcome::Gone; requests.len()];
        let (mut prepared, mut bytes) = (Vec::new(), 0);
        while let Some((index, run)) = reads.next().await {
            if let Some(reading) = run? {
                match preparer.prepare(reading, &requests[index].cause).await? {
                    Some(Ok(retry)) => {
                        bytes += retry.bytes;
                        prepared.push((index, retry));
                    }
                    Some(Err(refusal)) => outcomes[index] = RetryOutcome::Unsafe(refusal),
                    None => {}
                }
            }
            let is_full = bytes >= MAX_CALL_BYTES || prepared.len() == MAX_CALL_RETRIES;
            if !prepared.is_empty() && (is_full || index + 1 == requests.len()) {
                let failed: Vec<_> =
                    prepared.iter().map(|(index, _)| requests[*index].failed).collect();
                self.hold_runs(workflow, &failed).await?;
                let queued = self.queue_retries(&limits, requests, &prepared).await?;
                for ((index, _), outcome) in prepared.drain(..).zip(queued) {
                    outcomes[index] = outcome;
                }
                bytes = 0;
            }
        }
        Ok(outcomes)
    }

    /// `prepared` has each retry with the index of its request, and is not empty.
    async fn queue_retries(
        &self,
        limits: &AdmissionLimits,
        requests: &[RetryRequest],
        prepared: &[(usize, PreparedRetry)],
    ) -> Result<Vec<RetryOutcome>> {
        let mut args = Args::default();
        limits.write(&mut args);
        for (index, retry) in prepared {
            let RetryRequest { failed, id, cause } = &requests[*index];
            let fingerprint = match cause {
                RetryCause::Asked => "",
                RetryCause::Correction { fingerprint, .. } => fingerprint,
                RetryCause::Parent { .. } => "child",
            };
            args.push_id(failed.0).push_id(id.0).push(fingerprint);
            retry.write(&mut args);
        }
        let (script, tag) = (script!(Write, "partition/retry_runs"), limits.partition().into());
        let outcomes: Vec<String> = self.call(script, tag, &args).await?;
        let read = |outcome: &String| match outcome.as_str() {
            "queued" => RetryOutcome::Queued,
            "gone" => RetryOutcome::Gone,
            "stale" => RetryOutcome::Stale,
            reason => RetryOutcome::Full(limits.refusal(reason)),
        };
        Ok(outcomes.iter().map(read).collect())
    }
}

impl BulkRetried {
    /// Counts the outcomes, and returns the requests to make again on the current revision.
    fn add(
        &mut self,
        requests: Vec<RetryRequest>,
        outcomes: Vec<RetryOutcome>,
    ) -> Result<Vec<RetryRequest>> {
        let (mut stale, mut full) = (Vec::new(), None);
        for (request, outcome) in requests.into_iter().zip(outcomes) {
            match outcome {
                RetryOutcome::Queued => self.queued += 1,
                RetryOutcome::Gone => {}
                RetryOutcome::Unsafe(Error { code, message, .. }) => {
                    self.skipped += 1;
                    if self.skipped_runs.len() < MAX_SKIPPED_EXAMPLES {
                        self.skipped_runs.push(SkippedRun {
                            run_id: request.failed,
                            code,
                            message,
                        });
                    }
                }
                RetryOutcome::Full(error) => full = Some(error),
                RetryOutcome::Stale => stale.push(request),
            }
        }
        let Some(error) = full else { return Ok(stale) };
        let message = format!("{} This call queued {} retries first.", error.message, self.queued);
        Err(Error { message, ..error })
    }
}
