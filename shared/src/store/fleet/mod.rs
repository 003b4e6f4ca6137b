//! What all processes share: the store's format, the partition count, and who is alive.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::link::{Link, Topology};
use super::{Access, Script, Store, StoreSettings, Tag, args};
use crate::protocol::{Error, ErrorCode, Result};

/// Raised when older builds could no longer work beside this one.
const FORMAT: u32 = 1;
const CLUSTER_PARTITIONS: u16 = 16;
const REFRESH: Duration = Duration::from_secs(1);

static JOIN: Script = Script::new(Access::Hint, &[include_str!("lua/join.lua")]);

pub(super) struct State {
    partition_count: Arc<AtomicU16>,
}

impl State {
    /// Checks the store's format, and starts the task that keeps the partition count fresh.
    pub async fn join(
        link: &Arc<Link>,
        settings: &StoreSettings,
        patience: Duration,
    ) -> Result<(Self, AbortOnDropHandle<()>)> {
        let default = if link.topology == Topology::Cluster { CLUSTER_PARTITIONS } else { 1 };
        let partition_count = Arc::new(AtomicU16::new(settings.partitions.unwrap_or(default)));
        let began = Instant::now();
        while let Err(error) = exchange_count(link, &partition_count).await {
            if error.code != ErrorCode::Unavailable || began.elapsed() >= patience {
                return Err(error);
            }
        }
        let (link, count) = (Arc::clone(link), Arc::clone(&partition_count));
        let upkeep = tokio::spawn(async move {
            loop {
                sleep(REFRESH).await;
                // The link reports outages.
                exchange_count(&link, &count).await.ok();
            }
        });
        Ok((Self { partition_count }, AbortOnDropHandle::new(upkeep)))
    }
}

/// Offers what this process knows, so that a Redis that lost the count gets it back.
async fn exchange_count(link: &Link, count: &AtomicU16) -> Result<()> {
    let offer = args![FORMAT, count.load(Ordering::Relaxed)];
    let (format, stored): (u32, u16) = link.call(&JOIN, Tag::Fleet, &offer).await?;
    if format > FORMAT {
        return Err(Error::internal(format!(
            "Redis holds data in store format {format}, and this Flumen reads up to format \
             {FORMAT}. Run a newer Flumen."
        )));
    }
    count.fetch_max(stored, Ordering::Relaxed);
    Ok(())
}

impl Store {
    /// From 1 to 256. It only ever rises.
    pub fn partition_count(&self) -> u16 {
        self.inner.fleet.partition_count.load(Ordering::Relaxed)
    }
}
