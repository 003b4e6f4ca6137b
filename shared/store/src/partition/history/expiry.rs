//! Deleting from the database what has passed its retention, or belongs to a deleted workflow or tenant.

use flumen_history::History;
use flumen_model::protocol::{Result, TenantId};

use super::archiving::Control;
use crate::partition::{decode, parse};
use crate::{Args, Store, Tag, args, script};

/// A worker may still be writing what it took before the tenant was deleted.
const LATE_WRITES_MS: u64 = 300_000;

impl Store {
    /// Deletes a bounded part. Returns whether more may be due.
    pub async fn expire_history(&self) -> Result<bool> {
        let Some(history) = self.history() else { return Ok(false) };
        let (now_ms, deleted): (u64, Vec<(String, u64)>) = self
            .call(script!(Read, "fleet/list_deleted_tenants"), Tag::Fleet, &Args::default())
            .await?;
        let mut has_more = false;
        for (tenant, deleted_ms) in deleted {
            has_more |= self
                .delete_tenant_history(history, parse(&tenant)?, now_ms.saturating_sub(deleted_ms))
                .await?;
        }
        for mut due in history.take_due_workflows(now_ms * 1000).await? {
            // An edit that keeps runs for longer may not have reached the database yet.
            let (script, args) =
                (script!(Read, "partition/archive/read_control"), args![due.id.to_string()]);
            if let Some(control) =
                self.call::<Option<String>>(script, due.id.partition().into(), &args).await?
            {
                due.retention = Some(decode::<Control>(&control)?.retention());
            }
            history.expire_runs(&due, now_ms * 1000).await?;
            has_more = true;
        }
        Ok(has_more)
    }

    async fn delete_tenant_history(
        &self,
        history: &History,
        tenant: TenantId,
        deleted_for_ms: u64,
    ) -> Result<bool> {
        let has_more = history.delete_tenant(tenant).await?;
        if !has_more && deleted_for_ms > LATE_WRITES_MS {
            let script = script!(Hint, "fleet/forget_deleted_tenant");
            self.call::<()>(script, Tag::Fleet, &args![tenant.to_string()]).await?;
        }
        Ok(has_more)
    }
}
