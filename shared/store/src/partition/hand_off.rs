//! Accepting events as runs that are already leased to a worker, and the worker's end of that.

use std::time::{Duration, Instant};

use flumen_model::duration::millis;
use flumen_model::protocol::{Partition, Result};
use parking_lot::Mutex;

use super::claims::Claims;
use super::commit::LeaseToken;
use super::event::{Event, Storage};
use super::waiters::Listener;
use super::{Claimed, encode, packed, parse, unreadable};
use crate::{Args, Store, args, script};

/// The message to the worker can be lost, so the lease is short until its first commit. That comes
/// within two seconds.
const LONGEST_FIRST_LEASE: Duration = Duration::from_secs(3);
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
        let may_go = |event: &&Event| event.shared.storage == Storage::HandedOff;
        let is_paused = next_try.0.lock().is_some_and(|at| Instant::now() < at);
        let count = if is_paused { 0 } else { events.iter().filter(may_go).count() };
        if count == 0 {
            return Ok(vec![false; events.len()]);
        }
        let lease = self.settings().lease.0.min(LONGEST_FIRST_LEASE);
        let mut args = args![&LeaseToken::mint().0[..], millis(lease), count];
        let sets = events.chunk_by(|left, right| left.shared == right.shared);
        sets.filter(|set| may_go(&&set[0])).for_each(|set| write_set(&mut args, set));
        let script = script!(Write, "partition/hand_off");
        let outcomes: String = self.call(script, partition.into(), &args).await?;
        *next_try.0.lock() =
            outcomes.is_empty().then(|| Instant::now() + PAUSE_WHILE_NONE_IS_TAKEN);
        let mut outcomes = outcomes.bytes();
        Ok(events.iter().map(|event| may_go(&event) && outcomes.next() == Some(b'1')).collect())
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

fn write_set(args: &mut Args, set: &[Event]) {
    let (shared, meta) = (&set[0].shared, encode(&set[0].shared.meta));
    shared.limits.write_for_hand_off(args);
    args.push_or_empty(shared.window_ms).push(set.len());
    for Event { id, head, trigger, fingerprint, .. } in set {
        let bytes = (meta.len() + head.len() + trigger.len()).cast_signed();
        args.push_id(id.0).push(packed::new_run(&meta, head, trigger));
        // See `is_useful_sample` in `lua/includes/admit.lua`.
        args.push(if trigger == "{}" { -bytes } else { bytes }).push(fingerprint);
    }
}

fn read(message: &[u8]) -> Result<HandedOff> {
    let mut parts = str::from_utf8(message).map_err(|_| unreadable::<HandedOff>())?.split('\0');
    let [token, now_ms, members] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let token = token.as_bytes().try_into().map_err(|_| unreadable::<LeaseToken>())?;
    let (mut claims, now_ms) = (Claims::new(LeaseToken(token)), parse(now_ms)?);
    claims.add_group(members, parts.map(Into::into).collect(), now_ms);
    Ok(HandedOff { now_ms, runs: claims.runs })
}
