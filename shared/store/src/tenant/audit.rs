//! The audit log: which key did what, and when.

use flumen_history::{AuditEntry, AuditEvent, AuditQuery, History, LogPosition};
use flumen_model::protocol::{Page, RequestId, Result, TenantId};

use super::logs::LogEntry;
use crate::records::{decode, encode};
use crate::{PageRequest, Store, Tag, TimeRange, args, script};

impl Store {
    /// The action has happened, so a failure here is logged and not returned.
    pub async fn audit(&self, tenant: TenantId, event: &AuditEvent) {
        let recording = async {
            let args =
                args![RequestId::mint().to_string(), self.log_limit(tenant).await?, encode(event)];
            self.call::<()>(script!(Finish, "tenant/audit"), Tag::Tenant(tenant), &args).await
        };
        match recording.await {
            Ok(()) => self.note_log(tenant).await,
            Err(error) => {
                let (action, key) = (&event.action, event.key_id.map(tracing::field::display));
                tracing::error!(%error, %tenant, action, key, "an action is missing from the audit log");
            }
        }
    }

    /// Newest first.
    pub async fn audit_log(
        &self,
        tenant: TenantId,
        query: &AuditQuery,
        times: TimeRange,
        page: PageRequest<'_>,
    ) -> Result<Page<AuditEntry>> {
        let is_wanted = |AuditEntry { event, .. }: &AuditEntry| {
            query.action.as_ref().is_none_or(|action| *action == event.action)
                && query.key.is_none_or(|key| event.key_id == Some(key))
                && query.workflow.is_none_or(|workflow| event.workflow_id == Some(workflow))
        };
        let read_archived = |history: History, range, limit| async move {
            history.audit_log(tenant, query, range, limit).await
        };
        self.read_log(tenant, (times, page), is_wanted, read_archived).await
    }
}

impl LogEntry for AuditEntry {
    const LOG: &str = "audit";

    fn read(position: LogPosition, text: &str) -> Result<Self> {
        Ok(Self { position, at: position.time(), event: decode(text)? })
    }

    fn position(&self) -> LogPosition {
        self.position
    }

    async fn archive(history: &History, tenant: TenantId, entries: &[Self]) -> Result<()> {
        history.add_to_audit_log(tenant, entries).await
    }
}
