//! A worker's one round trip with a partition: commit, then claim.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::commit::LeaseToken;
use super::route::Route;
use super::run_hash::{Fields, Standing};
use super::waiters::Listener;
use super::{Commit, FORMAT, Hold, StoredRun, Writer, decode, encode, parse};
use crate::{Args, Store, args, script};
use flumen_model::protocol::{Partition, Result, Revision, RunStatus, TenantId, WorkflowId};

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
    pub hold: Hold,
    pub tenant: TenantId,
    pub workflow: WorkflowId,
    pub revision: Revision,
    fields: Fields,
}

impl Claimed {
    pub fn writer(&self) -> Writer {
        Writer {
            hold: self.hold.clone(),
            chunks: self.fields.chunk_count(),
            last_written: None,
            run_bytes: self.recorded_bytes(),
        }
    }

    pub fn recorded_bytes(&self) -> usize {
        self.fields.payload_bytes()
    }

    /// Left to the run's own task, so that a large run holds up no other.
    pub fn parse(self) -> Result<StoredRun> {
        let Self { hold: Hold { run: id, order, .. }, workflow, revision, .. } = self;
        self.fields.parse(Standing { id, workflow, revision, status: RunStatus::Running, order })
    }
}

/// One that cannot be read lapses and is failed in the end, without costing the others.
fn read_claims(texts: &[String], token: LeaseToken) -> Vec<Claimed> {
    let mut claims = Vec::with_capacity(texts.len());
    for text in texts {
        match read_claim(text, token, claims.last()) {
            Ok(claimed) => claims.push(claimed),
            Err(error) => tracing::error!(%error, "cannot take up a run"),
        }
    }
    claims
}

fn read_claim(text: &str, token: LeaseToken, neighbour: Option<&Claimed>) -> Result<Claimed> {
    let mut lines = text.split('\n');
    let [tenant, order, id] = [(); 3].map(|()| lines.next_back().unwrap_or_default());
    let fields = Fields::sort(lines);
    let (route, workflow, revision) = match neighbour {
        Some(last) if *last.hold.route == fields.route => {
            (Arc::clone(&last.hold.route), last.workflow, last.revision)
        }
        _ => {
            let Route { workflow, revision, .. } = decode(&fields.route)?;
            (fields.route.as_str().into(), workflow, revision)
        }
    };
    let hold = Hold { run: parse(id)?, token, route, order: parse(order)? };
    Ok(Claimed { hold, tenant: parse(tenant)?, workflow, revision, fields })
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
        commits.for_each(|commit| commit.write(&mut args));
        Exchange { partition, token, args }
    }

    pub async fn exchange(&self, exchange: &Exchange) -> Result<Exchanged> {
        let script = script!(Finish, "partition/exchange");
        let reply: (u64, u64, bool, bool, String, Vec<String>) =
            self.call(script, exchange.partition.into(), &exchange.args).await?;
        let (now_ms, timer, has_claimable_runs, is_suspect, verdicts, claims) = reply;
        Ok(Exchanged {
            now_ms,
            soonest_timer: (timer > 0).then(|| Duration::from_millis(timer.saturating_sub(now_ms))),
            has_claimable_runs,
            is_suspect,
            accepted: verdicts.bytes().map(|verdict| verdict == b'1').collect(),
            claimed: read_claims(&claims, exchange.token),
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
