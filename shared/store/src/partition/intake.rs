//! Accepting events. Those that arrive together share one script call.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures::FutureExt;
use futures::future::join_all;

use super::admission::AdmissionLimits;
use super::event::{Event, NewRun, SharedArgs, Storage};
use super::flow_keys::FlowKeys;
use super::hand_off::NextTry;
use super::retries::{RetryCause, RetryOutcome, RetryRequest};
use super::search_values::SearchKeys;
use super::{PerPartition, RetryMode, Ticket, encode, parse};
use crate::{Args, Batcher, Store, script};
use flumen_model::protocol::{Error, ErrorCode, Partition, Result, RunId};
use flumen_model::workflow::Workflow;

const MAX_EVENTS: usize = 256;
const MAX_BYTES: usize = 2 << 20;

pub enum Admission {
    Accepted(Ticket),
    Duplicate(RunId),
    /// A duplicate whose run had failed has resumed it.
    Redone(RunId),
    /// A duplicate whose run had failed could not safely resume it.
    NotRedone(Error),
    /// The workflow has changed or gone. Reload it, check again, and send again.
    Stale,
    Refused(Error),
}

#[derive(Default)]
pub(super) struct State {
    batchers: PerPartition<Batcher<Event, Result<EventOutcome>>>,
    next_hand_offs: PerPartition<NextTry>,
    calls_made: AtomicU64,
}

enum EventOutcome {
    Accepted,
    /// It is a duplicate, and this run of it awaits a retry.
    Failed(RunId),
    Other(Admission),
}

impl Store {
    /// Stores and queues a run. With `watch`, the ticket is notified when the run ends, so it need
    /// not poll Redis.
    pub async fn accept(
        &self,
        workflow: &Arc<Workflow>,
        run: NewRun,
        watch: bool,
    ) -> Result<Admission> {
        let limits = match self.admission_limits(workflow).await {
            Err(error) if error.code == ErrorCode::BacklogFull => {
                return Ok(Admission::Refused(error));
            }
            limits => limits?,
        };
        let mut event = Event::new(
            self,
            workflow,
            limits,
            &FlowKeys::of(workflow)?,
            &SearchKeys::of(workflow)?,
            &run,
        );
        event.shared.meta.watcher = watch.then(|| self.process());
        let waiter = if watch { Some(self.listen_for(event.id).await) } else { None };
        let ticket = Ticket { waiter, ..self.ticket(workflow, event.id) };
        admit(self.submit(event).await, ticket)
    }

    /// Accepts the runs in order, and returns one admission for each. With `redo`, a duplicate
    /// whose run failed retries that run with the new trigger output.
    pub async fn accept_all(
        &self,
        workflow: &Arc<Workflow>,
        runs: Vec<NewRun>,
        redo: Option<RetryMode>,
    ) -> Result<Vec<Admission>> {
        let limits = match self.admission_limits(workflow).await {
            Err(error) if error.code == ErrorCode::BacklogFull => {
                return Ok(runs.iter().map(|_| Admission::Refused(error.clone())).collect());
            }
            limits => limits?,
        };
        let (keys, search_keys) = (FlowKeys::of(workflow)?, SearchKeys::of(workflow)?);
        let mut events: Vec<_> = runs
            .iter()
            .map(|run| Event::new(self, workflow, limits, &keys, &search_keys, run))
            .collect();
        for SharedArgs { finds_failed, storage, .. } in events.iter_mut().map(|it| &mut it.shared) {
            *finds_failed = redo.is_some();
            // Many at once go through the queue, where they keep their order and take turns.
            *storage = Storage::Packed.min(*storage);
        }
        let keys: Vec<_> =
            events.iter().map(|event| (event.id, event.fingerprint.clone())).collect();
        let mut outcomes = join_all(events.into_iter().map(|event| self.submit(event))).await;
        if redo.is_some() && self.has_history() {
            self.find_archived_failures(workflow, &mut outcomes).await?;
        }

        let (mut admissions, mut redone_at, mut requests) = (Vec::new(), Vec::new(), Vec::new());
        for ((outcome, (id, fingerprint)), run) in outcomes.into_iter().zip(keys).zip(runs) {
            if let Ok(EventOutcome::Failed(failed)) = outcome {
                redone_at.push(admissions.len());
                requests.push(RetryRequest {
                    failed,
                    id,
                    cause: RetryCause::Correction { trigger: run.trigger, fingerprint },
                });
            }
            admissions.push(admit(outcome, self.ticket(workflow, id))?);
        }
        let Some(mode) = redo.filter(|_| !requests.is_empty()) else { return Ok(admissions) };
        let outcomes = self.retry_all(workflow, &requests, mode).await?;
        for ((index, request), outcome) in redone_at.into_iter().zip(requests).zip(outcomes) {
            admissions[index] = match outcome {
                RetryOutcome::Queued => Admission::Redone(request.id),
                RetryOutcome::Gone => Admission::Duplicate(request.failed),
                RetryOutcome::Unsafe(error) => Admission::NotRedone(error),
                RetryOutcome::Full(error) => Admission::Refused(error),
                RetryOutcome::Stale => Admission::Stale,
            };
        }
        Ok(admissions)
    }

    /// The script takes an event for a plain duplicate if its failed run has left Redis.
    async fn find_archived_failures(
        &self,
        workflow: &Workflow,
        outcomes: &mut [Result<EventOutcome>],
    ) -> Result<()> {
        let first_run = |outcome: &Result<EventOutcome>| match outcome {
            Ok(EventOutcome::Other(Admission::Duplicate(run))) => Some(*run),
            _ => None,
        };
        let first_runs: Vec<_> = outcomes.iter().filter_map(first_run).collect();
        let failures = self.newest_failures(workflow, &first_runs).await?;
        for outcome in outcomes {
            if let Some(failed) = first_run(outcome).and_then(|first| failures.get(&first)) {
                *outcome = Ok(EventOutcome::Failed(*failed));
            }
        }
        Ok(())
    }

    fn ticket(&self, workflow: &Workflow, id: RunId) -> Ticket {
        Ticket {
            store: self.clone(),
            tenant: workflow.tenant,
            workflow: workflow.id,
            id,
            waiter: None,
        }
    }

    fn submit(&self, event: Event) -> impl Future<Output = Result<EventOutcome>> + use<> {
        let partition = event.id.partition();
        let batcher = self.inner.partitions.intake.batchers.get(partition, || {
            let inner = Arc::downgrade(&self.inner);
            Batcher::new(self.runtime(), MAX_EVENTS, MAX_BYTES, move |events| {
                let store = inner.upgrade().map(|inner| Store { inner });
                async move {
                    store
                        .ok_or_else(|| Error::unavailable("it is closed"))?
                        .send_events(partition, events)
                        .await
                }
            })
        });
        let bytes = event.trigger.len();
        batcher.submit(event, bytes).map(Result::flatten)
    }

    async fn send_events(
        &self,
        partition: Partition,
        events: Vec<Event>,
    ) -> Result<Vec<Result<EventOutcome>>> {
        let next_try = self.inner.partitions.intake.next_hand_offs.get(partition, NextTry::default);
        let is_handed_off = self.hand_off(partition, &events, next_try).await?;
        let rest: Vec<_> =
            events.iter().zip(&is_handed_off).filter(|(_, is)| !**is).map(|(it, _)| it).collect();
        let mut outcomes = match self.queue_events(partition, &rest).await {
            Ok(outcomes) => outcomes,
            Err(error) if rest.len() == events.len() => return Err(error),
            Err(error) => rest.iter().map(|_| Err(error.clone())).collect(),
        }
        .into_iter();
        let outcome = |is_handed_off| match is_handed_off {
            true => Some(Ok(EventOutcome::Accepted)),
            false => outcomes.next(),
        };
        Ok(is_handed_off.into_iter().map_while(outcome).collect())
    }

    /// The arguments of `lua/includes/resends.lua`.
    pub(super) fn begin_intake_call(&self) -> Args {
        let number = self.inner.partitions.intake.calls_made.fetch_add(1, Ordering::Relaxed) + 1;
        let mut args = Args::default();
        args.push_id(self.process().0).push(number);
        args
    }

    async fn queue_events(
        &self,
        partition: Partition,
        events: &[&Event],
    ) -> Result<Vec<Result<EventOutcome>>> {
        if events.is_empty() {
            return Ok(Vec::new());
        }
        let mut args = self.begin_intake_call();
        for set in events.chunk_by(|left, right| left.shared == right.shared) {
            let SharedArgs { limits, meta, window_ms, finds_failed, storage } = &set[0].shared;
            limits.write(&mut args);
            args.push(set.len()).push(encode(meta));
            match window_ms {
                Some(window_ms) => args.push(window_ms),
                None => args.push(if meta.flight.is_some() { "flight" } else { "" }),
            };
            args.push(finds_failed).push(*storage != Storage::Hash);
            for Event { id, head, trigger, fingerprint, .. } in set {
                args.push_id(id.0).push(head).push(trigger).push(fingerprint);
            }
        }
        let script = script!(Write, "partition/accept");
        let outcomes: String = self.call(script, partition.into(), &args).await?;
        let outcomes = outcomes.split('\n').zip(events);
        Ok(outcomes.map(|(text, event)| EventOutcome::read(text, &event.shared.limits)).collect())
    }
}

fn admit(outcome: Result<EventOutcome>, ticket: Ticket) -> Result<Admission> {
    match outcome {
        Ok(EventOutcome::Accepted) => Ok(Admission::Accepted(ticket)),
        Ok(EventOutcome::Failed(run)) => Ok(Admission::Duplicate(run)),
        Ok(EventOutcome::Other(admission)) => Ok(admission),
        Err(error) if error.code == ErrorCode::BacklogFull => Ok(Admission::Refused(error)),
        Err(error) => Err(error),
    }
}

impl EventOutcome {
    fn read(text: &str, limits: &AdmissionLimits) -> Result<Self> {
        Ok(Self::Other(match text.split_once(' ').unwrap_or((text, "")) {
            ("accepted", _) => return Ok(Self::Accepted),
            ("duplicate", run) => Admission::Duplicate(parse(run)?),
            ("failed", run) => return Ok(Self::Failed(parse(run)?)),
            ("stale", _) => Admission::Stale,
            (reason, _) => Admission::Refused(limits.refusal(reason)),
        }))
    }
}
