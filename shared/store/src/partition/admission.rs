//! The limits that every script that creates runs is given, with the revision that was checked.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde_json::Value;

use crate::{Args, Store, args, script};
use flumen_model::crypto::fingerprint;
use flumen_model::protocol::{Error, ErrorCode, Partition, Result, Revision, TenantId, WorkflowId};
use flumen_model::workflow::{Absent, Root, Scope, Template, Workflow};

const USAGE_FRESH_FOR: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Each tenant's bytes in each partition, as last read.
pub(super) struct Usage(quick_cache::sync::Cache<TenantId, (Instant, Vec<u64>)>);

impl Default for Usage {
    fn default() -> Self {
        Self(quick_cache::sync::Cache::new(10_000))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AdmissionLimits {
    workflow: WorkflowId,
    revision: Revision,
    max_backlog: u64,
    quota: Option<u64>,
    bytes_elsewhere: u64,
    weight: u32,
}

impl AdmissionLimits {
    pub fn write(&self, args: &mut Args) {
        let room = self.quota.map(|quota| quota.saturating_sub(self.bytes_elsewhere).to_string());
        args.push(self.workflow.to_string()).push(self.revision).push(self.max_backlog);
        args.push(room.unwrap_or_default()).push(self.weight);
    }

    pub fn partition(&self) -> Partition {
        self.workflow.partition()
    }

    /// The error for a script's `backlog` or `quota`.
    pub fn refusal(&self, reason: &str) -> Error {
        full(match reason {
            "backlog" => format!(
                "The workflow has as many queued runs as the limit maxBacklog ({}) allows. \
                 Send it again when some have run.",
                self.max_backlog
            ),
            _ => format!(
                "The tenant's data has reached its storage quota ({} bytes). \
                 Shorten `retention`, let the backlog run, or ask the operator for more.",
                self.quota.unwrap_or_default()
            ),
        })
    }
}

fn full(message: String) -> Error {
    Error::new(ErrorCode::BacklogFull, message).retry_after(RETRY_AFTER)
}

impl Store {
    /// Fails when Redis is nearly full, to leave room for accepted runs to finish.
    pub(super) async fn admission_limits(&self, workflow: &Workflow) -> Result<AdmissionLimits> {
        let partition = workflow.id.partition();
        if self.memory_pressure(partition) {
            return Err(full(
                "Redis is near its maxmemory, so no new run is taken. Send it again later.".into(),
            ));
        }
        let tenant = self.tenant(workflow.tenant).await?;
        let tenant =
            tenant.ok_or_else(|| Error::not_found(format_args!("workflow {}", workflow.id)))?;
        let quota = tenant.storage.or_else(|| self.default_storage_quota());
        let bytes_elsewhere = match quota {
            Some(_) if self.partition_count() > 1 => {
                Box::pin(self.bytes_outside(tenant.id, partition)).await?
            }
            _ => 0,
        };
        let most = self.limits().max_backlog;
        Ok(AdmissionLimits {
            workflow: workflow.id,
            revision: workflow.revision,
            max_backlog: workflow.definition.settings.max_backlog.map_or(most, |own| own.min(most)),
            quota,
            bytes_elsewhere,
            weight: tenant.weight,
        })
    }

    /// Refuses new data of a tenant that is over its quota. Edits stay possible, because
    /// shortening `retention` is the way out.
    pub(super) async fn check_quota(&self, workflow: &Workflow) -> Result<()> {
        let limits = self.admission_limits(workflow).await?;
        match limits.quota {
            Some(quota) if self.stored_bytes(workflow.tenant).await? >= quota => {
                Err(limits.refusal("quota"))
            }
            _ => Ok(()),
        }
    }

    /// The bytes that the tenant's workflows, runs and dedupe entries take in Redis.
    pub async fn stored_bytes(&self, tenant: TenantId) -> Result<u64> {
        Ok(self.read_usage(tenant).await?.iter().sum())
    }

    async fn bytes_outside(&self, tenant: TenantId, partition: Partition) -> Result<u64> {
        let cache = &self.inner.partitions.usage.0;
        let usage = match cache.get(&tenant) {
            Some((read_at, usage)) if read_at.elapsed() < USAGE_FRESH_FOR => usage,
            stale => {
                // Other callers use the old figures meanwhile, so that they do not all read at
                // once.
                cache.insert(
                    tenant,
                    (Instant::now(), stale.map(|(_, usage)| usage).unwrap_or_default()),
                );
                let usage = self.read_usage(tenant).await?;
                cache.insert(tenant, (Instant::now(), usage.clone()));
                usage
            }
        };
        Ok(usage.iter().sum::<u64>() - usage.get(usize::from(partition.0)).unwrap_or(&0))
    }

    async fn read_usage(&self, tenant: TenantId) -> Result<Vec<u64>> {
        let args = args![tenant.to_string()];
        try_join_all(self.partitions().map(|partition| {
            self.call(script!(Read, "partition/read_bytes"), partition.into(), &args)
        }))
        .await
    }
}

/// Assigns each run to a lane. Runs in one lane share a concurrency limit.
pub(super) enum Lanes {
    Unlimited,
    One,
    ByKey(Template),
}

/// The lane of a workflow that has no concurrency key. Runs whose key is missing use it too,
/// because running them without a limit would be unsafe.
const COMMON_LANE: &str = "-";

impl Lanes {
    pub fn of(workflow: &Workflow) -> Result<Self> {
        let settings = &workflow.definition.settings;
        Ok(match settings.concurrency {
            None => Self::Unlimited,
            Some(_) => settings.concurrency_key()?.map_or(Self::One, Self::ByKey),
        })
    }

    pub fn lane(&self, trigger: &Value) -> Option<String> {
        let key = match self {
            Self::Unlimited => return None,
            Self::One => None,
            Self::ByKey(template) => template.render(&TriggerOnly(trigger)).ok(),
        };
        Some(match key {
            None => COMMON_LANE.to_owned(),
            // The same account may come as 7 and as "7".
            Some(Value::String(text)) => fingerprint(&[text]),
            Some(other) => fingerprint(&[other.to_string()]),
        })
    }
}

struct TriggerOnly<'a>(&'a Value);

impl Scope for TriggerOnly<'_> {
    fn lookup(&self, root: &Root) -> Result<Cow<'_, Value>, Absent> {
        match root {
            Root::Trigger => Ok(Cow::Borrowed(self.0)),
            _ => Err(Absent::Missing { known: Vec::new() }),
        }
    }
}
