//! The one task that connects. It keeps the routes true, and reports an outage once.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use redis::ConnectionAddr;
use tokio::time::{Instant, sleep, timeout};

use super::dialer::{Dialer, Trouble};
use super::discovery::{Discovery, Layout};
use super::node::Node;
use super::{Link, Route, Topology};
use crate::StoreSettings;
use flumen_model::protocol::{Error, Result};

/// Sentinel is asked this often even when all is well: a deposed primary may go on answering.
const HEALTHY_PAUSE: Duration = Duration::from_secs(1);
const OUTAGE_PAUSE: Duration = Duration::from_millis(250);
/// However many calls are failing, rounds are this far apart.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const REMINDER: Duration = Duration::from_secs(60);

pub(super) struct Keeper {
    link: Arc<Link>,
    dialer: Dialer,
    discovery: Discovery,
    layout: Layout,
    outage: Outage,
}

impl Keeper {
    /// Returns once every primary is connected and fit.
    pub async fn start(settings: &StoreSettings, patience: Duration) -> Result<Self> {
        let url = settings.redis.as_ref().ok_or_else(|| {
            Error::internal("FLUMEN_REDIS is not set. Give a URL such as redis://127.0.0.1:6379.")
        })?;
        let dialer = Dialer::new(url, settings)?;
        let mut discovery = match url.topology {
            Topology::Sentinel => Discovery::new(url, dialer.for_sentinels(settings)),
            Topology::Single | Topology::Cluster => Discovery::new(url, dialer.clone()),
        };
        let mut outage = Outage::default();
        let has_replicas = loop {
            match async { discovery.layout().await.and(discovery.has_replicas().await) }.await {
                Ok(has_replicas) => break has_replicas,
                Err(trouble) => outage.sit_out(trouble, patience).await?,
            }
        };
        let link = Arc::new(Link {
            topology: url.topology,
            replica_acks: settings.replica_acks.unwrap_or(has_replicas.into()),
            key_prefix: settings.key_prefix.clone(),
            routes: Default::default(),
            generation: Default::default(),
            trouble: Default::default(),
            subscriptions: Default::default(),
        });
        let mut keeper = Self { link, dialer, discovery, layout: Layout::new(), outage };
        while let Err(trouble) = keeper.round().await {
            keeper.outage.sit_out(trouble, patience).await?;
        }
        keeper.outage.end();
        for node in keeper.link.nodes() {
            if let Some(fault) = node.info.read().eviction_fault() {
                return Err(refusal(&Trouble::Unfit(fault).at(&node.address)));
            }
        }
        Ok(keeper)
    }

    pub fn link(&self) -> Arc<Link> {
        Arc::clone(&self.link)
    }

    pub async fn run(mut self) {
        let mut pause = HEALTHY_PAUSE;
        loop {
            if timeout(pause, self.link.trouble.notified()).await.is_ok() {
                self.discovery.doubt();
            }
            let outcome = self.round().await;
            match &outcome {
                Ok(()) => self.outage.end(),
                Err(trouble) => self.outage.report(trouble),
            }
            pause = if outcome.is_ok() { HEALTHY_PAUSE } else { OUTAGE_PAUSE };
            sleep(SHORTEST_PAUSE).await;
        }
    }

    /// Finds the primaries, and checks or opens the connections to each.
    async fn round(&mut self) -> Result<(), Trouble> {
        // With nobody to ask, the primaries that were known may still serve.
        let mut outcome = self.discovery.layout().await.map(|layout| self.layout = layout);
        let mut addresses = Vec::new();
        for (_, address) in &self.layout {
            if !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        let (kept, deposed): (Vec<_>, Vec<_>) =
            self.link.nodes().into_iter().partition(|node| addresses.contains(&&node.address));
        for node in deposed {
            tracing::info!(address = %node.address, "this Redis is no longer a primary");
            self.link.discard(&node);
        }
        let mut nodes = Vec::new();
        for reached in join_all(addresses.iter().map(|address| self.reach(address, &kept))).await {
            outcome = outcome.and(reached.map(|node| nodes.push(node)));
        }
        let routes = self.layout.iter().map(|(slots, address)| Route {
            slots: slots.clone(),
            node: nodes.iter().find(|node| node.address == *address).cloned(),
        });
        *self.link.routes.write() = routes.collect();
        self.link.subscriptions.review();
        self.link.update_gauges();
        outcome
    }

    async fn reach(
        &self,
        address: &ConnectionAddr,
        known: &[Arc<Node>],
    ) -> Result<Arc<Node>, Trouble> {
        let reached = match known.iter().find(|node| node.address == *address && !node.is_broken())
        {
            Some(node) => {
                let probed = node.probe(&self.link).await;
                probed.map(|()| Arc::clone(node)).inspect_err(|_| self.link.discard(node))
            }
            None => Node::open(&self.link, &self.dialer, address).await.map(Arc::new),
        };
        reached.map_err(|trouble| trouble.at(address))
    }
}

/// Logs an outage when it begins, once a minute, and when it ends.
#[derive(Default)]
struct Outage {
    began: Option<Instant>,
    reported: Option<Instant>,
}

impl Outage {
    fn report(&mut self, cause: &Trouble) {
        self.began.get_or_insert_with(Instant::now);
        if self.reported.is_none_or(|reported| reported.elapsed() >= REMINDER) {
            self.reported = Some(Instant::now());
            tracing::warn!(%cause, "waiting for Redis");
        }
    }

    fn end(&mut self) {
        if let Some(began) = std::mem::take(self).began {
            tracing::info!(
                after_ms = flumen_model::duration::millis(began.elapsed()),
                "Redis is back"
            );
        }
    }

    /// At start: pauses before the next try, unless waiting cannot help or has lasted too long.
    async fn sit_out(&mut self, trouble: Trouble, patience: Duration) -> Result<()> {
        let waited = self.began.map_or(Duration::ZERO, |began| began.elapsed());
        if matches!(trouble, Trouble::Unfit(_)) || waited >= patience {
            return Err(refusal(&trouble));
        }
        self.report(&trouble);
        sleep(OUTAGE_PAUSE).await;
        Ok(())
    }
}

fn refusal(trouble: &Trouble) -> Error {
    Error::internal(format!("Cannot use the Redis at {trouble}."))
}
