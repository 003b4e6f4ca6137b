//! Real Redis servers as one, under Sentinel or as a Cluster, with or without TLS and passwords.
//!
//! `FLUMEN_TEST_TOPOLOGY` (`single`, `sentinel` or `cluster`) points the whole suite at one of them.

use futures::future::join_all;
use tempfile::TempDir;

use crate::certificate::make_certificate;
use crate::redis::{DATA_SERVER, Redis, RedisServer};
use crate::wait::until;

pub(crate) const SERVICE: &str = "main";
const SHARDS: usize = 3;
const SLOTS: usize = 16_384;
const ADMIN_PASSWORD: &str = "admin-password";
const SENTINEL_PASSWORD: &str = "sentinel-password";
/// Holds characters that a URL has to escape.
const PASSWORD: &str = "flumen/pass@word";
const LOGIN: &str = "flumen:flumen%2Fpass%40word@";
/// The rules that docs/redis.md gives.
const RULES: &str = "~flumen:* &flumen:* +@all -@dangerous +info +config|get";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Topology {
    Single,
    /// A primary, two replicas and three Sentinels.
    Sentinel,
    /// Three primaries with a replica each.
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Security {
    None,
    /// TLS under a private certificate, an ACL user, and another password on the Sentinels.
    Full,
}

impl Topology {
    pub fn chosen() -> Self {
        match std::env::var("FLUMEN_TEST_TOPOLOGY").unwrap_or_default().as_str() {
            "" | "single" => Self::Single,
            "sentinel" => Self::Sentinel,
            "cluster" => Self::Cluster,
            other => panic!("FLUMEN_TEST_TOPOLOGY is {other}, not single, sentinel or cluster"),
        }
    }

    /// Returns once every replica is in step. `arguments` go to each server that holds data.
    pub async fn start(self, security: Security, arguments: &[String]) -> Redis {
        let is_secure = security == Security::Full;
        let certificate = if is_secure { Some(make_certificate().await) } else { None };
        let tls = certificate.as_ref().map(tls_arguments).unwrap_or_default();
        let mut common = [words("--repl-diskless-sync-delay 0"), tls.clone()].concat();
        if is_secure {
            common.extend(words(&format!(
                "--requirepass {ADMIN_PASSWORD} --masterauth {ADMIN_PASSWORD} \
                 --user flumen on >{PASSWORD} {RULES}"
            )));
        }
        common.extend_from_slice(arguments);

        let (servers, sentinels) = match self {
            Self::Single => (vec![RedisServer::start(&common).await], Vec::new()),
            Self::Sentinel => start_sentinel(&common, &tls).await,
            Self::Cluster => (start_cluster(&common).await, Vec::new()),
        };
        let (scheme, login) = if is_secure { ("rediss", LOGIN) } else { ("redis", "") };
        let url = match self {
            Self::Single => format!("{scheme}://{login}{}", hosts(&servers)),
            Self::Sentinel => format!("{scheme}+sentinel://{login}{}/{SERVICE}", hosts(&sentinels)),
            // The other nodes have to be discovered.
            Self::Cluster => format!("{scheme}+cluster://{login}{}", hosts(&servers[..2])),
        };
        let settings = certificate.iter().flat_map(|directory| {
            [
                ("FLUMEN_REDIS_CA_FILE", file(directory, "cert.pem")),
                ("FLUMEN_SENTINEL_PASSWORD", SENTINEL_PASSWORD.into()),
            ]
        });
        let settings = settings.collect();
        Redis { url, settings, topology: self, servers, sentinels, _certificate: certificate }
    }
}

async fn start_sentinel(common: &[String], tls: &[String]) -> (Vec<RedisServer>, Vec<RedisServer>) {
    let mut servers = vec![RedisServer::start(common).await];
    let port = servers[0].public_port();
    // In the file, which Sentinel rewrites, so that a promoted replica restarts as a primary.
    let replica = format!("{DATA_SERVER}\nreplicaof 127.0.0.1 {port}");
    servers.extend(join_all((0..2).map(|_| RedisServer::start_from(&replica, common))).await);
    servers[0].await_replicas(2).await;

    let mut configuration = format!(
        "sentinel monitor {SERVICE} 127.0.0.1 {port} 2\nsentinel failover-timeout {SERVICE} 5000\n"
    );
    let mut arguments = [&words("--sentinel"), tls].concat();
    if !tls.is_empty() {
        configuration += &format!("sentinel auth-pass {SERVICE} {ADMIN_PASSWORD}\n");
        arguments.extend(words(&format!("--requirepass {SENTINEL_PASSWORD}")));
    }
    let sentinels = join_all((0..3).map(|_| RedisServer::start_from(&configuration, &arguments)));
    (servers, sentinels.await)
}

async fn start_cluster(common: &[String]) -> Vec<RedisServer> {
    // A replica that has seen no write or ping yet is left out of `CLUSTER SLOTS`.
    let arguments = [&words("--cluster-enabled yes --repl-ping-replica-period 1"), common].concat();
    let servers = join_all((0..2 * SHARDS).map(|_| RedisServer::start(&arguments))).await;
    for (index, server) in servers.iter().enumerate() {
        server.order(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1)).await;
        if index < SHARDS {
            let (first, next) = (SLOTS * index / SHARDS, SLOTS * (index + 1) / SHARDS);
            server.order(&format!("CLUSTER ADDSLOTSRANGE {first} {}", next - 1)).await;
        }
        for other in &servers[..index] {
            let bus = other.bus_port.as_ref().expect("a Cluster node has a bus").number();
            server.order(&format!("CLUSTER MEET 127.0.0.1 {} {bus}", other.public_port())).await;
        }
    }
    for (primary, replica) in servers.iter().zip(&servers[SHARDS..]) {
        let id = primary.cluster_id().await;
        until("the nodes to meet", async || replica.tell("CLUSTER NODES").await.contains(&id))
            .await;
        replica.order(&format!("CLUSTER REPLICATE {id}")).await;
    }
    for server in &servers {
        until("the Cluster to form", async || {
            server.tell("CLUSTER INFO").await.contains("cluster_state:ok")
                && server.tell("CLUSTER NODES").await.contains("slave")
        })
        .await;
    }
    join_all(servers[..SHARDS].iter().map(|primary| primary.await_replicas(1))).await;
    servers
}

impl RedisServer {
    /// Sends a command whose words hold no spaces, and gives its text.
    pub async fn tell(&self, command: &str) -> String {
        self.query(&command.split(' ').collect::<Vec<_>>()).await
    }

    /// Like `tell`, for a command whose answer does not matter.
    pub async fn order(&self, command: &str) {
        self.query(&command.split(' ').collect::<Vec<_>>()).await
    }

    pub async fn await_replicas(&self, count: usize) {
        let online = async || self.tell("INFO replication").await.matches("state=online").count();
        until("replicas to be in step", async || online().await >= count).await;
    }

    pub(crate) async fn cluster_id(&self) -> String {
        self.tell("CLUSTER MYID").await
    }
}

fn tls_arguments(directory: &TempDir) -> Vec<String> {
    let mut arguments = words("--tls-auth-clients no --tls-replication yes --tls-cluster yes");
    for (flag, name) in [("cert", "cert.pem"), ("key", "key.pem"), ("ca-cert", "cert.pem")] {
        arguments.extend([format!("--tls-{flag}-file"), file(directory, name)]);
    }
    arguments
}

fn file(directory: &TempDir, name: &str) -> String {
    directory.path().join(name).display().to_string()
}

fn hosts(servers: &[RedisServer]) -> String {
    let hosts = servers.iter().map(|server| format!("127.0.0.1:{}", server.public_port()));
    hosts.collect::<Vec<_>>().join(",")
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(Into::into).collect()
}
