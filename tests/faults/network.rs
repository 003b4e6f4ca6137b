//! The proxies between the fleet and its servers. Each gateway and worker has one of its own before
//! Redis, so that it can be cut off alone.

use super::proxy::Proxy;
use crate::Fleet;

const GATEWAYS: usize = 2;
const WORKERS: usize = 3;

pub struct Network {
    /// Its cuts reach every node's connections.
    pub redis: Proxy,
    pub database: Option<Proxy>,
    pub gateways: Vec<Proxy>,
    pub workers: Vec<Proxy>,
}

impl Network {
    /// For a fleet that has no nodes yet.
    pub async fn start_nodes(fleet: &mut Fleet, redis: Proxy, database: Option<Proxy>) -> Self {
        let (mut gateways, mut workers) = (Vec::new(), Vec::new());
        for _ in 0..GATEWAYS {
            let own = gateways.push_mut(redis.for_one_client(&fleet.redis).await);
            fleet.add_gateway(&[("FLUMEN_REDIS", &own.url)]).await;
        }
        for _ in 0..WORKERS {
            let own = workers.push_mut(redis.for_one_client(&fleet.redis).await);
            fleet.add_worker(&[("FLUMEN_REDIS", &own.url)]).await;
        }
        fleet.api = fleet.api.via(&fleet.gateways[0]);
        Self { redis, database, gateways, workers }
    }
}
