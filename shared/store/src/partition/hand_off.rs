//! Accepting events as runs that are already leased to a worker, and the worker's end of that.

use std::fmt::Write;
use std::iter::repeat_n;
use std::time::{Duration, Instant};

use flumen_model::duration::millis;
use flumen_model::protocol::{Partition, Result};
use parking_lot::Mutex;

use super::claims::Claims;
use super::commit::LeaseToken;
use super::event::{Event, SharedArgs, Storage};
use super::waiters::Listener;
use super::{Claimed, encode, packed, parse, unreadable};
use crate::{Args, Store, script};

/// The message to the worker can be lost, so the lease is short until its first commit. That comes
/// within two seconds.
const LONGEST_FIRST_LEASE: Duration = Duration::from_secs(3);
/// As in `lua/includes/changes.lua`.
const RUN_OVERHEAD: usize = 600;
const PAUSE_WHILE_NONE_IS_TAKEN: Duration = Duration::from_millis(10);

/// Runs that a worker holds without having claimed them.
pub struct HandedOff {
    /// Redis's time when they were leased.
    pub now_ms: u64,
    pub runs: Vec<Claimed>,
}

/// When to try a hand-off again in a partition that had a backlog, or no offer.
#[derive(Default)]
pub(super) struct NextTry(Mutex<Option<Instant>>);

impl Store {
    /// Returns whether each event was accepted.
    pub(super) async fn hand_off(
        &self,
        partition: Partition,
        events: &[Event],
        next_try: &NextTry,
    ) -> Result<Vec<bool>> {
        let may_go = |set: &&[Event]| set[0].shared.storage == Storage::HandedOff;
        let sets = events.chunk_by(|left, right| left.shared == right.shared);
        let is_paused = next_try.0.lock().is_some_and(|at| Instant::now() < at);
        let count: usize = sets.clone().filter(may_go).map(<[Event]>::len).sum();
        if is_paused || count == 0 {
            return Ok(vec![false; events.len()]);
        }
        let lease = self.settings().lease.0.min(LONGEST_FIRST_LEASE);
        let mut args = self.begin_intake_call();
        args.push(&LeaseToken::mint().0[..]).push(millis(lease)).push(count);
        let prefixes =
            ["workflow:", "tenant:", "run:"].map(|kind| self.key_of(partition.into(), kind));
        sets.clone().filter(may_go).for_each(|set| write_set(&mut args, &prefixes, set));
        let script = script!(Write, "partition/hand_off");
        let outcomes: String = self.call(script, partition.into(), &args).await?;
        *next_try.0.lock() =
            outcomes.is_empty().then(|| Instant::now() + PAUSE_WHILE_NONE_IS_TAKEN);
        let mut outcomes = outcomes.bytes();
        let of_each = |set| repeat_n(may_go(&set) && outcomes.next() == Some(b'1'), set.len());
        Ok(sets.flat_map(of_each).collect())
    }

    /// Calls `on` with the runs that this process is handed.
    pub fn receive_hand_offs(
        &self,
        partition: Partition,
        on: impl Fn(HandedOff) + Send + Sync + 'static,
    ) -> Listener {
        let channel = format!("hand-off:{}", self.process());
        Listener::start(self, partition.into(), &channel, move |message| match read(message) {
            Ok(handed_off) => on(handed_off),
            Err(error) => tracing::error!(%error, "cannot take up runs"),
        })
    }
}

fn write_set(args: &mut Args, prefixes: &[String; 3], set: &[Event]) {
    let [workflow_prefix, tenant_prefix, run_prefix] = prefixes;
    let (SharedArgs { limits, window_ms, .. }, meta) =
        (&set[0].shared, encode(&set[0].shared.meta));
    args.push_key(workflow_prefix, limits.workflow.0);
    // The script looks for this part of the text of `Control`, because decoding all of it is slow.
    args.push(format!(r#""revision":{},"paused":false"#, limits.revision));
    args.push_key(tenant_prefix, limits.tenant.0);
    args.push_or_empty(limits.share.room_in_partition());

    let bytes = set.iter().map(|it| RUN_OVERHEAD + meta.len() + it.head.len() + it.trigger.len());
    // See `is_useful_sample` in `lua/includes/admit.lua`.
    let sample = set.iter().rfind(|event| event.trigger != "{}");
    args.push(bytes.sum::<usize>()).push_or_empty(sample.map(|event| event.id.to_string()));
    let mut line = format!("{} {}", limits.workflow, limits.tenant);
    (1..).zip(set).for_each(|(offset, event)| _ = write!(line, " {} {offset}", event.id));
    args.push(line).push_or_empty(*window_ms).push(set.len());
    for Event { id, head, trigger, .. } in set {
        args.push_key(run_prefix, id.0).push(packed::new_run(&meta, head, trigger));
    }
    set.iter().filter(|_| window_ms.is_some()).for_each(|event| _ = args.push(&event.fingerprint));
}

fn read(message: &[u8]) -> Result<HandedOff> {
    let mut parts = str::from_utf8(message).map_err(|_| unreadable::<HandedOff>())?.split('\0');
    let [token, now_ms, members] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let (mut claims, now_ms) = (Claims::default(), parse(now_ms)?);
    claims.add_group(
        LeaseToken::read(token)?,
        members,
        parts.skip(1).step_by(2).map(Into::into).collect(),
    );
    Ok(HandedOff { now_ms, runs: claims.runs })
}
