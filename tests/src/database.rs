//! A test's own history database.
//!
//! `FLUMEN_TEST_HISTORY` (`sqlite` or `postgres`) gives one to every fleet that did not choose.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::binary::run;
use crate::certificate::make_certificate;
use crate::postgres::Postgres;
use crate::wait::DEADLINE;

/// ASCII's own separators, so that a value may hold commas and line breaks.
pub(crate) const COLUMN_SEPARATOR: &str = "\x1f";
pub(crate) const ROW_SEPARATOR: &str = "\x1e";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DatabaseKind {
    Sqlite,
    Postgres,
}

impl DatabaseKind {
    /// The kind that `FLUMEN_TEST_HISTORY` names.
    pub fn chosen() -> Option<Self> {
        match std::env::var("FLUMEN_TEST_HISTORY").unwrap_or_default().as_str() {
            "" => None,
            "sqlite" => Some(Self::Sqlite),
            "postgres" => Some(Self::Postgres),
            other => panic!("FLUMEN_TEST_HISTORY is {other}, not sqlite or postgres"),
        }
    }
}

/// What `FLUMEN_HISTORY` points at. It starts with no tables.
pub struct Database {
    pub url: String,
    pub kind: DatabaseKind,
    backend: Backend,
}

enum Backend {
    Sqlite { file: PathBuf, _directory: TempDir },
    Postgres(Box<Postgres>),
}

impl Database {
    pub async fn start(kind: DatabaseKind) -> Self {
        match kind {
            DatabaseKind::Sqlite => {
                let directory = TempDir::new().expect("a directory for SQLite");
                let file = directory.path().join("history.db");
                let url = format!("sqlite:{}", file.display());
                Self { url, kind, backend: Backend::Sqlite { file, _directory: directory } }
            }
            DatabaseKind::Postgres => Self::on(Postgres::start(None).await),
        }
    }

    /// A PostgreSQL that refuses plain connections. The URL asks for its certificate to be checked.
    pub async fn start_with_tls() -> Self {
        Self::on(Postgres::start(Some(make_certificate().await)).await)
    }

    fn on(server: Postgres) -> Self {
        let (url, kind) = (server.url(), DatabaseKind::Postgres);
        Self { url, kind, backend: Backend::Postgres(Box::new(server)) }
    }

    /// The rows of one statement, as `psql` or `sqlite3` prints them. NULL is an empty text.
    pub async fn query(&self, sql: &str) -> Vec<Vec<String>> {
        let command = match &self.backend {
            Backend::Sqlite { file, .. } => {
                let mut sqlite = Command::new("sqlite3");
                sqlite
                    .args(["-batch", "-bail", "-init", "/dev/null", "-list"])
                    .args(["-separator", COLUMN_SEPARATOR, "-newline", ROW_SEPARATOR])
                    .args(["-cmd", &format!(".timeout {}", DEADLINE.as_millis())])
                    .arg(file)
                    .arg(sql);
                sqlite
            }
            Backend::Postgres(server) => server.psql(sql),
        };
        let output = run(command).await;
        assert_eq!(output.code, Some(0), "the database refused {sql}: {}", output.stderr);
        let last_separator = if self.kind == DatabaseKind::Postgres { "\n" } else { ROW_SEPARATOR };
        let Some(rows) = output.stdout.strip_suffix(last_separator) else {
            return Vec::new();
        };
        let columns = |row: &str| row.split(COLUMN_SEPARATOR).map(Into::into).collect();
        rows.split(ROW_SEPARATOR).map(columns).collect()
    }

    /// `SELECT count(*) FROM` and then this, such as `flumen_runs WHERE status = 'failed'`.
    pub async fn count(&self, from_where: &str) -> u64 {
        let rows = self.query(&format!("SELECT count(*) FROM {from_where}")).await;
        rows[0][0].parse().expect("a count is a number")
    }

    /// Crashes PostgreSQL, and returns once all of its processes are gone.
    pub fn kill(&mut self) {
        self.server_mut().crash();
    }

    /// Crashes PostgreSQL if it runs, and starts it on the same port with its data.
    pub async fn restart(&mut self) {
        self.server_mut().restart().await;
    }

    /// Ends every connection that Flumen has to PostgreSQL.
    pub async fn cut_connections(&self) {
        self.query(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
             WHERE backend_type = 'client backend' AND client_addr IS NOT NULL",
        )
        .await;
    }

    /// `None` for SQLite.
    pub(crate) fn port(&self) -> Option<u16> {
        match &self.backend {
            Backend::Postgres(server) => Some(server.port.number()),
            Backend::Sqlite { .. } => None,
        }
    }

    fn server_mut(&mut self) -> &mut Postgres {
        match &mut self.backend {
            Backend::Postgres(server) => server,
            Backend::Sqlite { .. } => panic!("SQLite has no server to stop or start"),
        }
    }
}
