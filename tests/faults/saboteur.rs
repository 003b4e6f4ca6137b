//! The faults, and the seeded order in which they strike.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::seq::{IndexedMutRandom, IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use tokio::time::sleep;

use super::bank::Bank;
use super::bookings::{CHILD_WATCHWORD, DELIVERY_WATCHWORD, SIGNAL_WATCHWORD, STATE_WATCHWORD};
use super::clients::{Clients, EDIT_WATCHWORD, PAYMENT_WATCHWORD};
use super::network::Network;
use super::proxy::{Proxy, Reach};
use super::{Options, replicas_of_each_primary};
use crate::{
    Database, DatabaseKind, Fleet, Flow, Node, Process, Redis, Signal, Topology, eventually, until,
};

/// Beyond the lease: enough for a sweep to take a run back and another worker to carry it on.
const TAKEOVER: Duration = Duration::from_millis(1_200);
/// The frozen worker has at least this many runs in the middle of a call.
const RUNS_IN_A_CALL: f64 = 6.0;
/// Most cuts find every connection idle, so one alone would seldom interrupt a write.
const CUTS_IN_A_ROW: usize = 5;
/// Longer than a process waits for Redis to answer.
const SHORTEST_PARTITION: Duration = Duration::from_secs(4);
const RUNS_HELD: &str = "flumen_worker_runs_held";
const LEASES_LOST: &str = "flumen_leases_lost_total";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    /// SIGKILL
    KillWorker,
    KillGateway,
    /// SIGTERM
    DrainWorker,
    DrainGateway,
    /// SIGSTOP for longer than the lease
    FreezeWorker,
    FreezeGateway,
    /// The same, timed so that the worker wakes while others are in the middle of its runs
    FreezeWorkerMidCall,
    /// A network partition from Redis, for longer than the lease and than a call's deadline
    PartitionWorker,
    PartitionGateway,
    /// The same in one direction: commands reach Redis, and its replies do not come back
    PartitionWorkerOneWay,
    PartitionGatewayOneWay,
    /// Redis applies the write, and the connection is cut before its reply
    CutAccept,
    CutCommit,
    CutPayment,
    CutEdit,
    CutChildStart,
    CutSignal,
    CutDelivery,
    CutStateChange,
    /// SIGKILL, and a start from the append-only file before any failover
    RestartRedis,
    FlushScripts,
    /// Sentinel and Cluster: SIGKILL, and a replica takes over
    KillPrimary,
    /// Sentinel: a failover while the old primary goes on answering
    DeposePrimary,
    /// Sentinel and Cluster: nobody reaches a primary until a replica has taken over. It then comes
    /// back as a primary, and gets all that was sent to it meanwhile
    PartitionPrimary,
    /// Sentinel and Cluster: a primary cannot reach a replica, so its writes go unacknowledged
    PartitionReplica,
    /// Cluster
    MoveSlot,
    /// PostgreSQL: a crash, and a start that recovers from its log
    KillDatabase,
    /// PostgreSQL: the server ends every connection, several times over
    CutDatabaseConnections,
    /// PostgreSQL commits, and the connection is cut before its reply
    CutDatabaseCommit,
}

impl Fault {
    fn applies_to(self, options: &Options) -> bool {
        let topology = options.topology;
        match self {
            Self::KillDatabase | Self::CutDatabaseConnections | Self::CutDatabaseCommit => {
                options.history == Some(DatabaseKind::Postgres)
            }
            Self::KillPrimary | Self::PartitionPrimary | Self::PartitionReplica => {
                topology != Topology::Single
            }
            Self::DeposePrimary => topology == Topology::Sentinel,
            Self::MoveSlot => topology == Topology::Cluster,
            _ => true,
        }
    }
}

#[derive(Default)]
pub struct Harm {
    pub counts: BTreeMap<Fault, usize>,
    /// From when a worker was stopped until it was let go on.
    pub freezes: Vec<Range<Instant>>,
}

pub struct Saboteur<'a> {
    options: &'a Options,
    fleet: &'a mut Fleet,
    network: &'a Network,
    bank: &'a Bank,
    /// A key under each hash tag that is in use, to aim at its slot or its primary.
    keys: Vec<String>,
    random: StdRng,
    harm: Harm,
}

impl<'a> Saboteur<'a> {
    pub async fn new(
        options: &'a Options,
        fleet: &'a mut Fleet,
        network: &'a Network,
        bank: &'a Bank,
        flows: &[&Flow],
    ) -> Self {
        let mut keys = vec!["{fleet}".into()];
        for flow in flows {
            let (id, tenant): (uuid::Uuid, _) =
                (flow.id.parse().expect("a UUID"), flow.api.get("/v1/tenant").await.ok());
            keys.push(format!("{{p{}}}", id.as_bytes()[15]));
            keys.push(format!("{{t:{}}}", tenant["id"].as_str().expect("an id")));
        }
        let random = StdRng::seed_from_u64(!options.seed);
        Self { options, fleet, network, bank, keys, random, harm: Harm::default() }
    }

    /// Deals the kinds like cards, so that each has struck before any strikes again.
    pub async fn strike_all(mut self, clients: &Clients) -> Harm {
        let Options { only, runs, faults, .. } = self.options;
        let mut kinds = if only.is_empty() { Fault::value_variants() } else { only }.to_vec();
        kinds.retain(|fault| fault.applies_to(self.options));
        assert!(!kinds.is_empty(), "this topology and history have none of the faults {only:?}");
        for number in 0..*faults {
            if number % kinds.len() == 0 {
                kinds.shuffle(&mut self.random);
            }
            while clients.payments() <= runs * number / faults {
                sleep(Duration::from_millis(10)).await;
            }
            self.pause(50..400).await;
            let fault = kinds[number % kinds.len()];
            eprintln!(
                "fault {} of {faults}, at payment {}: {fault:?}",
                number + 1,
                clients.payments()
            );
            self.strike(fault).await;
            await_recovery(&self.fleet.redis).await;
            *self.harm.counts.entry(fault).or_default() += 1;
        }
        self.harm
    }

    async fn strike(&mut self, fault: Fault) {
        let key = self.keys.choose(&mut self.random).expect("there are keys").clone();
        let past_the_lease = self.options.lease() + TAKEOVER;
        match fault {
            Fault::KillWorker | Fault::KillGateway => self.victim(fault).restart().await,
            Fault::DrainWorker | Fault::DrainGateway => {
                let node = self.victim(fault);
                assert!(node.terminate().await.success(), "{} did not drain cleanly", node.url);
                node.restart().await;
            }
            Fault::FreezeWorker | Fault::FreezeGateway => {
                let span = freeze(self.victim(fault), sleep(past_the_lease)).await;
                self.harm.freezes.extend((fault == Fault::FreezeWorker).then_some(span));
            }
            Fault::FreezeWorkerMidCall => self.freeze_mid_call().await,
            Fault::PartitionWorker => self.partition(&self.network.workers, Reach::Nothing).await,
            Fault::PartitionGateway => self.partition(&self.network.gateways, Reach::Nothing).await,
            Fault::PartitionWorkerOneWay => {
                self.partition(&self.network.workers, Reach::OnlyCommands).await
            }
            Fault::PartitionGatewayOneWay => {
                self.partition(&self.network.gateways, Reach::OnlyCommands).await
            }
            Fault::PartitionPrimary => drop(self.fleet.redis.isolate_primary(&key).await),
            Fault::PartitionReplica => {
                let replica = self.fleet.redis.replica_of(&key).await;
                freeze(&self.fleet.redis.servers[replica].process, sleep(SHORTEST_PARTITION)).await;
            }
            Fault::CutAccept => self.network.redis.cut_after(PAYMENT_WATCHWORD).await,
            Fault::CutCommit => self.network.redis.cut_after("\"receipt\"").await,
            Fault::CutPayment => self.network.redis.cut_after("\r\nadd\r\n").await,
            Fault::CutEdit => self.network.redis.cut_after(EDIT_WATCHWORD).await,
            Fault::CutChildStart => self.network.redis.cut_after(CHILD_WATCHWORD).await,
            Fault::CutSignal => self.network.redis.cut_after(SIGNAL_WATCHWORD).await,
            Fault::CutDelivery => self.network.redis.cut_after(DELIVERY_WATCHWORD).await,
            Fault::CutStateChange => self.network.redis.cut_after(STATE_WATCHWORD).await,
            Fault::RestartRedis => {
                let primary = self.fleet.redis.primary_of(&key).await;
                self.fleet.redis.servers[primary].process.kill();
                self.pause(0..1_500).await;
                self.fleet.redis.servers[primary].restart().await;
            }
            Fault::FlushScripts => {
                drop(self.fleet.redis.query_all::<()>(&["SCRIPT", "FLUSH"]).await)
            }
            Fault::KillPrimary => drop(self.fleet.redis.crash_primary(&key).await),
            Fault::DeposePrimary => drop(self.fleet.redis.depose_primary().await),
            Fault::MoveSlot => {
                let moving = self.fleet.redis.begin_slot_move(&key).await;
                self.pause(100..1_000).await;
                self.fleet.redis.finish_slot_move(moving).await;
            }
            Fault::KillDatabase => {
                self.database().kill();
                self.pause(0..4_000).await;
                self.database().restart().await;
            }
            Fault::CutDatabaseConnections => {
                for _ in 0..CUTS_IN_A_ROW {
                    self.database().cut_connections().await;
                    self.pause(0..500).await;
                }
            }
            Fault::CutDatabaseCommit => {
                self.network
                    .database
                    .as_ref()
                    .expect("PostgreSQL has a proxy")
                    .cut_after("COMMIT")
                    .await;
            }
        }
    }

    async fn partition(&mut self, proxies: &[Proxy], reach: Reach) {
        let proxy = proxies.choose(&mut self.random).expect("the fleet has both");
        proxy.set_reach(reach);
        sleep(SHORTEST_PARTITION.max(self.options.lease() + TAKEOVER)).await;
        proxy.set_reach(Reach::BothWays);
    }

    fn database(&mut self) -> &mut Database {
        self.fleet.database.as_mut().expect("the fleet has a database")
    }

    fn victim(&mut self, fault: Fault) -> &mut Node {
        let nodes = match fault {
            Fault::KillGateway | Fault::DrainGateway | Fault::FreezeGateway => {
                &mut self.fleet.gateways
            }
            _ => &mut self.fleet.workers,
        };
        nodes.choose_mut(&mut self.random).expect("the fleet has both")
    }

    /// Each stage waits for the one before it to have had its effect, however slow the machine is.
    async fn freeze_mid_call(&mut self) {
        let bank = self.bank;
        bank.hold_reservations();
        let workers = &self.fleet.workers;
        let victim = eventually("a worker whose calls are held", async || {
            let in_a_call = bank.held_runs() as f64;
            let loads = join_all(workers.iter().map(|each| each.metric(RUNS_HELD))).await;
            // After an outage, all of the busiest worker's runs may be at other steps.
            let elsewhere = (loads.iter().sum::<f64>() - in_a_call).max(0.0);
            let (busiest, load) = workers.iter().zip(loads).max_by(|a, b| a.1.total_cmp(&b.1))?;
            (load - elsewhere >= RUNS_IN_A_CALL).then_some(busiest)
        })
        .await;
        let lost_before = victim.metric(LEASES_LOST).await;

        let takeover = async {
            bank.release_reservations();
            until("other workers to take its runs over", async || bank.all_held_are_confirmed())
                .await;
        };
        self.harm.freezes.push(freeze(victim, takeover).await);
        until("the thawed worker to be refused, or to go on with a stale result", async || {
            bank.one_is_confirmed_twice() || victim.metric(LEASES_LOST).await > lost_before
        })
        .await;
        bank.release_confirmations();
    }

    async fn pause(&mut self, milliseconds: Range<u64>) {
        sleep(Duration::from_millis(self.random.random_range(milliseconds))).await;
    }
}

/// Stops the process until `meanwhile` has ended, and gives the time for which it stood still.
async fn freeze(node: &Process, meanwhile: impl Future<Output = ()>) -> Range<Instant> {
    node.signal(Signal::SIGSTOP);
    let began = Instant::now();
    meanwhile.await;
    let span = began..Instant::now();
    node.signal(Signal::SIGCONT);
    span
}

/// No setting promises anything about a second failover before the replicas are back in step.
async fn await_recovery(redis: &Redis) {
    let replicas = replicas_of_each_primary(redis);
    until("every primary to have its replicas", async || {
        let states: Vec<String> = redis.query_all(&["INFO", "replication"]).await;
        states.iter().all(|state| match state.contains("role:master") {
            true => state.matches("state=online").count() == replicas,
            false => state.contains("master_link_status:up"),
        })
    })
    .await;
    if redis.topology == Topology::Cluster {
        until("the Cluster to agree on its slots", async || {
            let views = join_all(redis.servers.iter().map(|server| async {
                let slots: redis::Value = server.query(&["CLUSTER", "SLOTS"]).await;
                (slots, server.tell("CLUSTER INFO").await.contains("cluster_state:ok"))
            }));
            let views = views.await;
            views.iter().all(|(slots, is_up)| *is_up && *slots == views[0].0)
        })
        .await;
    }
}
