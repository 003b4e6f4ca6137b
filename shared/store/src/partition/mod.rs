//! Workflows, runs, queues and timers. `lua/includes/keys.lua` lists a partition's keys.

mod admission;
mod changes;
mod children;
mod claims;
mod clock;
mod commands;
mod commit;
mod directory;
mod event;
mod exchange;
mod failure_reports;
mod fair_cache;
mod flow_keys;
mod format;
mod group_commits;
mod hand_off;
mod history;
mod intake;
mod large_runs;
mod lineage;
mod outcome;
mod packed;
mod relay;
mod responses;
mod results;
mod retries;
mod retry_preparation;
mod run_data;
mod run_hash;
mod run_meta;
mod run_reader;
mod runs;
mod search_values;
mod signals;
mod stats;
mod timers;
mod topics;
mod waiters;
mod workflows;

use std::str::FromStr;

pub use changes::{Committed, RevisionEntry};
pub use children::Called;
pub use claims::Claimed;
pub use clock::Clock;
pub use commands::Delivery;
pub use commit::{Commit, LeaseId, Transition, Writer};
pub use event::{BatchRecord, Dedupe, NewRun};
pub use exchange::{ClaimRequest, CommitOutcome, Exchange, ExchangeReply};
pub(crate) use format::{FIRST_FORMAT, NEWEST_FORMAT};
pub use group_commits::{GroupCommits, GroupCommitsReply, OFFER_LASTS};
pub use hand_off::HandedOff;
pub use history::{Erased, RunFilter};
pub use intake::Admission;
pub use large_runs::JOURNAL_MEMORY_FACTOR;
pub use lineage::Parent;
pub use relay::Relayed;
pub use responses::RunAnswer;
pub use results::Ticket;
pub use retries::{BulkRetried, BulkRetry, SkippedRun};
pub use retry_preparation::RetryMode;
pub use run_data::RunData;
pub use run_hash::{Head, StoredRun, TestSetup};
pub use signals::{Answered, LinkState, SignalTarget};
pub use stats::{Backlog, BatchProgress, Counts, Latency, Period, Stats};
pub use timers::{DueTick, SweepReply};
pub use topics::SignalSender;
pub use waiters::Listener;
pub use workflows::ListedWorkflow;

use super::records::{decode, encode, unreadable};
use super::{Store, Tag};
use flumen_model::protocol::{Error, Partition, Result};

#[derive(Default)]
pub(crate) struct State {
    workflows: workflows::Cache,
    large_runs: large_runs::State,
    intake: intake::State,
    results: results::Inbox,
    replies: commands::Inbox,
    topic_partitions: topics::Partitions,
    stored_revisions: history::StoredRevisions,
}

impl Store {
    pub fn partitions(&self) -> impl Iterator<Item = Partition> + use<> {
        (0..=u8::MAX).take(self.partition_count().into()).map(Partition)
    }
}

impl From<Partition> for Tag {
    fn from(partition: Partition) -> Self {
        Self::Partition(partition)
    }
}

/// A value for each partition, made on first use.
struct PerPartition<T>(Box<[std::sync::OnceLock<T>]>);

impl<T> PerPartition<T> {
    fn get(&self, partition: Partition, make: impl FnOnce() -> T) -> &T {
        self.0[usize::from(partition.0)].get_or_init(make)
    }
}

impl<T> Default for PerPartition<T> {
    fn default() -> Self {
        Self((0..=u8::MAX).map(|_| Default::default()).collect())
    }
}

fn parse<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| unreadable::<T>())
}

/// Reads a cursor that is a position in a sorted set.
fn position(cursor: Option<&str>, start: &str) -> Result<String> {
    match cursor.map(str::parse::<u64>) {
        None => Ok(start.to_owned()),
        Some(Ok(position)) => Ok(position.to_string()),
        Some(Err(_)) => Err(Error::bad_cursor()),
    }
}
