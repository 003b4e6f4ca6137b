//! Gateways and workers as separate processes, on a Redis of their own.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::join_all;
use serde_json::Value;

use crate::api::{Api, http};
use crate::binary::{Output, bare_command, binary, run};
use crate::database::{Database, DatabaseKind};
use crate::port::Port;
use crate::process::Process;
use crate::redis::Redis;
use crate::wait::until;

/// The tenant that every fleet starts with.
pub const TENANT: &str = "test";

const HISTORY: &str = "FLUMEN_HISTORY";
const PERMISSIONS: &str = "workflowBuilder,agentRunner,eventIngest,members,admin";
/// High enough that polling never meets it.
const RATE_LIMIT: &str = "10000000";

pub struct Fleet {
    /// The first gateway, with a key of `TENANT` that has every permission but `apiDocs`.
    pub api: Api,
    pub gateways: Vec<Node>,
    pub workers: Vec<Node>,
    pub redis: Redis,
    /// `None` if history stays in Redis.
    pub database: Option<Database>,
    settings: Settings,
}

impl Fleet {
    /// One gateway and one worker.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn builder() -> FleetBuilder {
        let settings = [
            ("FLUMEN_SECRET_KEY".into(), STANDARD.encode(rand::random::<[u8; 32]>())),
            ("FLUMEN_EGRESS_ALLOW".into(), "127.0.0.0/8".into()),
        ];
        let settings = Settings { program: binary(), variables: settings.into() };
        FleetBuilder {
            gateways: 1,
            workers: 1,
            redis_arguments: Vec::new(),
            history: None,
            database: None,
            settings,
        }
    }

    /// Starts one more gateway, with `settings` over the fleet's.
    pub async fn add_gateway(&mut self, settings: &[(&str, &str)]) -> &mut Node {
        self.gateways.push_mut(Node::start("gateway", &self.settings, settings).await)
    }

    pub async fn add_worker(&mut self, settings: &[(&str, &str)]) -> &mut Node {
        self.workers.push_mut(Node::start("worker", &self.settings, settings).await)
    }

    /// Another build of `flumen`, for the processes and commands that are started from now on.
    pub fn set_program(&mut self, program: PathBuf) {
        self.settings.program = program;
    }

    /// Kills a gateway if it runs, and starts the fleet's present program at its address.
    pub async fn replace_gateway(&mut self, index: usize) {
        let Node { process, port, .. } = self.gateways.remove(index);
        drop(process);
        self.gateways.insert(index, Node::start_at(port, "gateway", &self.settings, &[]).await);
    }

    /// Makes another tenant, and gives a client like `api` for it.
    pub async fn tenant(&self, name: &str) -> Api {
        self.cli(&["tenant", "create", name, "--rate-limit", RATE_LIMIT]).await.ok();
        self.key(name, PERMISSIONS).await
    }

    /// Makes a key with these comma-separated permissions, and gives a client that sends it.
    pub async fn key(&self, tenant: &str, permissions: &str) -> Api {
        let create = ["key", "create", "--tenant", tenant, "--permissions", permissions];
        self.api.with_key(&self.cli(&create).await.ok())
    }

    /// Runs `flumen ARGUMENTS` to its end, with the fleet's settings.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        run(self.command(arguments)).await
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.settings.command(arguments, &[])
    }

    /// Waits until the database has every finished run and every entry of the ledger and audit log.
    pub async fn history_written(&self) {
        until("history to be written", async || self.is_history_written().await).await;
    }

    pub(crate) async fn is_history_written(&self) -> bool {
        let history = self.history_status().await;
        history["backlogRuns"] == 0 && history["lagMs"] == 0
    }

    /// What `flumen status --json` says of history, even if it finds the fleet unwell.
    pub async fn history_status(&self) -> Value {
        let output = self.cli(&["status", "--json"]).await;
        let status: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        assert!(status["history"].is_object(), "the status has no history: {output:?}");
        status["history"].clone()
    }

    /// All that the gateways and workers have logged.
    pub fn logs(&self) -> String {
        self.gateways.iter().chain(&self.workers).map(|node| node.log()).collect()
    }
}

pub struct FleetBuilder {
    gateways: usize,
    workers: usize,
    redis_arguments: Vec<String>,
    history: Option<DatabaseKind>,
    database: Option<Database>,
    settings: Settings,
}

impl FleetBuilder {
    pub fn gateways(self, gateways: usize) -> Self {
        Self { gateways, ..self }
    }

    pub fn workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    /// Keeps history in Redis alone, whatever `FLUMEN_TEST_HISTORY` says.
    pub fn without_database(self) -> Self {
        self.env("FLUMEN_HISTORY", "")
    }

    /// Keeps history in a new database.
    pub fn history(self, kind: DatabaseKind) -> Self {
        Self { history: Some(kind), ..self }
    }

    /// Keeps history in a database that the test has set up itself.
    pub fn database(self, database: Database) -> Self {
        Self { database: Some(database), ..self }
    }

    /// Another build of `flumen`.
    pub fn program(mut self, program: PathBuf) -> Self {
        self.settings.program = program;
        self
    }

    /// Sets a variable for every process; an empty value unsets it.
    pub fn env(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.variables.insert(name.into(), value.to_string());
        self
    }

    /// More arguments for Redis, such as `["--maxmemory", "8mb"]`.
    pub fn redis_args(mut self, arguments: &[&str]) -> Self {
        self.redis_arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub async fn start(self) -> Fleet {
        let redis = Redis::start(&self.redis_arguments).await;
        self.start_on(redis).await
    }

    /// Starts on a Redis that the test has set up itself.
    pub async fn start_on(self, redis: Redis) -> Fleet {
        let mut fleet = self.start_with_key(redis, "").await;
        fleet.api = fleet.tenant(TENANT).await;
        fleet
    }

    /// Starts on a Redis that holds a tenant already, whose key `api` then sends.
    pub async fn start_with_key(mut self, redis: Redis, key: &str) -> Fleet {
        self.settings.variables.entry("FLUMEN_REDIS".into()).or_insert_with(|| redis.url.clone());
        for (name, value) in &redis.settings {
            self.settings.variables.entry((*name).into()).or_insert_with(|| value.clone());
        }
        let database = self.take_database().await;
        if let Some(database) = &database {
            self.settings.variables.entry(HISTORY.into()).or_insert_with(|| database.url.clone());
        }
        let settings = self.settings;
        let start = |role, count| join_all((0..count).map(|_| Node::start(role, &settings, &[])));
        let (gateways, workers) =
            tokio::join!(start("gateway", self.gateways), start("worker", self.workers));
        let api = Api::new(gateways.first().map_or("", |gateway| &gateway.url), key);
        Fleet { api, gateways, workers, redis, database, settings }
    }

    async fn take_database(&mut self) -> Option<Database> {
        if self.database.is_some() {
            return self.database.take();
        }
        let is_set = self.settings.variables.contains_key(HISTORY);
        let kind = self.history.or(DatabaseKind::chosen().filter(|_| !is_set))?;
        Some(Database::start(kind).await)
    }
}

struct Settings {
    program: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Settings {
    fn command(&self, arguments: &[&str], overrides: &[(&str, &str)]) -> Command {
        let mut command = bare_command(&self.program, arguments);
        let shared = self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        for (name, value) in shared.chain(overrides.iter().copied()) {
            if value.is_empty() {
                command.env_remove(name)
            } else {
                command.env(name, value)
            };
        }
        command
    }
}

/// A gateway or a worker. It dereferences to its process, for signals and the log.
pub struct Node {
    /// Such as `http://127.0.0.1:12345`; the same after a restart.
    pub url: String,
    process: Process,
    port: Port,
}

impl Node {
    async fn start(role: &str, settings: &Settings, overrides: &[(&str, &str)]) -> Self {
        Self::start_at(Port::reserve(), role, settings, overrides).await
    }

    async fn start_at(
        port: Port,
        role: &str,
        settings: &Settings,
        overrides: &[(&str, &str)],
    ) -> Self {
        let address = port.address().to_string();
        let command = settings.command(&[role, "--listen", &address], overrides);
        let process = Process::spawn(format!("the {role} on {address}"), command);
        let mut node = Self { url: format!("http://{address}"), process, port };
        node.ready().await;
        node
    }

    /// A series on `/metrics`, with its labels if it has any. One that is not there yet is 0.
    pub async fn metric(&self, series: &str) -> f64 {
        let page = Api::new(&self.url, "").get("/metrics").await.text;
        let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().expect("a metric is a number"))
    }

    /// Kills the process if it runs, and starts it again.
    pub async fn restart(&mut self) {
        self.process.respawn();
        self.ready().await;
    }

    /// A gateway whose probes have moved to another address answers 404, which is ready enough.
    async fn ready(&mut self) {
        let probe = http().get(format!("{}/readyz", self.url));
        let answers = async || {
            let reply = probe.try_clone().expect("a GET has no stream").send().await;
            reply.is_ok_and(|reply| !reply.status().is_server_error())
        };
        self.process.ready_when(answers).await;
    }
}

impl Deref for Node {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
