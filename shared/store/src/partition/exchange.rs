//! A worker's one round trip with a partition: commit, then claim.

use std::time::Duration;

use foldhash::HashMap;

use super::claims::Claims;
use super::commit::LeaseToken;
use super::timers::due_in;
use super::waiters::Listener;
use super::{Claimed, Commit, NEWEST_FORMAT, encode};
use crate::{Args, Store, args, script};
use flumen_model::protocol::{Partition, Result, TenantId};

/// The runs that are leased alone, their large triggers, and the token, members and texts of the group.
type ClaimedTexts = (Vec<String>, Vec<String>, String, String, Vec<String>);

/// How many runs a worker wants to claim, and what it holds already.
pub struct ClaimRequest<'a> {
    pub wanted: usize,
    pub free_slots: usize,
    /// How many runs the worker holds that are suspected of killing workers.
    pub suspects_held: usize,
    /// How many it may hold, or 0 to claim none.
    pub suspects_allowed: usize,
    /// How many of this partition's runs the worker holds for each tenant.
    pub held: &'a HashMap<TenantId, usize>,
    /// The tenants whose runs it cannot take now.
    pub passed_over: &'a [TenantId],
}

/// A call that is ready to go. Sending it again repeats no write and gives the same claims.
pub struct Exchange {
    partition: Partition,
    token: LeaseToken,
    args: Args,
}

pub struct ExchangeReply {
    /// Redis's time during the call. The leases that it granted or renewed start then.
    pub now_ms: u64,
    pub soonest_timer: Option<Duration>,
    pub has_claimable_runs: bool,
    /// How many of the first claimed runs are suspects.
    pub suspects: usize,
    /// The most suspects that the worker may hold with those.
    pub suspects_allowed: usize,
    pub outcomes: Vec<CommitOutcome>,
    pub claimed: Vec<Claimed>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommitOutcome {
    Accepted,
    /// It was accepted beyond the quota, and the tenant's other runs wait until this one ends.
    Overdrawn,
    LeaseLost,
    /// The tenant is over its quota. The lease is renewed, and the commit may be sent again.
    NoRoom,
}

impl Store {
    pub fn prepare_exchange<'a>(
        &self,
        partition: Partition,
        commits: impl Iterator<Item = &'a Commit>,
        claim_request: &ClaimRequest<'_>,
    ) -> Exchange {
        let token = LeaseToken::mint();
        // The per-tenant limit matters only for tenants that hold many runs, and there may be
        // hundreds that hold few.
        let held: HashMap<_, _> = claim_request
            .held
            .iter()
            .filter(|(_, held)| **held > claim_request.free_slots)
            .chain(claim_request.passed_over.iter().map(|tenant| (tenant, &usize::MAX)))
            .collect();
        let mut args = args![
            self.process().to_string(),
            &token.0[..],
            self.settings().lease.millis(),
            NEWEST_FORMAT
        ];
        args.push(claim_request.wanted)
            .push(claim_request.free_slots)
            .push(claim_request.suspects_held)
            .push(claim_request.suspects_allowed)
            .push(encode(&held));
        commits.for_each(|commit| commit.write(&mut args));
        Exchange { partition, token, args }
    }

    pub async fn exchange(&self, exchange: &Exchange) -> Result<ExchangeReply> {
        let script = script!(Finish, "partition/exchange");
        let reply: (u64, u64, bool, usize, usize, String, ClaimedTexts) =
            self.call(script, exchange.partition.into(), &exchange.args).await?;
        let (now_ms, timer, has_claimable_runs, suspects, suspects_allowed, outcomes, texts) =
            reply;
        let (single_runs, large_triggers, group_token, members, packed_runs) = texts;
        let mut claims = Claims::default();
        claims.add_single_runs(exchange.token, &single_runs, large_triggers);
        if !members.is_empty() {
            claims.add_group(LeaseToken::read(&group_token)?, &members, packed_runs);
        }
        let outcome = |code| match code {
            b'1' => CommitOutcome::Accepted,
            b'2' => CommitOutcome::NoRoom,
            b'3' => CommitOutcome::Overdrawn,
            _ => CommitOutcome::LeaseLost,
        };
        Ok(ExchangeReply {
            now_ms,
            soonest_timer: due_in(timer, now_ms),
            has_claimable_runs,
            suspects,
            suspects_allowed,
            outcomes: outcomes.bytes().map(outcome).collect(),
            claimed: claims.runs,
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
