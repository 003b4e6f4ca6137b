//! A test's own Redis. `FLUMEN_TEST_REDIS_SERVER` names another server program, such as Valkey's.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;

use futures::future::join_all;
use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::port::Port;
use crate::process::Process;
use crate::topology::{Security, Topology};

pub(crate) const DATA_SERVER: &str = "save \"\"\nappendonly yes";

/// What `FLUMEN_REDIS` points at. It dereferences to its first server, which starts as a primary.
pub struct Redis {
    pub url: String,
    /// What a process needs besides the URL, such as the CA file.
    pub settings: Vec<(&'static str, String)>,
    pub topology: Topology,
    /// Those that hold data, the first primaries first.
    pub servers: Vec<RedisServer>,
    pub sentinels: Vec<RedisServer>,
    pub(crate) _certificate: Option<TempDir>,
}

impl Redis {
    /// In the topology that `FLUMEN_TEST_TOPOLOGY` names. `arguments` go to each server, after the
    /// defaults.
    pub async fn start(arguments: &[String]) -> Self {
        Topology::chosen().start(Security::None, arguments).await
    }

    /// Sends one command to each server that holds data.
    pub async fn query_all<T: FromRedisValue>(&self, words: &[&str]) -> Vec<T> {
        join_all(self.servers.iter().map(|server| server.query(words))).await
    }

    /// How many bytes the servers have sent to their clients.
    pub async fn bytes_sent(&self) -> usize {
        let stats: Vec<redis::InfoDict> = self.query_all(&["INFO", "stats"]).await;
        let sent = stats.iter().map(|each| each.get::<usize>("total_net_output_bytes"));
        sent.sum::<Option<usize>>().expect("Redis counts the bytes that it sends")
    }
}

impl Deref for Redis {
    type Target = RedisServer;

    fn deref(&self) -> &RedisServer {
        &self.servers[0]
    }
}

impl DerefMut for Redis {
    fn deref_mut(&mut self) -> &mut RedisServer {
        &mut self.servers[0]
    }
}

/// One server, with an append-only file.
pub struct RedisServer {
    pub process: Process,
    pub port: Port,
    /// For TLS, if it has that. `query` never uses it.
    pub(crate) tls_port: Option<Port>,
    pub(crate) bus_port: Option<Port>,
    pub(crate) password: String,
    directory: TempDir,
}

impl RedisServer {
    pub async fn start(arguments: &[String]) -> Self {
        Self::start_from(DATA_SERVER, arguments).await
    }

    /// Sentinel keeps its state in a file, so every server gets one, beginning as `configuration`.
    pub(crate) async fn start_from(configuration: &str, arguments: &[String]) -> Self {
        let (port, directory) = (Port::reserve(), TempDir::new().expect("a directory for Redis"));
        std::fs::write(directory.path().join("redis.conf"), configuration).expect("it is writable");
        std::fs::create_dir(directory.path().join("data")).expect("it is writable");
        let program = std::env::var_os("FLUMEN_TEST_REDIS_SERVER");
        let mut command = Command::new(program.unwrap_or_else(|| "redis-server".into()));
        command
            .current_dir(&directory)
            .arg(directory.path().join("redis.conf"))
            .args(["--bind", "127.0.0.1", "--port", &port.number().to_string()])
            .args(["--loglevel", "warning", "--dir"])
            .arg(directory.path().join("data"))
            .args(arguments);
        let value_of =
            |flag: &str| arguments.iter().skip_while(|word| word.as_str() != flag).nth(1);
        let mut port_for = |setting: &str, flag: &str| {
            let port = value_of(setting).map(|_| Port::reserve())?;
            command.args([flag, &port.number().to_string()]);
            Some(port)
        };
        let tls_port = port_for("--tls-cert-file", "--tls-port");
        let bus_port = port_for("--cluster-enabled", "--cluster-port");
        let password = value_of("--requirepass").cloned().unwrap_or_default();
        let process = Process::spawn(format!("the Redis on {}", port.address()), command);
        let mut server = Self { process, port, tls_port, bus_port, password, directory };
        server.ready().await;
        server
    }

    /// The port that Flumen and the other servers use.
    pub fn public_port(&self) -> u16 {
        self.tls_port.as_ref().unwrap_or(&self.port).number()
    }

    /// Where its append-only file and its snapshot are.
    pub fn data_directory(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// Shuts the server down with its data saved.
    pub async fn stop(&mut self) {
        self.process.terminate().await;
    }

    /// Stops the server if it runs, and starts it on the same port with its data.
    pub async fn restart(&mut self) {
        self.stop().await;
        self.process.respawn();
        self.ready().await;
    }

    pub async fn restart_empty(&mut self) {
        self.process.kill();
        std::fs::remove_dir_all(self.data_directory())
            .and_then(|()| std::fs::create_dir(self.data_directory()))
            .expect("the data can be removed");
        self.restart().await;
    }

    /// Sends one command, such as `["DBSIZE"]`.
    pub async fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let ask = || Self::ask(&self.port, &self.password, words);
        let answer = match ask().await {
            // Sentinel drops every client of a server whose role it changes.
            Err(error) if error.is_connection_dropped() => ask().await,
            answer => answer,
        };
        answer.unwrap_or_else(|error| panic!("Redis refused {words:?}: {error}"))
    }

    /// For a command that Redis may turn down for now.
    pub async fn suggest(&self, words: &[&str]) {
        Self::ask::<()>(&self.port, &self.password, words).await.ok();
    }

    async fn ask<T: FromRedisValue>(port: &Port, password: &str, words: &[&str]) -> RedisResult<T> {
        let patient = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(crate::DEADLINE))
            .set_response_timeout(Some(crate::DEADLINE));
        let client = redis::Client::open(format!("redis://:{password}@{}", port.address()))?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
        redis::Cmd::new().arg(words).query_async(&mut connection).await
    }

    async fn ready(&mut self) {
        let answers = async || Self::ask::<()>(&self.port, &self.password, &["PING"]).await.is_ok();
        self.process.ready_when(answers).await;
    }
}
