//! A PostgreSQL server in a temporary directory, with one database that an ordinary role owns.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use nix::unistd::{Uid, User};
use tempfile::TempDir;

use crate::binary::{bare_command, run};
use crate::database::{COLUMN_SEPARATOR, ROW_SEPARATOR};
use crate::port::Port;
use crate::process::Process;
use crate::wait::DEADLINE;

/// Debian keeps the server's programs off the `PATH`, in a directory for each version.
const DEBIAN_VERSIONS: &str = "/usr/lib/postgresql";
const PASSWORD: &str = "history-password";
/// Tests crash the server but never the machine, so nothing is lost without `fsync`. With `mmap`,
/// a server that is killed leaves nothing in `/dev/shm`.
const SETTINGS: [&str; 4] = [
    "listen_addresses=127.0.0.1",
    "fsync=off",
    "shared_buffers=32MB",
    "dynamic_shared_memory_type=mmap",
];

pub(crate) struct Postgres {
    process: Process,
    pub port: Port,
    directory: TempDir,
    certificate: Option<TempDir>,
}

impl Postgres {
    /// With a certificate, it takes only TLS connections.
    pub async fn start(certificate: Option<TempDir>) -> Self {
        let port = Port::reserve();
        let directory = TempDir::new().expect("a directory for PostgreSQL");
        give_to_server(directory.path());
        let mut initdb = server_command("initdb", directory.path());
        initdb.args(["--no-sync", "--no-locale", "--encoding=UTF8", "--wal-segsize=1"]);
        initdb.args(["--username=postgres", "--auth=trust"]);
        run(initdb).await.ok();

        let mut command = server_command("postgres", directory.path());
        command.args(["-p", &port.number().to_string(), "-k"]).arg(directory.path());
        command.args(SETTINGS.into_iter().flat_map(|setting| ["-c", setting]));
        let data = directory.path().join("data");
        let network_rule = if let Some(certificate) = &certificate {
            for (from, to) in [("cert.pem", "server.crt"), ("key.pem", "server.key")] {
                fs::copy(certificate.path().join(from), data.join(to)).expect("it can be copied");
                give_to_server(&data.join(to));
            }
            command.args(["-c", "ssl=on"]);
            "hostssl flumen flumen 127.0.0.1/32 scram-sha-256"
        } else {
            // SCRAM's thousands of hashes are slow in a debug build, so only the TLS server uses it.
            "host flumen flumen 127.0.0.1/32 password"
        };
        fs::write(data.join("pg_hba.conf"), format!("local all postgres trust\n{network_rule}\n"))
            .expect("it is writable");

        let process = Process::spawn(format!("the PostgreSQL on {}", port.address()), command);
        let mut server = Self { process, port, directory, certificate };
        server.ready(0).await;
        let mut create = server.psql(&format!("CREATE ROLE flumen LOGIN PASSWORD '{PASSWORD}'"));
        create.args(["--command", "CREATE DATABASE flumen OWNER flumen", "--dbname=postgres"]);
        run(create).await.ok();
        server
    }

    pub fn url(&self) -> String {
        let tls = self.certificate.as_ref().map(|directory| {
            format!("?sslmode=verify-full&sslrootcert={}/cert.pem", directory.path().display())
        });
        let address = self.port.address();
        format!("postgres://flumen:{PASSWORD}@{address}/flumen{}", tls.unwrap_or_default())
    }

    /// Runs `sql` as the superuser, over the Unix socket.
    pub fn psql(&self, sql: &str) -> Command {
        let mut psql = bare_command(&program("psql"), &["--no-psqlrc", "--quiet"]);
        psql.args(["--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"])
            .args(["--field-separator", COLUMN_SEPARATOR, "--record-separator", ROW_SEPARATOR])
            .args(["--username=postgres", "--dbname=flumen", "--command", sql])
            .args(["--port", &self.port.number().to_string(), "--host"])
            .arg(self.directory.path());
        psql
    }

    /// SIGQUIT ends every backend at once with no checkpoint, so the next start has to recover.
    /// After SIGKILL, backends would go on for a while, and a System V segment would stay for good.
    pub fn crash(&mut self) {
        if self.process.exit_status().is_none() {
            self.process.signal(Signal::SIGQUIT);
        }
        let began = Instant::now();
        while self.process.exit_status().is_none() && began.elapsed() < DEADLINE {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.process.kill();
    }

    pub async fn restart(&mut self) {
        self.crash();
        let logged = self.process.log().len();
        self.process.respawn();
        self.ready(logged).await;
    }

    async fn ready(&mut self, logged: usize) {
        self.process.logged_after(logged, "ready to accept connections").await;
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

/// The newest of Debian's, or else the one on the `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir(DEBIAN_VERSIONS).into_iter().flatten().flatten();
    let programs = versions.map(|version| version.path().join("bin").join(name));
    programs.filter(|path| path.is_file()).max().unwrap_or_else(|| name.into())
}

fn server_command(name: &str, directory: &Path) -> Command {
    let mut command = bare_command(&program(name), &["-D", "data"]);
    command.current_dir(directory);
    if let Some(user) = unprivileged_user() {
        command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    }
    command
}

fn give_to_server(path: &Path) {
    if let Some(user) = unprivileged_user() {
        nix::unistd::chown(path, Some(user.uid), Some(user.gid)).expect("root can give it away");
    }
}

/// PostgreSQL refuses to run as root. `None` if the tests are not root.
fn unprivileged_user() -> Option<User> {
    let nobody = || User::from_name("nobody").ok().flatten().expect("there is a user `nobody`");
    Uid::effective().is_root().then(nobody)
}
