//! The only code that knows Redis keys and Lua.
//!
//! `link` carries scripts and hints to the right primary. On it stand the three kinds of hash tag:
//! `partition` (workflows and runs), `tenant` (a tenant's own data) and `fleet`. With a
//! history database, the store also moves finished work there, and reads from both.

mod action_queue;
mod batcher;
mod cache;
mod fleet;
mod history;
mod json_size;
mod keys;
mod link;
mod partition;
mod quota;
mod records;
mod settings;
mod tenant;

use std::sync::Arc;
use std::time::Duration;

use flumen_history::History;
use redis::FromRedisValue;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use batcher::Batcher;
pub use fleet::{
    ApiKey, CodeExchange, Grant, GrantRequest, GrantedTokens, Identity, MintedKey, NodeHealth,
    StoreHealth, Tenant, TenantChanges, TenantLoad, WorkerInfo, WorkerReport,
};
pub use flumen_engine::{StepPage, Topic};
pub use flumen_history::{
    AuditEntry, AuditEvent, AuditQuery, FailureGroup, HistoryUrl, LedgerEntry, WriteOrigin,
};
pub use history::{HistoryLag, HistoryStatus};
pub use json_size::{JsonInStrings, parsed_size};
pub(crate) use keys::Tag;
use link::Link;
pub(crate) use link::{Access, Args, Notice, Script, args, script};
pub use link::{RedisUrl, Subscription, Topology};
pub use partition::ListedWorkflow;
pub use partition::{
    Admission, Answered, Backlog, BatchProgress, BatchRecord, BulkRetried, BulkRetry, Called,
    ClaimRequest, Claimed, Clock, Commit, CommitOutcome, Committed, Counts, Dedupe, Delivery,
    DueTick, Erased, Exchange, ExchangeReply, GroupCommits, GroupCommitsReply, HandedOff, Head,
    JOURNAL_MEMORY_FACTOR, Latency, LeaseId, LinkState, Listener, NewRun, OFFER_LASTS, Parent,
    Period, Relayed, RetryMode, RevisionEntry, RunAnswer, RunData, RunFilter, SignalSender,
    SignalTarget, SkippedRun, Stats, StoredRun, SweepReply, TestSetup, Ticket, Transition, Writer,
};
pub use records::{PageRequest, TimeRange};
pub use settings::StoreSettings;
pub use tenant::{
    AccessToken, Acted, Leaderboard, LeaderboardEntry, LeaderboardSummary, LedgerFilter, Member,
    MemberChanges, RequestState, SecretName, StateEntry, StoredConnection, TokenLock, TokenProblem,
    Tokens, WriteOnce, Written, no_such_connection,
};

use flumen_model::crypto::Keyring;
use flumen_model::limits::Limits;
use flumen_model::protocol::{Error, Partition, ProcessId, Result};

/// A process's handle on Redis. Clones share connections, caches and batches.
#[derive(Clone)]
pub struct Store {
    pub(crate) inner: Arc<Inner>,
}

pub(crate) struct Inner {
    pub(crate) partitions: partition::State,
    fleet: fleet::State,
    tenants: tenant::State,
    usage: quota::RecentUsage,
    action_queues: action_queue::Queues,
    history: Option<History>,
    settings: StoreSettings,
    process: ProcessId,
    link: Arc<Link>,
    runtime: Handle,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

impl Store {
    /// Waits for as long as Redis is down. A wrong password or an unsafe Redis is an error.
    pub async fn connect(settings: StoreSettings) -> Result<Self> {
        Self::connect_within(settings, Duration::MAX).await
    }

    /// Like [`Self::connect`], but fails with the cause after `max_wait`. It suits commands that a
    /// person is waiting for.
    pub async fn connect_within(settings: StoreSettings, max_wait: Duration) -> Result<Self> {
        let (link, mut tasks) = Link::open(&settings, max_wait).await?;
        let (fleet, upkeep) = fleet::State::join(&link, &settings, max_wait).await?;
        tasks.push(upkeep);
        let inner = Inner {
            partitions: Default::default(),
            fleet,
            tenants: Default::default(),
            usage: Default::default(),
            action_queues: Default::default(),
            history: settings.history.as_ref().map(History::new),
            settings,
            process: ProcessId::mint(),
            link,
            runtime: Handle::current(),
            _tasks: tasks,
        };
        Ok(Self { inner: Arc::new(inner) })
    }

    pub fn settings(&self) -> &StoreSettings {
        &self.inner.settings
    }

    pub fn limits(&self) -> &Limits {
        &self.inner.settings.limits
    }

    pub fn keyring(&self) -> Result<&Keyring> {
        self.settings().secret_key.as_ref().ok_or_else(|| {
            Error::internal(
                "FLUMEN_SECRET_KEY is not set. Make one with `openssl rand -base64 32` and give \
                 the same to every gateway and worker.",
            )
        })
    }

    pub fn process(&self) -> ProcessId {
        self.inner.process
    }

    /// Whether the Redis that holds `partition` is near its `maxmemory`.
    pub fn memory_pressure(&self, partition: Partition) -> bool {
        self.inner.link.is_nearly_full(Tag::Partition(partition))
    }

    /// Rises whenever a connection was lost, after which Redis may hold older data or none.
    pub fn generation(&self) -> u64 {
        self.inner.link.generation()
    }

    /// Whether every primary answered when last asked, which is every second.
    pub fn is_connected(&self) -> bool {
        self.inner.link.is_connected()
    }

    /// The runtime on which the store was made. It outlives those of the gateway's threads.
    pub(crate) fn runtime(&self) -> &Handle {
        &self.inner.runtime
    }

    /// Runs a script, sending it again across reconnects and failovers. After `UNAVAILABLE`,
    /// which comes within 4 s, it may or may not have run.
    pub(crate) async fn call<T: FromRedisValue>(
        &self,
        script: &'static Script,
        tag: Tag,
        args: &Args,
    ) -> Result<T> {
        // Boxed, or every future that might call Redis would carry room for it.
        Box::pin(self.inner.link.call(script, tag, args)).await
    }

    /// The whole name of one of the tag's keys, for a script to use as it is.
    pub(crate) fn key_of(&self, tag: Tag, name: &str) -> String {
        tag.location(&self.inner.link.key_prefix).prefix + name
    }

    /// Subscribes to the channel `name` under the tag's prefix. `on` must not block.
    pub(crate) fn subscribe(
        &self,
        tag: Tag,
        name: &str,
        on: impl Fn(Notice) + Send + Sync + 'static,
    ) -> Subscription {
        self.inner.link.subscribe(tag, name, Arc::new(on))
    }

    /// Returns how many processes were listening.
    pub(crate) async fn publish(&self, tag: Tag, name: &str, message: &[u8]) -> Result<usize> {
        self.call(script!(Hint, "link/publish"), tag, &args![name, message]).await
    }
}
