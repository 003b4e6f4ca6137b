//! Reaching the database. A process starts and runs go on without it, so it connects on first use.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use flumen_budget::Budget;
use flumen_model::protocol::{Error, ErrorCode, Result, TenantId};
use flumen_telemetry::metrics::register;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions, Executor, PgPool, Postgres, SqlitePool};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::connection::{Connection, DriverConnection};
use crate::sql::SqlResult;
use crate::{HistoryUrl, schema};

const READERS: u32 = 8;
const POSTGRES_WRITERS: u32 = 4;
const CONNECT_TIME: Duration = Duration::from_secs(2);
const READ_TIME: Duration = Duration::from_secs(10);
const WRITE_TIME: Duration = Duration::from_secs(60);
/// After a failure to connect, reads fail at once for this long, so that they do not pile up.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);

/// A plan that was made while the tables were empty must not be kept. A page must come from the index
/// that gives its order: PostgreSQL expects few rows to pass a filter, and would read and sort them
/// all. A frozen worker must not hold its locks for ever.
const POSTGRES_SETTINGS: &str = "SET plan_cache_mode = force_custom_plan; SET jit = off; \
    SET enable_sort = off; SET enable_material = off; SET max_parallel_workers_per_gather = 0; \
    SET idle_in_transaction_session_timeout = '30s'; SET client_min_messages = warning";

static ERRORS: LazyLock<Counter> = LazyLock::new(|| {
    register(
        "flumen_history_errors",
        "Reads and writes of the history that failed",
        Counter::default(),
    )
});

/// A process's handle on the history database. Clones share connections.
#[derive(Clone)]
pub struct History(Arc<Inner>);

struct Inner {
    readers: Pool,
    writers: Pool,
    /// One tenant's slow searches leave connections for the others.
    read_turns: Budget<TenantId>,
    schema: OnceCell<()>,
    unreachable_at: Mutex<Option<Instant>>,
    /// Why the last call failed, if it did.
    fault: Mutex<Option<String>>,
}

enum Pool {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

impl History {
    pub fn new(url: &HistoryUrl) -> Self {
        LazyLock::force(&ERRORS);
        let (readers, writers) = match url {
            HistoryUrl::Postgres(options) => (
                Pool::postgres(options, READERS, "SET statement_timeout = '10s'"),
                Pool::postgres(options, POSTGRES_WRITERS, "SET statement_timeout = '60s'"),
            ),
            HistoryUrl::Sqlite(path) => {
                let options = SqliteConnectOptions::new()
                    .filename(path)
                    .create_if_missing(true)
                    .journal_mode(SqliteJournalMode::Wal)
                    // A run leaves Redis as soon as its row is committed.
                    .synchronous(SqliteSynchronous::Full)
                    .busy_timeout(WRITE_TIME)
                    .disable_statement_logging();
                // Most pages of an index change in every batch, so checkpoints are made rarely.
                let writing = (options.clone().pragma("secure_delete", "on"))
                    .pragma("cache_size", "-65536")
                    .pragma("wal_autocheckpoint", "32768")
                    .pragma("journal_size_limit", "268435456");
                (Pool::sqlite(options, READERS), Pool::sqlite(writing, 1))
            }
        };
        Self(Arc::new(Inner {
            readers,
            writers,
            read_turns: Budget::new("history_reads", READERS as usize),
            schema: OnceCell::new(),
            unreachable_at: Mutex::new(None),
            fault: Mutex::new(None),
        }))
    }

    /// Fails unless the database answers. The error gives the cause, so it is for operators only.
    pub async fn check(&self) -> Result<(), String> {
        let asking = async |connection: &mut Connection| connection.script("SELECT 1").await;
        let answered = self.call(&self.0.readers, CONNECT_TIME, asking).await;
        answered.map_err(|error| self.0.fault.lock().clone().unwrap_or(error.message))
    }

    pub(crate) async fn read<T>(
        &self,
        tenant: TenantId,
        work: impl AsyncFnOnce(&mut Connection) -> SqlResult<T>,
    ) -> Result<T> {
        let turn = timeout(READ_TIME, self.0.read_turns.acquire(tenant, 1)).await;
        let _turn = turn.map_err(|_| unavailable())?;
        if self.0.unreachable_at.lock().is_some_and(|at| at.elapsed() < PAUSE_AFTER_FAILURE) {
            return Err(unavailable());
        }
        self.call(&self.0.readers, READ_TIME, work).await
    }

    /// The work is one transaction.
    pub(crate) async fn write<T>(
        &self,
        work: impl AsyncFnOnce(&mut Connection) -> SqlResult<T>,
    ) -> Result<T> {
        let transaction = async |connection: &mut Connection| {
            connection.begin().await?;
            let result = work(connection).await?;
            connection.commit().await?;
            Ok(result)
        };
        self.call(&self.0.writers, WRITE_TIME, transaction).await
    }

    async fn call<T>(
        &self,
        pool: &Pool,
        time: Duration,
        work: impl AsyncFnOnce(&mut Connection) -> SqlResult<T>,
    ) -> Result<T> {
        let connected = pool.connect().await;
        *self.0.unreachable_at.lock() = connected.is_err().then(Instant::now);
        let working = async {
            let mut connection = connected?;
            self.0.schema.get_or_try_init(|| schema::migrate(&mut connection)).await?;
            let result = work(&mut connection).await?;
            connection.is_in_use = false;
            SqlResult::Ok(result)
        };
        let fault = match timeout(time, Box::pin(working)).await {
            Ok(Ok(result)) => {
                if self.0.fault.lock().take().is_some() {
                    tracing::info!("the history database answers again");
                }
                return Ok(result);
            }
            Ok(Err(sqlx::Error::PoolTimedOut)) => "it takes no connection".to_owned(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("it gave no answer in {time:?}"),
        };
        ERRORS.inc();
        if self.0.fault.lock().replace(fault.clone()).as_ref() != Some(&fault) {
            tracing::error!(cause = fault, "cannot use the history database");
        }
        Err(unavailable())
    }
}

/// The cause is logged and not sent, since it may name the database's host or user.
fn unavailable() -> Error {
    let message = "The history database is unavailable or too slow, and this needs it. Runs go on, \
                   and nothing is lost. Try again shortly.";
    Error::new(ErrorCode::Unavailable, message).retry_after(Duration::from_secs(2))
}

impl Pool {
    fn postgres(options: &PgConnectOptions, size: u32, own_settings: &'static str) -> Self {
        let pool =
            PoolOptions::<Postgres>::new().max_connections(size).acquire_timeout(CONNECT_TIME);
        let pool = pool.after_connect(move |connection, _| {
            Box::pin(async move {
                connection.execute(POSTGRES_SETTINGS).await?;
                connection.execute(own_settings).await.map(drop)
            })
        });
        let options = options.clone().application_name("flumen").disable_statement_logging();
        Self::Postgres(pool.connect_lazy_with(options))
    }

    fn sqlite(options: SqliteConnectOptions, size: u32) -> Self {
        let pool = PoolOptions::new().max_connections(size).acquire_timeout(WRITE_TIME);
        Self::Sqlite(pool.test_before_acquire(false).connect_lazy_with(options))
    }

    async fn connect(&self) -> SqlResult<Connection> {
        Ok(Connection::new(match self {
            Self::Postgres(pool) => DriverConnection::Postgres(pool.acquire().await?),
            Self::Sqlite(pool) => DriverConnection::Sqlite(pool.acquire().await?),
        }))
    }
}
