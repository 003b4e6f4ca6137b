//! The history database, and how far behind it is. `partition::history` moves runs there, and
//! `tenant::logs` the ledger and the audit log.

use std::time::Duration;

use flumen_history::History;
use flumen_model::duration::millis;
use flumen_model::protocol::Result;
use futures::future::try_join_all;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Args, Store, Tag, script};

/// Work that a worker has taken to write is left to it for this many leases.
const LEASES_TO_WRITE: u64 = 3;

/// What Redis holds that the database is still to get.
pub struct HistoryLag {
    pub runs: u64,
    /// Of the oldest run or entry of a log.
    pub age: Duration,
    has_writers: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryStatus {
    /// Whether the database answers this process.
    pub connected: bool,
    /// Finished runs that are still to be written. Null while Redis is out of reach.
    pub backlog_runs: Option<u64>,
    /// How long the oldest run or entry of a log has waited to be written.
    pub lag_ms: Option<u64>,
    pub error: Option<String>,
}

impl Store {
    pub fn has_history(&self) -> bool {
        self.inner.history.is_some()
    }

    pub(crate) fn history(&self) -> Option<&History> {
        self.inner.history.as_ref()
    }

    pub(crate) fn time_to_write_ms(&self) -> u64 {
        self.settings().lease.millis() * LEASES_TO_WRITE
    }

    pub async fn is_history_reachable(&self) -> bool {
        let Some(history) = self.history() else { return false };
        history.check().await.is_ok()
    }

    pub async fn history_lag(&self) -> Result<HistoryLag> {
        let none = Args::default();
        let of_runs = try_join_all(self.partitions().map(|partition| {
            let script = script!(Read, "partition/archive/read_lag");
            self.call::<(u64, u64, bool)>(script, partition.into(), &none)
        }));
        let of_logs = self.call(script!(Read, "fleet/read_log_lag"), Tag::Fleet, &none);
        let (of_runs, logs_ms) = futures::try_join!(of_runs, of_logs)?;
        Ok(HistoryLag {
            runs: of_runs.iter().map(|(runs, ..)| runs).sum(),
            age: Duration::from_millis(
                of_runs.iter().map(|(_, ms, _)| *ms).fold(logs_ms, u64::max),
            ),
            has_writers: of_runs.iter().any(|(.., has_writers)| *has_writers),
        })
    }

    /// `None` without a history database.
    pub async fn history_status(&self) -> Option<HistoryStatus> {
        let (checked, lag) = tokio::join!(self.history()?.check(), self.history_lag());
        let lag = lag.ok();
        let no_writers = lag.as_ref().filter(|lag| !lag.has_writers);
        Some(HistoryStatus {
            connected: checked.is_ok(),
            backlog_runs: lag.as_ref().map(|lag| lag.runs),
            lag_ms: lag.as_ref().map(|lag| millis(lag.age)),
            error: checked.err().or(no_writers.map(|_| "no worker has FLUMEN_HISTORY".into())),
        })
    }
}
