//! Counts of runs: for a workflow, a batch and the fleet.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::{Args, Store, args, script};
use flumen_engine::timestamp;
use flumen_model::crypto::fingerprint;
use flumen_model::duration::millis;
use flumen_model::protocol::Result;
use flumen_model::workflow::Workflow;

const LONGEST_WAIT_FOR_HISTORY: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    pub queued: u64,
    pub running: u64,
    pub waiting: u64,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
}

impl Counts {
    pub fn unfinished(&self) -> u64 {
        self.queued + self.running + self.waiting
    }

    pub fn finished(&self) -> u64 {
        self.succeeded + self.failed + self.cancelled
    }

    fn read(counts: &HashMap<String, i64>) -> Self {
        let count = |status| count_of(counts, status);
        Self {
            queued: count("queued"),
            running: count("running"),
            waiting: count("waiting"),
            succeeded: count("succeeded"),
            failed: count("failed"),
            cancelled: count("cancelled"),
        }
    }
}

fn count_of(counts: &HashMap<String, i64>, name: &str) -> u64 {
    counts.get(name).and_then(|count| u64::try_from(*count).ok()).unwrap_or(0)
}

/// Finished runs are counted since the workflow was made, tests aside.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Stats {
    #[serde(flatten)]
    pub counts: Counts,
    /// The kept failures that have not been retried or dismissed. Null while the history database
    /// is unavailable.
    #[serde(default)]
    pub unresolved: Option<u64>,
    /// The failures after which a retry has succeeded.
    #[serde(default)]
    pub repaired: u64,
    /// How long the oldest run that has not started has waited.
    pub oldest_wait_ms: u64,
    /// From acceptance to the end, over the last 200 succeeded runs.
    pub latency: Option<Latency>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    pub p50_ms: u64,
    pub p95_ms: u64,
    pub p99_ms: u64,
}

/// The kept runs that were accepted in one period.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Period {
    #[schemars(with = "String")]
    pub start: Timestamp,
    pub succeeded: u64,
    pub failed: u64,
    pub cancelled: u64,
}

/// Each record counts once, by its newest run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BatchProgress {
    pub batch_id: String,
    pub counts: Counts,
    /// When its dedupe window ends, and with it `?redo=failed`.
    #[schemars(with = "Option<String>")]
    pub redo_until: Option<Timestamp>,
}

/// The runs that another worker could start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    pub queued: u64,
    pub oldest: Duration,
}

impl Store {
    pub async fn stats(&self, workflow: &Workflow) -> Result<Stats> {
        let (tag, args) = (workflow.id.partition().into(), args![workflow.id.to_string()]);
        let (totals, oldest_wait_ms, mut latencies): (HashMap<String, i64>, i64, Vec<u64>) =
            self.call(script!(Read, "partition/read_stats"), tag, &args).await?;
        let counts = Counts::read(&totals);
        let mut unresolved = Some(count_of(&totals, "unresolved"));
        if self.has_history() {
            let adding = self.add_archived_stats(
                workflow,
                &counts,
                count_of(&totals, "unresolved"),
                &mut latencies,
            );
            // The other counts matter most during an outage, so they do not wait for its end.
            unresolved = timeout(LONGEST_WAIT_FOR_HISTORY, adding).await.ok().and_then(Result::ok);
        }
        latencies.sort_unstable();
        let percentile = |percent: usize| latencies[(latencies.len() * percent).div_ceil(100) - 1];
        let latency = (!latencies.is_empty()).then(|| Latency {
            p50_ms: percentile(50),
            p95_ms: percentile(95),
            p99_ms: percentile(99),
        });
        Ok(Stats {
            unresolved,
            repaired: count_of(&totals, "repaired").min(counts.failed),
            counts,
            oldest_wait_ms: oldest_wait_ms.max(0).unsigned_abs(),
            latency,
        })
    }

    /// The last `count` periods, oldest first.
    pub async fn timeline(
        &self,
        workflow: &Workflow,
        period: Duration,
        count: u8,
    ) -> Result<Vec<Period>> {
        let args = args![workflow.id.to_string(), millis(period).max(1), count];
        let counts: Vec<(u64, u64, u64, u64)> = self
            .call(script!(Read, "partition/read_timeline"), workflow.id.partition().into(), &args)
            .await?;
        let read = |(start, succeeded, failed, cancelled)| Period {
            start: timestamp(start),
            succeeded,
            failed,
            cancelled,
        };
        let mut periods: Vec<_> = counts.into_iter().map(read).collect();
        self.add_archived_periods(workflow, period, &mut periods).await?;
        Ok(periods)
    }

    pub async fn batch(
        &self,
        workflow: &Workflow,
        batch_id: &str,
    ) -> Result<Option<BatchProgress>> {
        let args = args![workflow.id.to_string(), fingerprint(&[batch_id])];
        let counts: HashMap<String, i64> = self
            .call(script!(Read, "partition/read_batch"), workflow.id.partition().into(), &args)
            .await?;
        Ok((!counts.is_empty()).then(|| BatchProgress {
            batch_id: batch_id.to_owned(),
            counts: Counts::read(&counts),
            redo_until: counts.get("redoUntil").map(|at| timestamp(at.unsigned_abs())),
        }))
    }

    pub async fn backlog(&self) -> Result<Backlog> {
        let args = Args::default();
        let reads = self.partitions().map(|partition| {
            self.call(script!(Read, "partition/read_backlog"), partition.into(), &args)
        });
        let add = |sum: Backlog, (queued, oldest_ms): (u64, u64)| Backlog {
            queued: sum.queued + queued,
            oldest: sum.oldest.max(Duration::from_millis(oldest_ms)),
        };
        Ok(try_join_all(reads).await?.into_iter().fold(Backlog::default(), add))
    }
}
