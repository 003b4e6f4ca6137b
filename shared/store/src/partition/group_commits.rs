//! Committing the runs of a group together. The same call renews the worker's offer of free slots.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use flumen_model::duration::millis;
use flumen_model::protocol::{Partition, Result, TenantId};
use parking_lot::Mutex;

use super::Commit;
use super::packed::{Group, PackedRun};
use super::timers::due_in;
use crate::{Args, Store, Tag, script};

/// A worker is handed nothing once its offer is this old.
pub const OFFER_LASTS: Duration = Duration::from_secs(1);
/// As in `lua/includes/endings.lua`.
const LARGEST_NOTICE: usize = 4096;

/// A call that is ready to go. Sending it again repeats no write.
pub struct GroupCommits {
    partition: Partition,
    args: Args,
    groups: Vec<SentGroup>,
    commit_count: usize,
}

struct SentGroup {
    group: Arc<Mutex<Group>>,
    /// Where its commits are among those given.
    positions: Vec<usize>,
}

pub struct GroupCommitsReply {
    /// Redis's time during the call. The leases that it renewed start then.
    pub now_ms: u64,
    pub soonest_timer: Option<Duration>,
    pub has_claimable_runs: bool,
    /// For each commit that was given. The others must go through [`Store::exchange`], in order.
    pub is_committed: Vec<bool>,
}

#[derive(Clone, Copy)]
struct Entry<'a> {
    position: usize,
    tenant: TenantId,
    commit: &'a Commit,
    run: &'a PackedRun,
}

impl GroupCommits {
    /// Whether it would do no more than renew the offer.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }
}

impl Store {
    /// Takes those of the commits that their groups can. Without `offered_slots`, the offer stays as it is.
    pub fn prepare_group_commits<'a>(
        &self,
        partition: Partition,
        commits: impl ExactSizeIterator<Item = (TenantId, &'a Commit)>,
        offered_slots: Option<usize>,
    ) -> GroupCommits {
        let commit_count = commits.len();
        let entry = |(position, (tenant, commit)): (usize, (TenantId, &'a Commit))| {
            let run = commit.packed.as_ref()?;
            let takes_commits = run.group.lock().takes_commits;
            takes_commits.then_some(Entry { position, tenant, commit, run })
        };
        let mut entries: Vec<_> = commits.enumerate().filter_map(entry).collect();
        // The sort is stable, so each run's commits stay in order.
        entries.sort_by_key(|entry| {
            (entry.commit.lease_id.token, Arc::as_ptr(&entry.commit.lease_id.meta))
        });

        let mut args = Args::default();
        args.push_id(self.process().0).push_or_empty(offered_slots).push(millis(OFFER_LASTS));
        args.push(self.settings().lease.millis());
        let run_prefix = self.key_of(Tag::Partition(partition), "run:");
        let groups = entries
            .chunk_by(|left, right| Arc::ptr_eq(&left.run.group, &right.run.group))
            .map(|entries| write_group(&mut args, &run_prefix, entries))
            .collect();
        GroupCommits { partition, args, groups, commit_count }
    }

    pub async fn commit_groups(&self, call: &GroupCommits) -> Result<GroupCommitsReply> {
        let script = script!(Finish, "partition/commit_groups");
        let (now_ms, timer, has_claimable_runs, outcomes): (u64, u64, bool, String) =
            self.call(script, call.partition.into(), &call.args).await?;
        let mut is_committed = vec![false; call.commit_count];
        for (SentGroup { group, positions }, outcome) in call.groups.iter().zip(outcomes.bytes()) {
            if outcome == b'1' {
                group.lock().takes_commits = true;
                positions.iter().for_each(|position| is_committed[*position] = true);
            }
        }
        let soonest_timer = due_in(timer, now_ms);
        Ok(GroupCommitsReply { now_ms, soonest_timer, has_claimable_runs, is_committed })
    }
}

fn write_group(args: &mut Args, run_prefix: &str, entries: &[Entry<'_>]) -> SentGroup {
    let Entry { commit: first, run: PackedRun { group, .. }, .. } = entries[0];
    let ended = entries.iter().map(|entry| entry.run).filter(|run| run.succeeded_at_ms.is_some());
    let mut progress = group.lock();
    args.push(&first.lease_id.token.0[..]).push_or_empty(progress.state());
    progress.takes_commits = false;
    progress.commits += 1;
    ended.clone().for_each(|run| progress.note_end(run));
    args.push_or_empty(progress.state());
    args.push_or_empty(ended.filter_map(|run| run.succeeded_at_ms).min());

    let sets = entries.chunk_by(|left, right| {
        Arc::ptr_eq(&left.commit.lease_id.meta, &right.commit.lease_id.meta)
    });
    args.push(entries.len()).push(sets.clone().count());
    for Entry { commit, run, .. } in entries {
        args.push_key(run_prefix, commit.lease_id.run.0).push(&run.text);
    }
    sets.for_each(|set| write_set(args, set));
    let positions = entries.iter().map(|entry| entry.position).collect();
    SentGroup { group: Arc::clone(group), positions }
}

fn write_set(args: &mut Args, set: &[Entry<'_>]) {
    let meta = &set[0].commit.lease_id.meta.parsed;
    args.push_id(meta.workflow.0).push_id(set[0].tenant.0).push_or_empty(meta.batch.as_ref());
    args.push(set.iter().map(|entry| entry.commit.bytes()).sum::<usize>());

    let succeeded = set.iter().filter_map(|it| Some((&it.commit.lease_id, it.commit.result()?)));
    let mut notices = String::new();
    for (lease_id, result) in succeeded.clone().filter(|_| meta.watcher.is_some()) {
        let result = if result.len() <= LARGEST_NOTICE { result } else { "" };
        writeln!(notices, "{}\nsucceeded\n{result}", lease_id.run).ok();
    }
    match meta.watcher {
        Some(watcher) => args.push_id(watcher.0),
        None => args.push(""),
    };
    args.push(notices.strip_suffix('\n').unwrap_or_default()).push(succeeded.clone().count());
    for (lease_id, _) in succeeded {
        args.push(lease_id.order).push_id(lease_id.run.0);
    }
}
