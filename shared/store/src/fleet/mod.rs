//! What all processes share: the store's format, the partition count, tenants, keys and workers.

mod api_keys;
mod grants;
mod health;
mod tenants;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering};
use std::time::Duration;

use redis::FromRedisValue;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

pub use self::api_keys::{ApiKey, Identity, MintedKey};
pub use self::grants::{CodeExchange, Grant, GrantRequest, GrantedTokens};
pub use self::health::{NodeHealth, StoreHealth};
pub use self::tenants::{Tenant, TenantChanges};
pub use self::workers::{TenantLoad, WorkerInfo, WorkerReport};
use super::cache::{Epoch, ExpiringCache};
use super::link::Link;
use super::{Args, Script, Store, StoreSettings, Subscription, Tag, Topology, args, script};
use flumen_model::protocol::{Error, ErrorCode, Result, TenantId};

/// The store's format says which builds may work on it. Format 2 has packed runs and groups.
const FORMAT: u32 = 2;
const CLUSTER_PARTITIONS: u16 = 16;
const CACHED_RECORDS: usize = 20_000;
const REFRESH: Duration = Duration::from_secs(1);

static JOIN: &Script = script!(Hint, "fleet/join");
static SET_PUBLIC_URL: &Script = script!(Hint, "fleet/set_public_url");

/// What this process knows of the store. Both only ever rise.
struct Layout {
    /// 0 until Redis has been asked.
    format: AtomicU32,
    partition_count: AtomicU16,
}

pub(super) struct State {
    layout: Arc<Layout>,
    tenants: ExpiringCache<TenantId, Arc<Tenant>>,
    /// By the token's hash.
    identities: ExpiringCache<[u8; 32], Identity>,
    workers: ExpiringCache<(), Arc<[WorkerInfo]>>,
    public_url: ExpiringCache<(), Arc<str>>,
    epoch: Epoch,
    _changes: Subscription,
}

impl State {
    /// Checks the store's format, and starts the task that keeps the layout fresh.
    pub async fn join(
        link: &Arc<Link>,
        settings: &StoreSettings,
        max_wait: Duration,
    ) -> Result<(Self, AbortOnDropHandle<()>)> {
        let default = if link.topology == Topology::Cluster { CLUSTER_PARTITIONS } else { 1 };
        let partition_count = settings.partitions.unwrap_or(default).into();
        let layout = Arc::new(Layout { format: 0.into(), partition_count });
        let began = Instant::now();
        while let Err(error) = layout.exchange(link, 0).await {
            if error.code != ErrorCode::Unavailable || began.elapsed() >= max_wait {
                return Err(error);
            }
        }
        let epoch = Epoch::default();
        let heard = epoch.clone();
        let state = Self {
            layout: Arc::clone(&layout),
            tenants: ExpiringCache::new(CACHED_RECORDS, &epoch),
            identities: ExpiringCache::new(CACHED_RECORDS, &epoch),
            workers: ExpiringCache::new(1, &epoch),
            public_url: ExpiringCache::new(1, &epoch),
            epoch,
            _changes: link.subscribe(Tag::Fleet, "changed", Arc::new(move |_| heard.advance())),
        };
        let link = Arc::clone(link);
        let upkeep = tokio::spawn(async move {
            loop {
                sleep(REFRESH).await;
                // The link reports outages.
                layout.exchange(&link, 0).await.ok();
            }
        });
        Ok((state, AbortOnDropHandle::new(upkeep)))
    }
}

impl Layout {
    /// Sends what this process knows, so that a Redis that lost it gets it back, and adopts what is
    /// higher there.
    async fn exchange(&self, link: &Link, least_format: u32) -> Result<()> {
        let least_format = self.format.load(Ordering::Relaxed).max(least_format);
        let known = args![FORMAT, least_format, self.partition_count.load(Ordering::Relaxed)];
        let (format, partition_count): (u32, u16) = link.call(JOIN, Tag::Fleet, &known).await?;
        if format > FORMAT {
            return Err(Error::internal(format!(
                "Redis holds data in store format {format}, and this Flumen reads up to format \
                 {FORMAT}. Run a newer Flumen."
            )));
        }
        self.format.fetch_max(format, Ordering::Relaxed);
        self.partition_count.fetch_max(partition_count, Ordering::Relaxed);
        Ok(())
    }
}

impl Store {
    /// From 1 to 256. It only ever rises.
    pub fn partition_count(&self) -> u16 {
        self.inner.fleet.layout.partition_count.load(Ordering::Relaxed)
    }

    /// Until then, nothing is stored in a way that would break a process of the last release.
    pub fn is_upgrade_finished(&self) -> bool {
        self.inner.fleet.layout.format.load(Ordering::Relaxed) == FORMAT
    }

    /// Raises the store's format to this build's. Other processes follow within a second.
    pub async fn finish_upgrade(&self) -> Result<()> {
        self.inner.fleet.layout.exchange(&self.inner.link, FORMAT).await
    }

    /// Tells workers where callers reach the gateways, for the links that runs hand out.
    pub async fn set_public_url(&self, url: &str) -> Result<()> {
        self.change_fleet(SET_PUBLIC_URL, &args![url]).await
    }

    pub async fn public_url(&self) -> Result<Option<Arc<str>>> {
        let load = async {
            let mut values = self.hash_values(Tag::Fleet, "settings", &["publicUrl"]).await?;
            Ok(values.pop().flatten().map(Arc::from))
        };
        self.inner.fleet.public_url.get((), load).await
    }

    /// Runs a script that changes the fleet's records and clears this process's caches at once, so
    /// that it reads its own writes. Other processes are notified a moment later.
    async fn change_fleet<T: FromRedisValue>(
        &self,
        script: &'static Script,
        args: &Args,
    ) -> Result<T> {
        let outcome = self.call(script, Tag::Fleet, args).await;
        self.inner.fleet.epoch.advance();
        outcome
    }
}
