//! Failovers and slot moves. Servers are named by their index in `Redis::servers`.

use std::collections::HashMap;

use nix::sys::signal::Signal;

use crate::redis::{Redis, RedisServer};
use crate::topology::{SERVICE, Topology};
use crate::wait::{eventually, until};

/// A Cluster slot with some of its keys on each of two primaries.
#[must_use]
pub struct SlotMove {
    slot: u16,
    from: usize,
    to: usize,
}

impl Redis {
    /// The primary that holds `key`. Every server must be running.
    pub async fn primary_of(&self, key: &str) -> usize {
        match self.topology {
            Topology::Single => 0,
            Topology::Sentinel => self.named_by_sentinel().await,
            Topology::Cluster => self.owner_of(self.slot_of(key).await, 0).await,
        }
    }

    /// Has Sentinel promote a replica while the old primary goes on answering.
    pub async fn depose_primary(&self) -> usize {
        let old = self.named_by_sentinel().await;
        self.await_sentinels().await;
        let successor = async || {
            let new = self.named_by_sentinel().await;
            // Sentinel refuses a failover, or gives it up, while its news of a replica is stale.
            if new == old {
                self.sentinels[0].suggest(&["SENTINEL", "FAILOVER", SERVICE]).await;
            }
            (new != old).then_some(new)
        };
        eventually("Sentinel to promote a replica", successor).await
    }

    /// Kills the primary of `key`, waits until a replica has taken over by itself, and starts the
    /// dead one again. Gives the new primary.
    pub async fn crash_primary(&mut self, key: &str) -> usize {
        let old = self.primary_of(key).await;
        let new = self.fail_over(key, |server| server.process.kill()).await;
        self.servers[old].restart().await;
        self.be_patient().await;
        new
    }

    /// Freezes the primary of `key` until a replica has taken over. To everyone else that is a network
    /// partition, and it comes back believing that it is still the primary. Gives the new primary.
    pub async fn isolate_primary(&mut self, key: &str) -> usize {
        let old = self.primary_of(key).await;
        let new = self.fail_over(key, |server| server.process.signal(Signal::SIGSTOP)).await;
        self.servers[old].process.signal(Signal::SIGCONT);
        self.be_patient().await;
        new
    }

    /// A replica of the primary that holds `key`.
    pub async fn replica_of(&self, key: &str) -> usize {
        let primary = &self.servers[self.primary_of(key).await];
        let (_, _, replicas): (String, u64, Vec<(String, u16, String)>) =
            primary.query(&["ROLE"]).await;
        self.on_port(replicas.first().expect("the primary has a replica").1)
    }

    async fn fail_over(&mut self, key: &str, silence: impl FnOnce(&mut RedisServer)) -> usize {
        let old = self.primary_of(key).await;
        if self.topology == Topology::Sentinel {
            self.await_sentinels().await;
            silence(&mut self.servers[old]);
            self.tell_sentinels("down-after-milliseconds 500").await;
            let successor = async || Some(self.named_by_sentinel().await).filter(|new| *new != old);
            let new = eventually("Sentinel to promote a replica", successor).await;
            self.tell_sentinels("down-after-milliseconds 30000").await;
            return new;
        }
        let (slot, witness) = (self.slot_of(key).await, (old + 1) % self.servers.len());
        self.query_all::<()>(&["CONFIG", "SET", "cluster-node-timeout", "1500"]).await;
        silence(&mut self.servers[old]);
        let successor = async || Some(self.owner_of(slot, witness).await).filter(|new| *new != old);
        eventually("the Cluster to promote a replica", successor).await
    }

    /// So that a busy machine causes no failover of its own.
    async fn be_patient(&self) {
        if self.topology == Topology::Cluster {
            self.query_all::<()>(&["CONFIG", "SET", "cluster-node-timeout", "15000"]).await;
        }
    }

    /// Begins to move the slot of `key` to another primary, and moves a few of its keys.
    pub async fn begin_slot_move(&self, key: &str) -> SlotMove {
        let slot = self.slot_of(key).await;
        let from = self.owner_of(slot, 0).await;
        let owners = self.slot_owners(0).await;
        let to = owners.iter().map(|(_, owner)| *owner).find(|owner| *owner != from);
        let moving = SlotMove { slot, from, to: to.expect("the Cluster has another primary") };
        for (server, state, peer) in
            [(moving.to, "IMPORTING", from), (from, "MIGRATING", moving.to)]
        {
            let peer = self.servers[peer].cluster_id().await;
            self.servers[server].order(&format!("CLUSTER SETSLOT {slot} {state} {peer}")).await;
        }
        self.migrate(&moving, "3").await;
        moving
    }

    pub async fn finish_slot_move(&self, moving: SlotMove) {
        while self.migrate(&moving, "500").await {}
        let id = self.servers[moving.to].cluster_id().await;
        for server in [moving.to, moving.from] {
            self.servers[server].order(&format!("CLUSTER SETSLOT {} NODE {id}", moving.slot)).await;
        }
    }

    /// False once the slot has no keys left on its old primary.
    async fn migrate(&self, moving: &SlotMove, count: &str) -> bool {
        let (from, slot) = (&self.servers[moving.from], moving.slot.to_string());
        let keys: Vec<String> = from.query(&["CLUSTER", "GETKEYSINSLOT", &slot, count]).await;
        if keys.is_empty() {
            return false;
        }
        let port = self.servers[moving.to].public_port().to_string();
        let mut words = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "30000"];
        if !from.password.is_empty() {
            words.extend(["AUTH", &from.password]);
        }
        words.push("KEYS");
        words.extend(keys.iter().map(String::as_str));
        from.query::<()>(&words).await;
        true
    }

    async fn slot_of(&self, key: &str) -> u16 {
        self.query(&["CLUSTER", "KEYSLOT", key]).await
    }

    async fn owner_of(&self, slot: u16, witness: usize) -> usize {
        let owners = self.slot_owners(witness).await;
        owners.into_iter().find(|(slots, _)| slots.contains(&slot)).expect("the slot is served").1
    }

    async fn slot_owners(&self, witness: usize) -> Vec<(std::ops::RangeInclusive<u16>, usize)> {
        let ranges: Vec<Vec<redis::Value>> =
            self.servers[witness].query(&["CLUSTER", "SLOTS"]).await;
        let number = |value: &redis::Value| redis::from_redis_value_ref(value).expect("a number");
        let owner =
            |node: &redis::Value| self.on_port(number(&node.as_sequence().expect("a node")[1]));
        ranges
            .iter()
            .map(|range| (number(&range[0])..=number(&range[1]), owner(&range[2])))
            .collect()
    }

    async fn named_by_sentinel(&self) -> usize {
        let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE];
        let (_, port): (String, u16) = self.sentinels[0].query(&question).await;
        self.on_port(port)
    }

    /// Sentinels can fail over only once they know each other and have heard from the replicas.
    async fn await_sentinels(&self) {
        for sentinel in &self.sentinels {
            let list = async |kind| -> Vec<HashMap<String, String>> {
                sentinel.query(&["SENTINEL", kind, SERVICE]).await
            };
            until("the Sentinels to know everyone", async || {
                let is_ready = |replica: &HashMap<_, String>| replica["master-link-status"] == "ok";
                list("SENTINELS").await.len() == 2 && list("REPLICAS").await.iter().any(is_ready)
            })
            .await;
        }
    }

    async fn tell_sentinels(&self, setting: &str) {
        for sentinel in &self.sentinels {
            sentinel.order(&format!("SENTINEL SET {SERVICE} {setting}")).await;
        }
    }

    fn on_port(&self, port: u16) -> usize {
        let mut servers = self.servers.iter();
        let found =
            servers.position(|each| [each.port.number(), each.public_port()].contains(&port));
        found.expect("the server is one of ours")
    }
}
