//! Finding out which primary holds which slots.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use futures::future::join_all;
use redis::aio::MultiplexedConnection;
use redis::{ConnectionAddr, FromRedisValue, Pipeline, Value, from_redis_value};

use super::dialer::{ConnectError, Dialer, host_and_port, with_timeout};
use super::{RedisUrl, Topology};
use crate::keys::SLOTS;

/// Primaries by their slots, in order and with no slot left out.
pub(super) type Layout = Vec<(RangeInclusive<u16>, ConnectionAddr)>;

pub(super) struct Discovery {
    topology: Topology,
    service: String,
    dialer: Dialer,
    /// The URL's hosts, and then the Cluster's other nodes.
    peers: Vec<Peer>,
    seed_count: usize,
    turn: usize,
}

struct Peer {
    address: ConnectionAddr,
    connection: Option<MultiplexedConnection>,
}

impl Discovery {
    pub fn new(url: &RedisUrl, dialer: Dialer) -> Self {
        Self {
            topology: url.topology,
            service: url.service.clone(),
            dialer,
            peers: url.seeds.iter().map(|seed| Peer::new(seed.addr().clone())).collect(),
            seed_count: url.seeds.len(),
            turn: 0,
        }
    }

    pub async fn layout(&mut self) -> Result<Layout, ConnectError> {
        let primary = match self.topology {
            Topology::Single => self.peers[0].address.clone(),
            Topology::Sentinel => self.ask_sentinels().await?,
            Topology::Cluster => return self.ask_cluster().await,
        };
        Ok(vec![(0..=SLOTS - 1, primary)])
    }

    /// Makes the next query go to another Cluster node, in case this one is out of date or cut off.
    pub fn rotate_peer(&mut self) {
        self.turn += 1;
    }

    /// Whether the topology is configured with replicas, even if they are down.
    pub async fn has_replicas(&mut self) -> Result<bool, ConnectError> {
        if self.topology != Topology::Cluster {
            return Ok(self.topology == Topology::Sentinel);
        }
        let ((nodes,), _): ((String,), _) = self.ask_in_turn("NODES").await?;
        let mut flags = nodes.lines().filter_map(|line| line.split(' ').nth(2));
        Ok(flags.any(|flags| flags.contains("slave")))
    }

    /// A Sentinel that is cut off names the old primary, so the newest epoch among them wins.
    async fn ask_sentinels(&mut self) -> Result<ConnectionAddr, ConnectError> {
        type Answer = (HashMap<String, String>, (String, u16));
        let mut question = redis::pipe();
        question.cmd("SENTINEL").arg("MASTER").arg(&self.service);
        question.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service);
        let asking = self.peers.iter_mut().map(|each| each.ask(&self.dialer, &question));
        let answers: Vec<Result<Answer, _>> = join_all(asking).await;
        let epoch = |answer: &Result<Answer, ConnectError>| {
            answer.as_ref().ok()?.0.get("config-epoch")?.parse::<u64>().ok()
        };
        let (_, (host, port)) = answers.into_iter().max_by_key(epoch).expect("a URL has a host")?;
        Ok(ConnectionAddr::Tcp(host, port))
    }

    async fn ask_cluster(&mut self) -> Result<Layout, ConnectError> {
        let ((ranges,), asked): ((Vec<Vec<Value>>,), _) = self.ask_in_turn("SLOTS").await?;
        let mut layout = Layout::new();
        let mut members = Vec::new();
        for range in ranges {
            let [Value::Int(first), Value::Int(last), nodes @ ..] = &range[..] else { continue };
            let nodes: Vec<_> = nodes.iter().filter_map(|node| address_of(node, &asked)).collect();
            layout.extend(nodes.first().map(|node| (*first as u16..=*last as u16, node.clone())));
            members.extend(nodes);
        }
        if layout.iter().map(|(slots, _)| slots.len()).sum::<usize>() != usize::from(SLOTS) {
            self.rotate_peer();
            return Err(
                ConnectError::Outage("some Cluster slots have no primary".into()).at(&asked)
            );
        }
        layout.sort_by_key(|(slots, _)| *slots.start());
        self.remember(members);
        Ok(layout)
    }

    /// The URL's hosts may all be replaced in time, so the Cluster's members can be asked too.
    fn remember(&mut self, members: Vec<ConnectionAddr>) {
        let learned = self.peers.split_off(self.seed_count);
        self.peers.extend(learned.into_iter().filter(|each| members.contains(&each.address)));
        for address in members {
            let is_same = |each: &Peer| host_and_port(&each.address) == host_and_port(&address);
            if !self.peers.iter().any(is_same) {
                self.peers.push(Peer::new(address));
            }
        }
    }

    /// The first answer to `CLUSTER <subcommand>`, and who gave it.
    async fn ask_in_turn<T: FromRedisValue>(
        &mut self,
        subcommand: &str,
    ) -> Result<(T, ConnectionAddr), ConnectError> {
        let mut question = redis::pipe();
        question.cmd("CLUSTER").arg(subcommand);
        let count = self.peers.len();
        let last_turn = self.turn + count - 1;
        loop {
            let peer = &mut self.peers[self.turn % count];
            match peer.ask(&self.dialer, &question).await {
                Ok(answer) => return Ok((answer, peer.address.clone())),
                Err(error) if self.turn == last_turn => return Err(error),
                Err(_) => self.turn += 1,
            }
        }
    }
}

impl Peer {
    fn new(address: ConnectionAddr) -> Self {
        Self { address, connection: None }
    }

    async fn ask<T: FromRedisValue>(
        &mut self,
        dialer: &Dialer,
        question: &Pipeline,
    ) -> Result<T, ConnectError> {
        let answer = async {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => dialer.dial(&self.address).await?,
            };
            let answer =
                with_timeout(question.query_async(&mut connection)).await.map_err(explain)?;
            self.connection = Some(connection);
            Ok(answer)
        };
        answer.await.map_err(|error: ConnectError| error.at(&self.address))
    }
}

/// Tells a mistake in the URL from an outage.
fn explain(error: ConnectError) -> ConnectError {
    let text = error.to_string();
    let mistakes = [
        ("No such master", "this Sentinel knows no primary by the name in FLUMEN_REDIS"),
        ("cluster support disabled", "it is no Cluster node; begin FLUMEN_REDIS with redis://"),
        ("unknown command", "it is not the kind of server that FLUMEN_REDIS's scheme names"),
    ];
    let mistake = mistakes.into_iter().find(|(symptom, _)| text.contains(symptom));
    mistake.map_or(error, |(_, advice)| ConnectError::Misconfigured(advice.into()))
}

/// A node with no host of its own is on the host that was asked.
fn address_of(node: &Value, asked: &ConnectionAddr) -> Option<ConnectionAddr> {
    let [host, port, ..] = node.as_sequence()? else { return None };
    let host: Option<String> = from_redis_value(host.clone()).ok()?;
    let host = host.filter(|host| !host.is_empty());
    let host = host.or_else(|| Some(host_and_port(asked)?.0.to_owned()))?;
    Some(ConnectionAddr::Tcp(host, from_redis_value(port.clone()).ok()?))
}
