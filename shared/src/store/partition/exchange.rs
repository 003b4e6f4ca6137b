//! A worker's one round trip with a partition: commit, then claim.

use std::collections::HashMap;
use std::time::Duration;

use super::run_hash::{Fields, RunState};
use super::waiters::Listener;
use super::{FORMAT, Outcome, StoredRun, encode, parse};
use crate::protocol::{Partition, Result, Revision, RunId, TenantId, WorkflowId};
use crate::store::{Args, Store, args};

/// Random, because a counter would repeat after a failover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeaseToken([u8; 16]);

impl LeaseToken {
    fn mint() -> Self {
        let mut text = [0; 16];
        hex::encode_to_slice(rand::random::<[u8; 8]>(), &mut text).expect("the sizes match");
        Self(text)
    }
}

pub struct Commit {
    pub run: RunId,
    pub token: LeaseToken,
    /// How many chunks the journal must have for this one to be added.
    pub chunks_before: usize,
    /// A JSON list of entries, or nothing.
    pub chunk: String,
    pub transition: Transition,
}

/// What becomes of the run, already in the form that the script takes.
pub struct Transition {
    kind: &'static str,
    values: [String; 3],
}

impl Transition {
    /// It goes on under a renewed lease.
    pub const PROGRESS: Self = Self { kind: "progress", values: [const { String::new() }; 3] };

    /// It sleeps until `wake_at_ms`, or until it has more signals than it has seen. A time that
    /// has passed hands it back for any worker to take up.
    pub fn park(wake_at_ms: u64, signals_seen: usize) -> Self {
        Self {
            kind: "park",
            values: [wake_at_ms.to_string(), signals_seen.to_string(), String::new()],
        }
    }

    pub fn finish(outcome: Outcome) -> Self {
        let error_code = outcome.error.as_ref().map(|error| error.code.to_string());
        let kind = if error_code.is_some() { "failed" } else { "succeeded" };
        let (result, spilled) = outcome.store();
        Self { kind, values: [result, spilled, error_code.unwrap_or_default()] }
    }

    pub fn keeps_lease(&self) -> bool {
        self.kind == Self::PROGRESS.kind
    }
}

impl Commit {
    pub fn bytes(&self) -> usize {
        self.chunk.len() + self.transition.values.iter().map(String::len).sum::<usize>()
    }
}

/// What a worker has room for.
pub struct Appetite<'a> {
    pub wanted: usize,
    pub free_slots: usize,
    pub takes_suspect: bool,
    /// The runs of this partition that it holds.
    pub held: &'a HashMap<TenantId, usize>,
}

/// A call that is ready to go. Sending it again repeats no write and gives the same claims.
pub struct Exchange {
    partition: Partition,
    token: LeaseToken,
    args: Args,
}

pub struct Exchanged {
    /// By Redis's clock, as the leases that this call gave or renewed began.
    pub now_ms: u64,
    pub soonest_timer: Option<Duration>,
    pub has_claimable_runs: bool,
    /// The one claimed run is suspected of killing workers.
    pub is_suspect: bool,
    /// For each commit, whether its token still held.
    pub accepted: Vec<bool>,
    pub claimed: Vec<Claimed>,
}

pub struct Claimed {
    pub id: RunId,
    pub tenant: TenantId,
    pub token: LeaseToken,
    state: RunState,
    fields: Fields,
}

impl Claimed {
    pub fn workflow(&self) -> WorkflowId {
        self.state.workflow
    }

    pub fn revision(&self) -> Revision {
        self.state.revision
    }

    pub fn chunks(&self) -> usize {
        self.state.chunks
    }

    pub fn recorded_bytes(&self) -> usize {
        self.state.bytes
    }

    /// When it was first claimed, unless that is now.
    pub fn started_at_ms(&self) -> Option<u64> {
        self.state.started_at
    }

    /// Left to the run's own task, so that a large run holds up no other.
    pub fn parse(self) -> Result<StoredRun> {
        self.fields.parse(self.id, &self.state)
    }
}

impl Store {
    pub fn prepare_exchange<'a>(
        &self,
        partition: Partition,
        commits: impl Iterator<Item = &'a Commit>,
        appetite: &Appetite<'_>,
    ) -> Exchange {
        let token = LeaseToken::mint();
        // Small holdings limit nobody, and there may be hundreds of them.
        let held: HashMap<_, _> =
            appetite.held.iter().filter(|(_, held)| **held > appetite.free_slots).collect();
        let mut args =
            args![self.process().to_string(), &token.0[..], self.settings().lease.millis(), FORMAT];
        args.push(appetite.wanted)
            .push(appetite.free_slots)
            .push(appetite.takes_suspect)
            .push(encode(&held));
        for Commit { run, token, chunks_before, chunk, transition } in commits {
            args.push(run.to_string())
                .push(&token.0[..])
                .push(chunks_before)
                .push(transition.kind)
                .push(chunk);
            args.push(&transition.values[..]);
        }
        Exchange { partition, token, args }
    }

    pub async fn exchange(&self, exchange: &Exchange) -> Result<Exchanged> {
        type RawClaim = (String, String, Vec<String>);
        let script = script!(Finish, "exchange", "changes", "lanes", "finish", "claim");
        let (now_ms, timer, has_claimable_runs, is_suspect, verdicts, claims): (
            u64,
            u64,
            _,
            _,
            String,
            Vec<RawClaim>,
        ) = self.call(script, exchange.partition.into(), &exchange.args).await?;
        let read = |(id, tenant, flat): RawClaim| -> Result<_> {
            let fields = Fields::sort(flat);
            Ok(Claimed {
                id: parse(&id)?,
                tenant: parse(&tenant)?,
                token: exchange.token,
                state: fields.state()?,
                fields,
            })
        };
        // One that cannot be read lapses and is failed in the end, without costing the others.
        let readable = |claim| {
            read(claim).inspect_err(|error| tracing::error!(%error, "cannot take up a run")).ok()
        };
        Ok(Exchanged {
            now_ms,
            soonest_timer: (timer > 0).then(|| Duration::from_millis(timer.saturating_sub(now_ms))),
            has_claimable_runs,
            is_suspect,
            accepted: verdicts.bytes().map(|verdict| verdict == b'1').collect(),
            claimed: claims.into_iter().filter_map(readable).collect(),
        })
    }

    /// Calls `on` when the partition gets claimable runs.
    pub fn watch_for_work(
        &self,
        partition: Partition,
        on: impl Fn() + Send + Sync + 'static,
    ) -> Listener {
        Listener::start(self, partition.into(), "work", move |_| on())
    }
}
