//! The fault test: a fleet takes payments and edits while it is being broken, and is then judged by
//! what its clients and its receiver saw.

pub(crate) mod bank;
mod bookings;
pub(crate) mod checker;
pub(crate) mod clients;
mod history;
mod network;
pub mod proxy;
mod report;
mod saboteur;
pub(crate) mod workflows;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Parser;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;

use self::bank::Bank;
use self::bookings::Bookings;
use self::clients::Clients;
use self::network::Network;
use self::proxy::Proxy;
pub use self::report::{Breach, Report};
pub use self::saboteur::Fault;
use self::saboteur::Saboteur;
use self::workflows::{Route, Workflows};
use crate::{DEADLINE, Database, DatabaseKind, Fleet, Redis, Security, Topology, binary};

/// Breaks two gateways, three workers and their Redis under load, and checks that nothing was lost,
/// paid twice or stuck. Everything runs on loopback and ends with the test.
#[derive(Debug, Parser)]
#[command(name = "faults")]
pub struct Options {
    /// Decides the payments, and the faults' order and victims [default: random]
    #[arg(long, default_value_t = rand::random::<u32>().into(), hide_default_value = true)]
    seed: u64,
    #[arg(long, value_enum, default_value = "single")]
    topology: Topology,
    /// Keeps history in this database, and checks its runs and its ledger at the end
    #[arg(long, value_enum)]
    history: Option<DatabaseKind>,
    /// Payments to send at least; more follow for as long as faults remain
    #[arg(long, default_value_t = 5_000)]
    runs: usize,
    /// Payments a second
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// Faults to apply, one after another, spread over the payments
    #[arg(long, default_value_t = 20)]
    faults: usize,
    /// Only these kinds of fault [default: all that the topology and the history have]
    #[arg(long, value_enum, value_delimiter = ',')]
    only: Vec<Fault>,
    /// Redis's setting of that name
    #[arg(long, default_value = "always", value_parser = ["always", "everysec", "no"])]
    appendfsync: String,
    /// FLUMEN_REPLICA_ACKS [default: every replica, so 2 on Sentinel and 1 on Cluster]
    #[arg(long)]
    replica_acks: Option<usize>,
    /// FLUMEN_LEASE, in milliseconds
    #[arg(long, default_value_t = 2_000)]
    lease_ms: u64,
    /// Tests a copy of the binary whose commits ignore the lease's token. The test must then fail
    #[arg(long)]
    without_fencing: bool,
}

pub async fn run(options: &Options) -> Report {
    eprintln!("seed {}", options.seed);
    allow_many_connections();
    let scratch = TempDir::new().expect("a directory");
    let program = if options.without_fencing { unfenced(scratch.path()).await } else { binary() };
    let redis = options.start_redis().await;
    let proxy = Proxy::start(&redis).await;
    let replica_acks = options.replica_acks.unwrap_or(replicas_of_each_primary(&redis));
    let mut builder = Fleet::builder()
        .gateways(0)
        .workers(0)
        .program(program)
        .env("FLUMEN_REDIS", &proxy.url)
        .env("FLUMEN_REPLICA_ACKS", replica_acks)
        .env("FLUMEN_LEASE", format!("{}ms", options.lease_ms));
    let mut database_proxy = None;
    if let Some(kind) = options.history {
        let database = Database::start(kind).await;
        database_proxy = Proxy::start_for(&database).await;
        let url = database_proxy.as_ref().map_or(&database.url, |proxy| &proxy.url);
        builder = builder.env("FLUMEN_HISTORY", url).database(database);
    }
    let mut fleet = builder.start_on(redis).await;
    let network = Network::start_nodes(&mut fleet, proxy, database_proxy).await;
    let bank = Bank::open();
    let workflows = Workflows::deploy(&fleet.api, &bank).await;
    let bookings = Bookings::deploy(&fleet).await;
    let clients = Clients::new(&fleet, &workflows);

    let began = Instant::now();
    let mut flows = Route::ALL.map(|route| workflows.flow(route)).to_vec();
    flows.extend([&bookings.booking, &bookings.seat]);
    let saboteur = Saboteur::new(options, &mut fleet, &network, &bank, &flows).await;
    let paying = clients.work_during(options, saboteur.strike_all(&clients));
    let (harm, booked) = bookings.book_during(&clients, options.rate, paying).await;
    // A build without fencing often leaves runs stuck, and has been caught by now.
    let patience = if options.without_fencing { options.lease() } else { DEADLINE };
    checker::await_quiet(&workflows, patience).await;
    clients.pay_every_account().await;
    checker::await_quiet(&workflows, patience).await;

    let mut report = Report::new(options, replica_acks, began.elapsed(), harm.counts);
    let (records, calls) = (clients.into_records(), bank.calls());
    checker::check(&mut report, &records, &calls, &harm.freezes, &workflows).await;
    bookings.check(&mut report, &booked, patience).await;
    history::check(&mut report, &fleet, &records.payments, &calls, &workflows).await;
    if !report.breaches.is_empty() {
        report.logs = fleet.logs();
    }
    report
}

impl Options {
    /// From words as the command takes them, such as `--runs 100`.
    pub fn from_words(words: &str) -> Self {
        Self::parse_from(["faults"].into_iter().chain(words.split_whitespace()))
    }

    pub(crate) async fn start_redis(&self) -> Redis {
        let durability = ["--appendfsync".into(), self.appendfsync.clone()];
        self.topology.start(Security::None, &durability).await
    }

    fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }
}

pub(crate) fn replicas_of_each_primary(redis: &Redis) -> usize {
    match redis.topology {
        Topology::Single => 0,
        Topology::Sentinel => redis.servers.len() - 1,
        Topology::Cluster => 1,
    }
}

/// Each run that a worker holds may have a connection to the bank.
pub(crate) fn allow_many_connections() {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).expect("there is a limit");
    setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(10_240)), hard).expect("it can be raised");
}

/// Overwrites the token check in the embedded `exchange.lua` with as many bytes that always pass.
async fn unfenced(directory: &Path) -> PathBuf {
    const PATCH: &str = r#"LC_ALL=C sed 's/holds(holders\[id\], token)/previous                 /g' "$0" >"$1"
        chmod +x "$1"
        if cmp -s "$0" "$1"; then echo "the binary has no such token check" >&2; exit 1; fi"#;
    let copy = directory.join("flumen");
    let mut patch = Command::new("/bin/sh");
    patch.args(["-ec", PATCH]).arg(binary()).arg(&copy);
    crate::run(patch).await.ok();
    copy
}
