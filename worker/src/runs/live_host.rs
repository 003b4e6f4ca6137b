//! The host that really sends, pays and commits.

use std::future::pending;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use flumen_engine::answers::Signal;
use flumen_engine::{
    Attempt, CodeOutcome, Effect, Failure, Host, JournalUpdate, MemberOperation, PlanStep, Query,
    Reading, Turn,
};
use flumen_model::payload::Payload;
use flumen_model::protocol::{RunId, StepStatus};
use flumen_model::workflow::StepType;
use flumen_store::{Clock, Parent, StoredRun, WriteOrigin};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::store_effects::{internal, read_outcome};
use super::{LoadedPlan, retry_while_unavailable};
use crate::Services;
use crate::budgets::{Account, threads};
use crate::dispatch::Lease;
use crate::metrics::METRICS;

/// What the run's effects need to know of it.
pub(crate) struct RunIdentity {
    pub id: RunId,
    pub origin: WriteOrigin,
    /// Set if it has a caller to answer.
    pub response_kept_ms: Option<u64>,
    /// Set if it may start children.
    pub parent: Option<Box<Parent>>,
}

impl RunIdentity {
    pub fn of(run: &StoredRun) -> Self {
        Self {
            id: run.summary.id,
            origin: run.write_origin(),
            response_kept_ms: run.head.response_kept_ms,
            parent: None,
        }
    }
}

pub(crate) struct LiveHost<'a> {
    pub(super) services: &'a Services,
    pub(super) plan: &'a LoadedPlan,
    clock: Clock,
    /// A preview has none, and never commits.
    lease: Option<&'a Lease>,
    account: &'a Account<'a>,
    pub(super) run: RunIdentity,
    /// When the lease ends by Redis's clock, as of the last commit.
    pub(super) lease_ends_ms: AtomicU64,
}

impl<'a> LiveHost<'a> {
    pub fn new(
        services: &'a Services,
        plan: &'a LoadedPlan,
        clock: Clock,
        lease: Option<&'a Lease>,
        account: &'a Account<'a>,
        run: RunIdentity,
    ) -> Self {
        Self { services, plan, clock, lease, account, run, lease_ends_ms: AtomicU64::new(0) }
    }

    fn unless_draining<'w>(
        &'w self,
        wait: impl Future<Output: Send + Sync + 'static> + Send + 'w,
    ) -> BoxFuture<'w, Turn> {
        self.services.draining.run_until_cancelled(wait).map(|held| Box::new(held) as Turn).boxed()
    }
}

impl Host for LiveHost<'_> {
    fn now_ms(&self) -> u64 {
        self.clock.now_ms()
    }

    fn sleep_until(&self, wake_at_ms: u64) -> BoxFuture<'_, ()> {
        sleep(Duration::from_millis(wake_at_ms.saturating_sub(self.now_ms()))).boxed()
    }

    fn is_draining(&self) -> bool {
        let suspended = &self.services.budgets.suspended;
        self.services.draining.is_cancelled()
            || suspended.read().contains(&self.plan.workflow.tenant)
    }

    fn commit(&self, update: JournalUpdate) -> BoxFuture<'_, ()> {
        let Some(lease) = self.lease else { return pending().boxed() };
        let mut confirmed = lease.commit(update);
        async move {
            loop {
                // The driver learns of a lost lease at the same time, and drops the run.
                let Ok(expiry) = confirmed.await else { return pending().await };
                if expiry.is_overdrawn {
                    self.account.overdraw_at_once();
                }
                // The process may have been frozen since Redis answered.
                if Instant::now() < expiry.ends {
                    self.lease_ends_ms.fetch_max(expiry.ends_ms, Ordering::Relaxed);
                    return;
                }
                confirmed = lease.commit(JournalUpdate::default());
            }
        }
        .boxed()
    }

    fn wait_for_turn(&self, effect: &Effect) -> Option<BoxFuture<'_, Turn>> {
        match effect {
            Effect::Http(_) | Effect::Mcp(_) | Effect::Model(_) => {
                Some(self.unless_draining(self.account.take_http_call()))
            }
            Effect::Email(_) => Some(self.unless_draining(self.account.take_mail_connection())),
            _ => None,
        }
    }

    fn count_call<'a>(
        &'a self,
        connection: &'a str,
        has_waited: bool,
    ) -> BoxFuture<'a, Option<u64>> {
        self.services
            .outbound
            .connections
            .count_call(self.plan.workflow.tenant, connection, has_waited)
            .boxed()
    }

    fn perform(&self, effect: Effect, attempt: Attempt) -> BoxFuture<'_, Result<Payload, Failure>> {
        let outbound = &self.services.outbound;
        match effect {
            Effect::Http(options) => outbound.http(*options, attempt, self.account).boxed(),
            Effect::Mcp(options) => outbound.mcp(*options, attempt, self.account).boxed(),
            Effect::Model(request) => outbound.model(request, attempt, self.account).boxed(),
            Effect::Email(options) => outbound.email(*options, attempt).boxed(),
            Effect::Member { operation, holds_credential } => {
                self.write_member(operation, holds_credential, attempt.key).boxed()
            }
            Effect::ResetBoard(options) => self.reset_board(options, attempt.key).boxed(),
            Effect::State(options) => self.change_state(options, attempt.key).boxed(),
            Effect::Signal(topic, options) => self.send_signal(topic, options, attempt.key).boxed(),
            Effect::Listen { topic, subscription, expires_at_ms } => {
                self.listen(topic, subscription, expires_at_ms).boxed()
            }
            Effect::Child(request) => self.call_child(request).boxed(),
            Effect::CancelChild(subscription) => self.cancel_child(subscription).boxed(),
            Effect::Respond(response) => self.respond(response).boxed(),
        }
    }

    fn read<'a>(
        &'a self,
        operation: &'a MemberOperation,
        assumed_score: Option<&'a Value>,
    ) -> BoxFuture<'a, Result<Reading, Failure>> {
        let (store, tenant) = (&self.services.store, self.plan.workflow.tenant);
        let reading =
            retry_while_unavailable(move || store.read_member(tenant, operation, assumed_score));
        reading.map(read_outcome).boxed()
    }

    fn query<'a>(&'a self, query: Query<'a>) -> BoxFuture<'a, Result<Value, Failure>> {
        self.answer(query).boxed()
    }

    fn read_signals(&self, known: usize) -> BoxFuture<'_, (Vec<Signal>, u64)> {
        let reading =
            retry_while_unavailable(move || self.services.store.signals_after(self.run.id, known));
        // What cannot be read now makes the run's next turn fail, with the reason.
        reading.map(Result::unwrap_or_default).boxed()
    }

    fn run_code<'a>(&'a self, step: &'a PlanStep, inputs: &'a Value) -> BoxFuture<'a, CodeOutcome> {
        async move {
            let Some(source) = self.plan.sources.get(&step.uid) else {
                return CodeOutcome {
                    result: Err(internal("The step has no source.")),
                    logs: Vec::new(),
                };
            };
            let Services { sandbox, store, budgets, .. } = self.services;
            let _turn = budgets.code_calls.acquire(self.plan.workflow.tenant, 1).await;
            let timeout = step.timeout.unwrap_or(store.limits().code_time.0);
            let outcome = sandbox.run(self.plan.workflow.tenant, source, inputs, timeout).await;
            let result = outcome.result.map_err(|error| Failure::from(error).retryable_if(true));
            CodeOutcome { result, logs: outcome.logs }
        }
        .boxed()
    }

    fn hold_memory(&self, bytes: usize) {
        self.account.hold(bytes);
    }

    fn wait_for_memory(&self) -> Option<BoxFuture<'_, ()>> {
        let wait = || self.unless_draining(self.account.wait_for_memory()).map(drop).boxed();
        self.account.must_wait_for_memory().then(wait)
    }

    fn should_free_memory(&self) -> bool {
        self.account.should_free_memory()
    }

    fn should_yield(&self) -> bool {
        threads::should_yield()
    }

    fn step_ended(&self, step_type: StepType, status: StepStatus, duration: Duration) {
        METRICS.count_step(step_type, status, duration);
    }
}
