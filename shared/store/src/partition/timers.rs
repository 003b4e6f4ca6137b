//! Timers, expired leases and schedules. Every worker sweeps, and Redis gives each due item to only
//! one of them.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::changes::active_schedule;
use super::flow_keys::FlowKeys;
use super::{Head, encode, outcome, parse};
use crate::{Args, Store, args, script};
use flumen_engine::{Outcome, timestamp};
use flumen_model::protocol::{
    Partition, Result, RunId, RunSource, StepError, StepErrorCode, TenantId, WorkflowId,
};
use flumen_model::workflow::{Missed, ScheduleOptions};

/// A tick that is later than this, or has been overtaken by the next, was missed.
const LATEST_ON_TIME: SignedDuration = SignedDuration::from_secs(30);
const MAX_TICKS_AT_ONCE: usize = 250;
const MAX_TICKS_COUNTED: usize = 10_000;

pub struct SweepReply {
    pub next_due: Option<Duration>,
    pub has_claimable_runs: bool,
    pub has_suspects: bool,
    /// Some worker holds a group, so runs are arriving.
    pub has_groups: bool,
    pub has_expired_leases: bool,
    pub ticks: Vec<DueTick>,
    /// Their storage has changed much, so call [`Store::update_shares`] for each.
    pub tenants_to_share: Vec<TenantId>,
    /// How many runs were dropped from the history to keep their tenants within the quota.
    pub dropped_for_room: u64,
}

pub struct DueTick {
    workflow: WorkflowId,
    due: Timestamp,
    now: Timestamp,
}

impl Store {
    /// Requeues some of the runs whose leases have expired.
    pub async fn take_back_runs(&self, partition: Partition) -> Result<()> {
        let message =
            "The run's worker died each time it was tried, also as the only suspect there.";
        let code = StepErrorCode::RunCrashed;
        let crashed = Outcome { error: Some(StepError::new(code, message)), ..Outcome::default() };
        let args = args![outcome::store(crashed).0, code.to_string()];
        self.call(script!(Hint, "partition/take_back"), partition.into(), &args).await
    }

    pub async fn sweep(&self, partition: Partition) -> Result<SweepReply> {
        let mut args = args![self.limits().keep_succeeded_runs, self.limits().keep_failed_runs];
        args.push(self.has_history());
        let script = script!(Hint, "partition/sweep");
        let reply: (u64, u64, [bool; 4], Vec<String>, Vec<String>, u64) =
            self.call(script, partition.into(), &args).await?;
        let (now, next_due, in_use, ticks, tenants, dropped_for_room) = reply;
        let [has_claimable_runs, has_suspects, has_groups, has_expired_leases] = in_use;
        let tick = |[workflow, due]: &[String; 2]| {
            Ok(DueTick {
                workflow: parse(workflow)?,
                due: timestamp(parse(due)?),
                now: timestamp(now),
            })
        };
        Ok(SweepReply {
            next_due: due_in(next_due, now),
            has_claimable_runs,
            has_suspects,
            has_groups,
            has_expired_leases,
            tenants_to_share: tenants.iter().map(|id| parse(id)).collect::<Result<_>>()?,
            dropped_for_room,
            ticks: ticks.as_chunks().0.iter().map(tick).collect::<Result<_>>()?,
        })
    }

    /// Has the histories trimmed again, unless that was last done under this process's limits.
    pub async fn recheck_histories(&self, partition: Partition) -> Result<()> {
        let limits = self.limits();
        let has_history = self.has_history();
        let limits =
            format!("{} {} {has_history}", limits.keep_succeeded_runs, limits.keep_failed_runs);
        let (script, mut cursor) = (script!(Hint, "partition/recheck_histories"), 0_u64);
        loop {
            cursor =
                self.call(script, partition.into(), &args![&limits, cursor, has_history]).await?;
            if cursor == 0 {
                return Ok(());
            }
        }
    }

    /// Queues the runs of a due schedule, unless another worker has.
    pub async fn fire_schedule(&self, tick: &DueTick) -> Result<()> {
        let Some(workflow) = self.reload_workflow(tick.workflow).await? else { return Ok(()) };
        let Some(schedule) = active_schedule(&workflow) else { return Ok(()) };
        let (runs, next) = ticks_to_run(schedule, tick.due, tick.now);
        let (partition, keys) = (workflow.id.partition(), FlowKeys::of(&workflow)?);
        let mut args = Args::default();
        self.admission_limits(&workflow).await?.write(&mut args);
        args.push(tick.due.as_millisecond())
            .push(next.map(|next| next.as_millisecond().to_string()).unwrap_or_default());
        for TickToRun { at, missed } in runs {
            let trigger = json!({ "scheduledAt": at, "missedTicks": missed });
            args.push_id(RunId::mint(partition).0).push(encode(&keys.meta(&trigger)));
            args.push(encode(&Head::new(RunSource::Schedule))).push(encode(&trigger));
        }
        let script = script!(Write, "partition/fire_schedule");
        let refused: u64 = self.call(script, partition.into(), &args).await?;
        if refused > 0 {
            tracing::warn!(workflow = %workflow.id, refused, "dropped ticks: the backlog or the quota is full, or the tenant is suspended");
        }
        Ok(())
    }
}

/// Scripts give 0 for no timer.
pub(super) fn due_in(due_ms: u64, now_ms: u64) -> Option<Duration> {
    (due_ms > 0).then(|| Duration::from_millis(due_ms.saturating_sub(now_ms)))
}

/// A tick that gets a run, and how many before it got none.
#[derive(Debug, PartialEq)]
struct TickToRun {
    at: Timestamp,
    missed: usize,
}

/// The ticks from `due` on that get a run now, and the tick to wait for after them.
fn ticks_to_run(
    schedule: &ScheduleOptions,
    due: Timestamp,
    now: Timestamp,
) -> (Vec<TickToRun>, Option<Timestamp>) {
    let past =
        std::iter::once(due).chain(schedule.ticks_after(due)).take_while(|tick| *tick <= now);
    let runs: Vec<_> = match schedule.missed {
        Missed::Once if due <= now => {
            let missed = past.skip(1).take(MAX_TICKS_COUNTED).count();
            let at = if missed == 0 { due } else { last_tick(schedule, due, now) };
            vec![TickToRun { at, missed }]
        }
        _ => past.take(MAX_TICKS_AT_ONCE).map(|at| TickToRun { at, missed: 0 }).collect(),
    };
    let is_on_time = runs.len() == 1 && now.duration_since(due) <= LATEST_ON_TIME;
    if schedule.missed == Missed::Skip && !is_on_time {
        return (Vec::new(), schedule.next_after(now));
    }
    let next = runs.last().map_or(Some(due), |last| schedule.next_after(last.at));
    (runs, next)
}

/// The last tick until `now`, by bisection, because a long outage can hold millions. `due` is a tick.
fn last_tick(schedule: &ScheduleOptions, due: Timestamp, now: Timestamp) -> Timestamp {
    let (mut tick, mut end) = (due, now);
    while end > tick {
        let middle = tick + end.duration_since(tick) / 2;
        match schedule.next_after(middle).filter(|later| *later <= now) {
            Some(later) => tick = later,
            None => end = middle,
        }
    }
    tick
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_run_is_for_the_last_tick_and_counts_those_before_it() {
        let time = |text: &str| text.parse::<Timestamp>().unwrap();
        let due = time("2027-01-01T00:00:00Z");
        for (cron, now, at, missed) in [
            ("0 * * * *", "2027-01-01T00:00:01Z", "2027-01-01T00:00:00Z", 0),
            ("0 * * * *", "2027-01-01T02:59:59Z", "2027-01-01T02:00:00Z", 2),
            ("0 * * * *", "2027-01-01T03:00:00Z", "2027-01-01T03:00:00Z", 3),
            ("* * * * *", "2027-01-02T00:00:30Z", "2027-01-02T00:00:00Z", 1440),
            ("* * * * * *", "2027-03-01T10:20:30.5Z", "2027-03-01T10:20:30Z", MAX_TICKS_COUNTED),
        ] {
            let schedule =
                ScheduleOptions { cron: cron.into(), timezone: "UTC".into(), missed: Missed::Once };
            let (runs, next) = ticks_to_run(&schedule, due, time(now));
            assert_eq!(runs, [TickToRun { at: time(at), missed }], "{cron} at {now}");
            assert!(next.unwrap() > time(now));
        }
    }
}
