//! A tenant's storage quota. Its data lies under several hash tags, and a script sees only one. So
//! each is told the quota, and how much the others held a moment ago.

use std::time::{Duration, Instant};

use flumen_model::protocol::{Error, ErrorCode, Partition, Result, TenantId};
use futures::future::try_join_all;
use quick_cache::sync::Cache;

use crate::{Args, Store, Tag, Tenant, args, script};

const USAGE_FRESH_FOR: Duration = Duration::from_secs(1);
pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(5);

pub(crate) struct RecentUsage(Cache<TenantId, (Instant, Usage)>);

impl Default for RecentUsage {
    fn default() -> Self {
        Self(Cache::new(10_000))
    }
}

#[derive(Clone, Default)]
struct Usage {
    by_partition: Vec<u64>,
    /// Members, secrets, leaderboards, the state and idempotency keys.
    own_data: u64,
}

impl Usage {
    fn total(&self) -> u64 {
        self.by_partition.iter().sum::<u64>() + self.own_data
    }

    fn outside(&self, partition: Partition) -> u64 {
        self.total() - self.by_partition.get(usize::from(partition.0)).unwrap_or(&0)
    }
}

/// What one partition is told of a tenant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Share {
    pub quota: Option<u64>,
    bytes_elsewhere: u64,
    weight: u32,
}

impl Share {
    /// The arguments of `update_tenant` in `partition/lua/includes/tenants.lua`.
    pub fn write(&self, args: &mut Args) {
        let quota = self.quota.map(|quota| quota.to_string()).unwrap_or_default();
        args.push(quota).push(self.bytes_elsewhere).push(self.weight);
    }

    pub fn room_in_partition(&self) -> Option<u64> {
        self.quota.map(|quota| quota.saturating_sub(self.bytes_elsewhere))
    }
}

/// What the quota leaves for a tenant's own data.
#[derive(Clone, Copy)]
pub(crate) struct Room {
    pub quota: Option<u64>,
    pub in_partitions: u64,
}

impl Room {
    /// As `fits` in `tenant/lua/includes/usage.lua` takes it.
    pub fn argument(&self) -> String {
        let left = self.quota.map(|quota| quota.saturating_sub(self.in_partitions));
        left.map(|bytes| bytes.to_string()).unwrap_or_default()
    }
}

pub(crate) fn quota_reached(quota: Option<u64>) -> Error {
    let message = format!(
        "The tenant's data has reached its storage quota ({} bytes). Let the backlog run, retry \
         failed runs, shorten `retention`, delete what is not needed, or ask the operator for more.",
        quota.unwrap_or_default()
    );
    Error::new(ErrorCode::BacklogFull, message).retry_after(RETRY_AFTER)
}

impl Store {
    /// Unless the tenant has its own, it is half of Redis's `maxmemory`, if that is set.
    pub fn storage_quota(&self, tenant: &Tenant) -> Option<u64> {
        tenant.storage.or_else(|| self.inner.link.max_memory().map(|bytes| bytes / 2))
    }

    /// All that the tenant is charged for.
    pub async fn stored_bytes(&self, tenant: TenantId) -> Result<u64> {
        Ok(self.read_usage(tenant).await?.total())
    }

    /// Like `stored_bytes`, with fewer calls than one for each tenant would make.
    pub async fn stored_bytes_of_each(&self, tenants: &[TenantId]) -> Result<Vec<u64>> {
        Ok(self.read_usages(tenants).await?.iter().map(Usage::total).collect())
    }

    pub(crate) async fn share(&self, tenant: &Tenant, partition: Partition) -> Result<Share> {
        let quota = self.storage_quota(tenant);
        let bytes_elsewhere = match quota {
            Some(_) => self.recent_usage(tenant.id, |usage| usage.outside(partition)).await?,
            None => 0,
        };
        Ok(Share { quota, bytes_elsewhere, weight: tenant.weight })
    }

    pub(crate) async fn room_for_own_data(&self, tenant: TenantId) -> Result<Room> {
        let quota = self.tenant(tenant).await?.and_then(|tenant| self.storage_quota(&tenant));
        let in_partitions = match quota {
            Some(_) => self.recent_usage(tenant, |usage| usage.total() - usage.own_data).await?,
            None => 0,
        };
        Ok(Room { quota, in_partitions })
    }

    /// Fails unless the tenant's quota has room for this much more.
    pub(crate) async fn check_quota(&self, tenant: TenantId, bytes: usize) -> Result<()> {
        match self.room_for_own_data(tenant).await?.quota {
            Some(quota) if self.stored_bytes(tenant).await? + bytes as u64 >= quota => {
                Err(quota_reached(Some(quota)))
            }
            _ => Ok(()),
        }
    }

    /// Tells every partition the tenant's quota and weight, and what it holds in the others.
    /// Returns whether the tenant is over its quota.
    pub async fn update_shares(&self, tenant: TenantId) -> Result<bool> {
        self.send_shares(tenant, None).await
    }

    /// Only the operator's own change may say whether the tenant is suspended. Another process may
    /// know it a second late, and would then undo that change.
    pub(crate) async fn send_shares(
        &self,
        id: TenantId,
        is_suspended: Option<bool>,
    ) -> Result<bool> {
        let Some(tenant) = self.tenant(id).await? else { return Ok(false) };
        let (usage, quota) = (self.read_usage(id).await?, self.storage_quota(&tenant));
        let calls = self.partitions().map(|partition| {
            let bytes_elsewhere = quota.map_or(0, |_| usage.outside(partition));
            let mut args = args![id.to_string()];
            Share { quota, bytes_elsewhere, weight: tenant.weight }.write(&mut args);
            args.push(is_suspended.map_or("", |is| if is { "1" } else { "0" }));
            async move {
                self.call::<()>(script!(Finish, "partition/share_tenant"), partition.into(), &args)
                    .await
            }
        });
        try_join_all(calls).await?;
        Ok(quota.is_some_and(|quota| usage.total() > quota))
    }

    async fn recent_usage(&self, tenant: TenantId, part: impl Fn(&Usage) -> u64) -> Result<u64> {
        let cache = &self.inner.usage.0;
        match cache.get(&tenant) {
            Some((read_at, usage)) if read_at.elapsed() < USAGE_FRESH_FOR => {
                return Ok(part(&usage));
            }
            // Other callers use the old figures meanwhile, so that they do not all read at once.
            Some((_, stale)) => cache.insert(tenant, (Instant::now(), stale)),
            None => {}
        }
        Ok(part(&Box::pin(self.read_usage(tenant)).await?))
    }

    async fn read_usage(&self, tenant: TenantId) -> Result<Usage> {
        let usage = self.read_usages(&[tenant]).await?.pop().unwrap_or_default();
        self.inner.usage.0.insert(tenant, (Instant::now(), usage.clone()));
        Ok(usage)
    }

    async fn read_usages(&self, tenants: &[TenantId]) -> Result<Vec<Usage>> {
        let ids: Vec<_> = tenants.iter().map(TenantId::to_string).collect();
        let (ids, none) = (args![ids], Args::default());
        let in_partitions = try_join_all(self.partitions().map(|partition| {
            self.call::<Vec<u64>>(script!(Read, "partition/read_bytes"), partition.into(), &ids)
        }));
        let own = try_join_all(
            tenants
                .iter()
                .map(|id| self.call(script!(Read, "tenant/read_usage"), Tag::Tenant(*id), &none)),
        );
        let (in_partitions, own) = futures::try_join!(in_partitions, own)?;
        let usage = |(index, own_data): (usize, u64)| Usage {
            by_partition: in_partitions.iter().filter_map(|all| all.get(index).copied()).collect(),
            own_data,
        };
        Ok(own.into_iter().enumerate().map(usage).collect())
    }
}
