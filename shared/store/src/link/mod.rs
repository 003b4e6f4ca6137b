//! The connection to Redis, with one interface for a single server, Sentinel and Cluster.
//!
//! The monitor finds the primaries, connects to each and publishes the routes. A call only looks
//! its node up and sends. When that fails it wakes the monitor, waits a moment and looks again.
//!
//! redis-rs has Cluster and Sentinel clients, but the first sends `WAIT` to every primary and the
//! second ignores Sentinel's epochs, so it can pick a demoted primary.

mod call;
mod dialer;
mod discovery;
mod info;
mod metrics;
mod monitor;
mod node;
mod scripts;
mod startup_checks;
mod subscriptions;
mod url;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::info::HIDDEN_EVICTION_POLICY;
use self::monitor::Monitor;
pub(super) use self::node::Node;
pub(crate) use self::scripts::{Access, Args, Script, args, script};
pub(crate) use self::subscriptions::Notice;
pub use self::subscriptions::Subscription;
use self::subscriptions::Subscriptions;
pub use self::url::{RedisUrl, Topology};
use super::{StoreSettings, Tag};
use flumen_model::protocol::Result;

pub(super) struct Link {
    pub topology: Topology,
    pub replica_acks: u8,
    pub key_prefix: String,
    /// Empty until the monitor's first round.
    routes: RwLock<Vec<SlotRoute>>,
    generation: AtomicU64,
    /// Wakes the monitor.
    wake_monitor: Notify,
    subscriptions: Subscriptions,
}

struct SlotRoute {
    slots: RangeInclusive<u16>,
    /// None while the primary of these slots cannot be reached.
    node: Option<Arc<Node>>,
}

impl Link {
    /// Returns once every primary is connected, with the tasks that keep it so.
    pub async fn open(
        settings: &StoreSettings,
        max_wait: Duration,
    ) -> Result<(Arc<Self>, Vec<AbortOnDropHandle<()>>)> {
        let monitor = Monitor::start(settings, max_wait).await?;
        let link = monitor.link();
        let tasks = [tokio::spawn(monitor.run()), tokio::spawn(Arc::clone(&link).keep_listening())];
        Ok((link, tasks.map(AbortOnDropHandle::new).into()))
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Relaxed)
    }

    pub fn is_connected(&self) -> bool {
        let is_up = |route: &SlotRoute| route.node.as_ref().is_some_and(|node| !node.is_broken());
        self.routes.read().iter().all(is_up)
    }

    pub fn is_nearly_full(&self, tag: Tag) -> bool {
        let node = self.node(tag.location(&self.key_prefix).slot);
        node.is_some_and(|node| node.info.read().is_nearly_full())
    }

    /// The primaries' `maxmemory` together, unless one of them has none.
    pub fn max_memory(&self) -> Option<u64> {
        let total: Option<u64> = self.nodes().iter().map(|node| node.info.read().max_memory).sum();
        total.filter(|bytes| *bytes > 0)
    }

    fn node(&self, slot: u16) -> Option<Arc<Node>> {
        let routes = self.routes.read();
        let route = routes.get(routes.partition_point(|route| *route.slots.end() < slot))?;
        route.node.clone().filter(|node| !node.is_broken())
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        let mut nodes: Vec<_> =
            self.routes.read().iter().filter_map(|route| route.node.clone()).collect();
        nodes.sort_by_key(|node| node.id);
        nodes.dedup_by_key(|node| node.id);
        nodes
    }

    /// Stops using `node`, and tells the monitor to reconnect.
    fn discard(&self, node: &Node) {
        if node.mark_broken() {
            self.generation.fetch_add(1, Ordering::Relaxed);
            metrics::METRICS.disconnects.inc();
            metrics::METRICS.up.set(0);
            self.wake_monitor.notify_one();
        }
    }
}
