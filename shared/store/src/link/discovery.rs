//! Finding out which primary holds which slots.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use futures::future::join_all;
use redis::aio::MultiplexedConnection;
use redis::{ConnectionAddr, FromRedisValue, Pipeline, Value, from_redis_value};

use super::dialer::{Dialer, Trouble, host_and_port, promptly};
use super::{RedisUrl, Topology};
use crate::keys::SLOTS;

/// Primaries by their slots, in order and with no slot left out.
pub(super) type Layout = Vec<(RangeInclusive<u16>, ConnectionAddr)>;

pub(super) struct Discovery {
    topology: Topology,
    service: String,
    dialer: Dialer,
    /// The URL's hosts, and then the Cluster's other nodes.
    informants: Vec<Informant>,
    seed_count: usize,
    turn: usize,
}

struct Informant {
    address: ConnectionAddr,
    connection: Option<MultiplexedConnection>,
}

impl Discovery {
    pub fn new(url: &RedisUrl, dialer: Dialer) -> Self {
        Self {
            topology: url.topology,
            service: url.service.clone(),
            dialer,
            informants: url.seeds.iter().map(|seed| Informant::new(seed.addr().clone())).collect(),
            seed_count: url.seeds.len(),
            turn: 0,
        }
    }

    pub async fn layout(&mut self) -> Result<Layout, Trouble> {
        let primary = match self.topology {
            Topology::Single => self.informants[0].address.clone(),
            Topology::Sentinel => self.ask_sentinels().await?,
            Topology::Cluster => return self.ask_cluster().await,
        };
        Ok(vec![(0..=SLOTS - 1, primary)])
    }

    /// Asks another Cluster node next time, in case this one is behind or cut off.
    pub fn doubt(&mut self) {
        self.turn += 1;
    }

    /// Whether the topology is meant to have replicas, be they up or not.
    pub async fn has_replicas(&mut self) -> Result<bool, Trouble> {
        if self.topology != Topology::Cluster {
            return Ok(self.topology == Topology::Sentinel);
        }
        let ((nodes,), _): ((String,), _) = self.ask_in_turn("NODES").await?;
        let mut flags = nodes.lines().filter_map(|line| line.split(' ').nth(2));
        Ok(flags.any(|flags| flags.contains("slave")))
    }

    /// A Sentinel that is cut off names the old primary, so the newest epoch among them wins.
    async fn ask_sentinels(&mut self) -> Result<ConnectionAddr, Trouble> {
        type Answer = (HashMap<String, String>, (String, u16));
        let mut question = redis::pipe();
        question.cmd("SENTINEL").arg("MASTER").arg(&self.service);
        question.cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(&self.service);
        let asking = self.informants.iter_mut().map(|each| each.ask(&self.dialer, &question));
        let answers: Vec<Result<Answer, _>> = join_all(asking).await;
        let epoch = |answer: &Result<Answer, Trouble>| {
            answer.as_ref().ok()?.0.get("config-epoch")?.parse::<u64>().ok()
        };
        let (_, (host, port)) = answers.into_iter().max_by_key(epoch).expect("a URL has a host")?;
        Ok(ConnectionAddr::Tcp(host, port))
    }

    async fn ask_cluster(&mut self) -> Result<Layout, Trouble> {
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
            self.doubt();
            return Err(Trouble::Outage("some Cluster slots have no primary".into()).at(&asked));
        }
        layout.sort_by_key(|(slots, _)| *slots.start());
        self.remember(members);
        Ok(layout)
    }

    /// The URL's hosts may all be replaced in time, so the Cluster's members can be asked too.
    fn remember(&mut self, members: Vec<ConnectionAddr>) {
        let learned = self.informants.split_off(self.seed_count);
        self.informants.extend(learned.into_iter().filter(|each| members.contains(&each.address)));
        for address in members {
            let is_same =
                |each: &Informant| host_and_port(&each.address) == host_and_port(&address);
            if !self.informants.iter().any(is_same) {
                self.informants.push(Informant::new(address));
            }
        }
    }

    /// The first answer to `CLUSTER <subcommand>`, and who gave it.
    async fn ask_in_turn<T: FromRedisValue>(
        &mut self,
        subcommand: &str,
    ) -> Result<(T, ConnectionAddr), Trouble> {
        let mut question = redis::pipe();
        question.cmd("CLUSTER").arg(subcommand);
        let count = self.informants.len();
        let last_turn = self.turn + count - 1;
        loop {
            let informant = &mut self.informants[self.turn % count];
            match informant.ask(&self.dialer, &question).await {
                Ok(answer) => return Ok((answer, informant.address.clone())),
                Err(trouble) if self.turn == last_turn => return Err(trouble),
                Err(_) => self.turn += 1,
            }
        }
    }
}

impl Informant {
    fn new(address: ConnectionAddr) -> Self {
        Self { address, connection: None }
    }

    async fn ask<T: FromRedisValue>(
        &mut self,
        dialer: &Dialer,
        question: &Pipeline,
    ) -> Result<T, Trouble> {
        let answer = async {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => dialer.dial(&self.address).await?,
            };
            let answer = promptly(question.query_async(&mut connection)).await.map_err(explain)?;
            self.connection = Some(connection);
            Ok(answer)
        };
        answer.await.map_err(|trouble: Trouble| trouble.at(&self.address))
    }
}

/// Tells a mistake in the URL from an outage.
fn explain(trouble: Trouble) -> Trouble {
    let text = trouble.to_string();
    let mistakes = [
        ("No such master", "this Sentinel knows no primary by the name in FLUMEN_REDIS"),
        ("cluster support disabled", "it is no Cluster node; begin FLUMEN_REDIS with redis://"),
        ("unknown command", "it is not the kind of server that FLUMEN_REDIS's scheme names"),
    ];
    let mistake = mistakes.into_iter().find(|(symptom, _)| text.contains(symptom));
    mistake.map_or(trouble, |(_, advice)| Trouble::Unfit(advice.into()))
}

/// A node with no host of its own is on the host that was asked.
fn address_of(node: &Value, asked: &ConnectionAddr) -> Option<ConnectionAddr> {
    let [host, port, ..] = node.as_sequence()? else { return None };
    let host: Option<String> = from_redis_value(host.clone()).ok()?;
    let host = host.filter(|host| !host.is_empty());
    let host = host.or_else(|| Some(host_and_port(asked)?.0.to_owned()))?;
    Some(ConnectionAddr::Tcp(host, from_redis_value(port.clone()).ok()?))
}
