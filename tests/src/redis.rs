//! A test's own Redis. `FLUMEN_TEST_REDIS_SERVER` names another server program, such as Valkey's.

use std::ops::{Deref, DerefMut};
use std::process::Command;

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::port::Port;
use crate::process::Process;

/// What `FLUMEN_REDIS` points at. It dereferences to its first server.
pub struct Redis {
    pub url: String,
    pub servers: Vec<RedisServer>,
}

impl Redis {
    /// `arguments` go to each server, after the defaults.
    pub async fn start(arguments: &[String]) -> Self {
        let server = RedisServer::start(arguments).await;
        Self { url: format!("redis://{}", server.port.address()), servers: vec![server] }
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
    directory: TempDir,
}

impl RedisServer {
    pub async fn start(arguments: &[String]) -> Self {
        let (port, directory) = (Port::reserve(), TempDir::new().expect("a directory for Redis"));
        let program = std::env::var_os("FLUMEN_TEST_REDIS_SERVER");
        let mut command = Command::new(program.unwrap_or_else(|| "redis-server".into()));
        command
            .current_dir(&directory)
            .args(["--bind", "127.0.0.1", "--port", &port.number().to_string()])
            .args(["--save", "", "--appendonly", "yes", "--loglevel", "warning"])
            .args(arguments);
        let mut server = Self { process: Process::spawn("Redis", command), port, directory };
        server.ready().await;
        server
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
        std::fs::remove_dir_all(&self.directory)
            .and_then(|()| std::fs::create_dir(&self.directory))
            .expect("the data can be removed");
        self.restart().await;
    }

    /// Sends one command, such as `["DBSIZE"]`.
    pub async fn query<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let answer = Self::ask(&self.port, words).await;
        answer.unwrap_or_else(|error| panic!("Redis refused {words:?}: {error}"))
    }

    async fn ask<T: FromRedisValue>(port: &Port, words: &[&str]) -> RedisResult<T> {
        let patient = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(crate::DEADLINE))
            .set_response_timeout(Some(crate::DEADLINE));
        let client = redis::Client::open(format!("redis://{}", port.address()))?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
        redis::Cmd::new().arg(words).query_async(&mut connection).await
    }

    async fn ready(&mut self) {
        let answers = async || match Self::ask::<()>(&self.port, &["PING"]).await {
            Ok(()) => true,
            Err(error) => error.code() == Some("NOAUTH"),
        };
        self.process.ready_when(answers).await;
    }
}
