//! Carrying a command from a gateway to its workflow's actor, and the reply back.
//!
//! Both travel as hints. The gateway sends the command again, to the next worker, until it has a
//! reply or its deadline has passed; the script that carries it out does so at most once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;
use std::time::Duration;

use flumen_engine::timestamp;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::waiters::{Listener, Waiters};
use super::{Committed, FIRST_FORMAT, NEWEST_FORMAT, decode, encode, format};
use crate::{Args, Store, Tag, args, script};
use flumen_model::duration::millis;
use flumen_model::protocol::{
    Action, Change, Command, Error, ErrorCode, ProcessId, Reply, RequestId, Result, WorkflowId,
};
use flumen_telemetry as telemetry;

const DEADLINE: Duration = Duration::from_millis(3_800);
const SLOWEST_BYTES_PER_SECOND: u64 = 2 << 20;
const RESEND_AFTER: Duration = Duration::from_millis(900);
/// How long to wait when no worker is listening. It is enough for one that is just starting.
const EMPTY_FLEET_WAIT: Duration = Duration::from_secs(1);
const EMPTY_FLEET_POLL: Duration = Duration::from_millis(100);
/// Covers the clocks' rounding, so that the last look at the reply comes after the deadline.
const DEADLINE_MARGIN: Duration = Duration::from_millis(20);
const REPLY_KEPT_FOR: Duration = Duration::from_secs(30);
const SEAL_OWNER: &str = "command";

#[derive(Default)]
pub(super) struct Inbox {
    listener: OnceLock<Listener>,
    waiters: Waiters<RequestId, CommandUpdate>,
}

#[derive(Clone, Serialize, Deserialize)]
enum CommandUpdate {
    /// A long command that changes nothing is under way.
    Working,
    Done(Result<Reply>),
}

/// A command as a worker receives it.
#[derive(Serialize, Deserialize)]
pub struct Delivery {
    format: u32,
    pub command: Command,
    pub traceparent: Option<String>,
    /// The deadline is by the clock of the Redis that holds the workflow's partition.
    deadline_ms: u64,
    reply_to: ProcessId,
}

impl Delivery {
    /// When an edit was sent, by Redis's clock.
    pub(super) fn sent_at(&self) -> Timestamp {
        timestamp(self.deadline_ms.saturating_sub(millis(DEADLINE)))
    }

    /// Whether this is the same delivery sent again, so that one reply answers both.
    pub fn repeats(&self, other: &Self) -> bool {
        (self.command.id, self.reply_to, self.deadline_ms)
            == (other.command.id, other.reply_to, other.deadline_ms)
    }
}

impl Store {
    pub async fn send_command(&self, command: Command) -> Result<Reply> {
        let (id, workflow) = (command.id, command.workflow);
        let mut waiter = self.listen_for_reply(id).await;
        let allowed = DEADLINE + self.time_to_read_run(&command).await?;
        let (now_ms, kept) = self.read_reply(workflow, id).await?;
        if let Some(reply) = kept {
            return reply;
        }
        let started = Instant::now();
        let mut deadline = started + allowed + DEADLINE_MARGIN;
        let delivery = Delivery {
            format: match &command.action {
                Action::Test(test) => format::of_mocks(&test.mocks),
                Action::Change { change: Change::Edit(edit), .. } => {
                    format::of_edits(std::slice::from_ref(edit))
                }
                Action::Change { change: Change::Edits(edits), .. } => format::of_edits(edits),
                Action::OnConnection { .. }
                | Action::ReadClientMetadata { .. }
                | Action::Change { change: Change::RotateKey { .. }, .. } => NEWEST_FORMAT,
                _ => FIRST_FORMAT,
            },
            command,
            traceparent: telemetry::current_traceparent(),
            deadline_ms: now_ms + millis(allowed),
            reply_to: self.process(),
        };
        // Encrypted, because an edit may hold a credential.
        let sealed = self.keyring()?.seal(SEAL_OWNER, encode(&delivery).as_bytes());
        let (mut sent, mut is_working) = (0, false);
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if !is_working && self.offer_command(workflow, &sealed, sent).await? {
                sent += 1;
            } else if sent == 0 && started.elapsed() >= EMPTY_FLEET_WAIT {
                break;
            }
            let left = left.min(deadline.saturating_duration_since(Instant::now()));
            match waiter
                .next(left.min(if sent == 0 { EMPTY_FLEET_POLL } else { RESEND_AFTER }))
                .await
            {
                Some(CommandUpdate::Done(reply)) => return reply,
                Some(CommandUpdate::Working) => {
                    (is_working, deadline) = (true, deadline.max(Instant::now() + DEADLINE))
                }
                None => {}
            }
        }
        self.read_reply(workflow, id).await?.1.unwrap_or_else(|| {
            let message = "No worker took the request in time, so nothing was changed. \
                           Send it again; if this lasts, the operator must start `flumen worker`.";
            Err(Error::new(ErrorCode::NoWorker, message).retry_after(Duration::from_secs(2)))
        })
    }

    /// A retry's worker must read all of the run first, which takes a while if that is large.
    async fn time_to_read_run(&self, command: &Command) -> Result<Duration> {
        let Action::Retry { run, .. } = &command.action else { return Ok(Duration::ZERO) };
        let (script, args) = (script!(Read, "partition/read_run_size"), args![run.to_string()]);
        let mut bytes: u64 = self.call(script, run.partition().into(), &args).await?;
        if let Some(history) = self.history().filter(|_| bytes == 0) {
            bytes = history.run(command.tenant, *run).await?.map_or(0, |body| body.parts_bytes);
        }
        Ok(Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND))
    }

    /// Sends the command to the first worker that is listening, in the workflow's order of
    /// preference, after skipping `skip` of them. Returns false if none is listening.
    async fn offer_command(&self, workflow: WorkflowId, sealed: &str, skip: usize) -> Result<bool> {
        let workers = self.live_workers().await?;
        let available = || workers.iter().filter(|worker| !worker.draining);
        // An older worker would drop what it does not know from a workflow or a run.
        // One that comes back after the upgrade would also unmark a workflow that has packed runs.
        let required = self.is_upgrade_finished().then_some(NEWEST_FORMAT);
        let newest = available().map(|worker| worker.format).chain(required).max();
        let mut candidates: Vec<_> =
            available().filter(|worker| Some(worker.format) == newest).map(|it| it.id).collect();
        candidates.sort_by_cached_key(|worker| {
            let mut hasher = DefaultHasher::new();
            (worker, workflow).hash(&mut hasher);
            hasher.finish()
        });
        for worker in candidates.iter().cycle().skip(skip).take(candidates.len()) {
            if self.publish(Tag::Fleet, &format!("commands:{worker}"), sealed.as_bytes()).await? > 0
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn listen_for_reply(
        &self,
        id: RequestId,
    ) -> super::waiters::Waiter<RequestId, CommandUpdate> {
        let Inbox { listener, waiters } = &self.inner.partitions.replies;
        let start = || {
            let waiters = waiters.clone();
            Listener::start(
                self,
                Tag::Fleet,
                &format!("replies:{}", self.process()),
                move |message| {
                    if let Ok((id, update)) = serde_json::from_slice(message) {
                        waiters.notify(id, update);
                    }
                },
            )
        };
        listener.get_or_init(start).ready().await;
        waiters.wait_for(id)
    }

    async fn read_reply(
        &self,
        workflow: WorkflowId,
        id: RequestId,
    ) -> Result<(u64, Option<Result<Reply>>)> {
        let (tag, args) = (workflow.partition().into(), args![id.to_string()]);
        let (now_ms, kept): (u64, Option<String>) =
            self.call(script!(Read, "partition/read_reply"), tag, &args).await?;
        let Some(kept) = kept else { return Ok((now_ms, None)) };
        // The reply may not be replicated yet, so WAIT first. Calling the script as a write does
        // that.
        self.call::<()>(script!(Finish, "partition/read_reply"), tag, &args).await?;
        Ok((now_ms, Some(decode(&kept)?)))
    }

    /// Subscribes to the commands that are sent to this process. A command that it cannot read is
    /// ignored, so the gateway sends it to the next worker.
    pub fn receive_commands(
        &self,
        on: impl Fn(Delivery) + Send + Sync + 'static,
    ) -> Result<Listener> {
        let keyring = self.keyring()?.clone();
        Ok(Listener::start(
            self,
            Tag::Fleet,
            &format!("commands:{}", self.process()),
            move |message| {
                let opened = keyring.open(SEAL_OWNER, &String::from_utf8_lossy(message));
                match opened.map(|plain| serde_json::from_slice::<Delivery>(&plain)) {
                    Ok(Ok(delivery)) if delivery.format <= NEWEST_FORMAT => on(delivery),
                    Ok(_) => tracing::warn!("left a command from a newer release to other workers"),
                    Err(_) => tracing::error!(
                        "cannot open a command: FLUMEN_SECRET_KEY differs from the gateway's"
                    ),
                }
            },
        ))
    }

    /// Stores the reply of a command that changed nothing, unless another worker's reply came
    /// first.
    pub async fn settle(&self, delivery: &Delivery, reply: Result<Reply>) -> Result<Committed> {
        let args = self.command_args(delivery, &reply);
        let tag = delivery.command.workflow.partition().into();
        Committed::read(self.call(script!(Finish, "partition/settle"), tag, &args).await?)
    }

    pub async fn reply(&self, delivery: &Delivery, reply: Result<Reply>) -> Result<()> {
        self.send_update(delivery, CommandUpdate::Done(reply)).await
    }

    /// Tells the caller that a long command is still running, which restarts its deadline.
    pub async fn report_working(&self, delivery: &Delivery) -> Result<()> {
        self.send_update(delivery, CommandUpdate::Working).await
    }

    async fn send_update(&self, delivery: &Delivery, update: CommandUpdate) -> Result<()> {
        let message = encode(&(delivery.command.id, update));
        self.publish(Tag::Fleet, &format!("replies:{}", delivery.reply_to), message.as_bytes())
            .await
            .map(drop)
    }

    /// The arguments that `lua/includes/command.lua` reads.
    pub(super) fn command_args(&self, delivery: &Delivery, reply: &Result<Reply>) -> Args {
        let is_replayed = delivery.command.idempotent && reply.is_ok();
        let kept_for = if is_replayed { self.settings().idempotency_ttl.0 } else { Duration::ZERO };
        args![
            delivery.command.id.to_string(),
            delivery.deadline_ms,
            millis(kept_for.max(REPLY_KEPT_FOR)),
            encode(reply)
        ]
    }
}
