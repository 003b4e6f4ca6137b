//! The private Redis: reachable by this user alone, and never left behind.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use flumen_store::RedisUrl;
use tempfile::TempDir;
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::{sleep, timeout};

use crate::data_dir::{DataDir, REDIS_SOCKET};

const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
const NOT_INSTALLED: &str = "\
`flumen dev` needs redis-server (7.0 or later) or valkey-server on the PATH. Install one:
  Debian, Ubuntu  sudo apt-get install redis-server
  Fedora          sudo dnf install valkey
  macOS           brew install redis
  conda           conda install -c conda-forge redis-server";

/// Waits for its input to close, as it does however we end, and then stops its process group,
/// which holds only itself and Redis. This works where there is no parent-death signal, too.
const WATCHDOG: &str = "read -r _; kill -TERM 0";

/// A socket's address holds 103 bytes on macOS and 107 on Linux.
const LONGEST_SOCKET_PATH: usize = 100;
const LOG: &str = "redis.log";
const LOG_LINES_SHOWN: usize = 5;
const POLL: Duration = Duration::from_millis(10);
const EARLIER_SERVER_PATIENCE: Duration = Duration::from_secs(30);

pub struct PrivateRedis {
    server: Child,
    lifeline: ChildStdin,
    data: DataDir,
    /// Holds the socket when the data directory's path is too long for one.
    _short_directory: Option<TempDir>,
}

impl PrivateRedis {
    pub async fn start(data: &DataDir) -> Result<Self> {
        let directory = data.make_directory("redis")?;
        let files_lock = await_earlier_server(data).await?;
        let (socket, short_directory) = place_socket(data)?;
        let log = File::create(data.join(LOG)).context("Cannot open Redis's log")?;
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            // Ctrl-C must not reach Redis before the drain is over.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("Cannot start /bin/sh")?;
        let group = watchdog.id().expect("it has not been awaited").cast_signed();
        let lifeline = watchdog.stdin.take().expect("it was piped");
        let spawn = |program: &str| {
            Command::new(program)
                .current_dir(&directory)
                .args(["--port", "0", "--unixsocketperm", "600", "--unixsocket"])
                .arg(&socket)
                .args(["--appendonly", "yes", "--appendfsync", "everysec", "--save", ""])
                .process_group(group)
                // By inheriting the lock, Redis holds it for exactly as long as it lives.
                .stdin(files_lock.try_clone()?)
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?)
                .spawn()
        };
        let is_absent = |error: &std::io::Error| error.kind() == ErrorKind::NotFound;
        let mut attempts = PROGRAMS.into_iter().map(spawn);
        let server = attempts.find(|attempt| !attempt.as_ref().is_err_and(is_absent));
        let server = server.context(NOT_INSTALLED)?.context("Cannot start Redis")?;
        Ok(Self { server, lifeline, data: data.clone(), _short_directory: short_directory })
    }

    /// Waits until the server listens.
    pub async fn url(&mut self) -> Result<RedisUrl> {
        loop {
            if let Some(url) = self.data.redis_url() {
                return Ok(url);
            }
            if let Ok(error) = timeout(POLL, self.failure()).await {
                return Err(error);
            }
        }
    }

    /// Resolves if the server ends by itself.
    pub async fn failure(&mut self) -> anyhow::Error {
        let status = match self.server.wait().await {
            Ok(status) => status,
            Err(error) => return error.into(),
        };
        let log = self.data.read(LOG).ok().flatten().unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        anyhow!("Redis stopped ({status}). {} ends:\n{last}", self.data.join(LOG).display())
    }

    /// Returns once the server has saved its data and gone.
    pub async fn stop(mut self) -> Result<()> {
        drop(self.lifeline);
        self.server.wait().await?;
        self.data.remove(REDIS_SOCKET)
    }
}

/// The Redis of a `dev` that was just killed may still be saving.
async fn await_earlier_server(data: &DataDir) -> Result<File> {
    let began = std::time::Instant::now();
    while began.elapsed() < EARLIER_SERVER_PATIENCE {
        match data.lock("redis/lock")? {
            Some(lock) => return Ok(lock),
            None => sleep(POLL).await,
        }
    }
    bail!("An earlier Redis still has the data open. Its log is {}.", data.join(LOG).display())
}

fn place_socket(data: &DataDir) -> Result<(PathBuf, Option<TempDir>)> {
    data.remove(REDIS_SOCKET)?;
    let usual = data.path().canonicalize()?.join(REDIS_SOCKET);
    if usual.as_os_str().len() <= LONGEST_SOCKET_PATH {
        return Ok((usual, None));
    }
    // Not TMPDIR, which may be as long.
    let directory = TempDir::with_prefix_in("flumen-", "/tmp")?;
    let socket = directory.path().join(REDIS_SOCKET);
    symlink(&socket, usual)?;
    Ok((socket, Some(directory)))
}
