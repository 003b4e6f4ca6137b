//! The limits that every script that creates runs is given, with the revision that was checked.

use std::time::Duration;

use crate::quota::{RETRY_AFTER, Share, quota_reached};
use crate::{Args, Store};
use flumen_model::protocol::{Error, ErrorCode, Partition, Result, Revision, TenantId, WorkflowId};
use flumen_model::workflow::Workflow;

const RETRY_AFTER_SUSPENSION: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AdmissionLimits {
    pub workflow: WorkflowId,
    pub tenant: TenantId,
    pub revision: Revision,
    max_backlog: u64,
    pub is_suspended: bool,
    pub share: Share,
}

impl AdmissionLimits {
    pub fn write(&self, args: &mut Args) {
        // The script still recognises a suspended tenant's duplicates, and moves its schedules on.
        let max_backlog = if self.is_suspended { 0 } else { self.max_backlog };
        args.push_id(self.workflow.0).push(self.revision).push(max_backlog);
        self.share.write(args);
    }

    pub fn partition(&self) -> Partition {
        self.workflow.partition()
    }

    /// The error for a script's `backlog` or `quota`.
    pub fn refusal(&self, reason: &str) -> Error {
        match reason {
            _ if self.is_suspended => {
                let message = "The operator has suspended this tenant, so no run is taken or started. \
                               Those that it has are kept.";
                Error::new(ErrorCode::TenantSuspended, message).retry_after(RETRY_AFTER_SUSPENSION)
            }
            "backlog" => full(format!(
                "The workflow has as many queued runs as the limit maxBacklog ({}) allows. \
                 Send it again when some have run.",
                self.max_backlog
            )),
            _ => quota_reached(self.share.quota),
        }
    }
}

fn full(message: String) -> Error {
    Error::new(ErrorCode::BacklogFull, message).retry_after(RETRY_AFTER)
}

impl Store {
    /// Fails when Redis is nearly full, to leave room for accepted runs to finish.
    pub(super) async fn admission_limits(&self, workflow: &Workflow) -> Result<AdmissionLimits> {
        self.check_memory_pressure(workflow.id.partition())?;
        let (share, is_suspended) = self.share_of(workflow).await?;
        let most = self.limits().max_backlog;
        Ok(AdmissionLimits {
            workflow: workflow.id,
            tenant: workflow.tenant,
            revision: workflow.revision,
            max_backlog: workflow.definition.settings.max_backlog.map_or(most, |own| own.min(most)),
            is_suspended,
            share,
        })
    }

    pub(super) fn check_memory_pressure(&self, partition: Partition) -> Result<()> {
        let message = "Redis is near its maxmemory, so nothing new is taken. Send it again later.";
        if self.memory_pressure(partition) { Err(full(message.into())) } else { Ok(()) }
    }

    /// Also returns whether the workflow's tenant is suspended.
    pub(super) async fn share_of(&self, workflow: &Workflow) -> Result<(Share, bool)> {
        let tenant = self.tenant(workflow.tenant).await?;
        let tenant =
            tenant.ok_or_else(|| Error::not_found(format_args!("workflow {}", workflow.id)))?;
        Ok((self.share(&tenant, workflow.id.partition()).await?, tenant.suspended))
    }
}
