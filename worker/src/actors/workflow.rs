//! One workflow's actor. It takes commands in order, keeps the compiled plans, and owns its runs.

use std::collections::VecDeque;
use std::sync::Arc;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use flumen_model::protocol::{Action, Revision, TenantId};
use flumen_store::{Delivery, LeaseId};
use tokio_util::task::AbortOnDropHandle;

use super::{Home, commands};
use crate::dispatch::Assignment;
use crate::preview;
use crate::runs::{self, LazyPlan};

const MOST_PLANS: usize = 4;
/// More could not be carried out before their callers give up.
const MOST_WAITING_COMMANDS: usize = 4_096;

pub(super) struct Deliver(pub Delivery);

pub(super) struct Assign(pub Vec<Assignment>);

/// The run's lease is lost.
pub(super) struct StopRun(pub LeaseId);

/// The answer is the tenant and how many runs the actor has, if it has any.
pub(super) struct Review;

impl Message for StopRun {
    type Result = ();
}

impl Message for Review {
    type Result = Option<(TenantId, usize)>;
}

impl Message for Deliver {
    type Result = ();
}

impl Message for Assign {
    type Result = ();
}

pub(super) struct WorkflowActor {
    home: Home,
    /// The first is being carried out.
    commands: VecDeque<Arc<Delivery>>,
    /// By the store's generation too: a Redis that lost data can give a revision out again.
    plans: VecDeque<((u64, Revision), Arc<LazyPlan>)>,
    /// Known from its first run on.
    tenant: Option<TenantId>,
    runs: Vec<(LeaseId, AbortOnDropHandle<()>)>,
}

impl Actor for WorkflowActor {
    type Context = Context<Self>;
}

impl WorkflowActor {
    pub fn new(home: Home) -> Self {
        Self {
            home,
            commands: VecDeque::new(),
            plans: VecDeque::new(),
            tenant: None,
            runs: Vec::new(),
        }
    }

    fn plan(&mut self, revision: Revision) -> Arc<LazyPlan> {
        let key = (self.home.services.store.generation(), revision);
        if let Some((_, plan)) = self.plans.iter().find(|(kept, _)| *kept == key) {
            return Arc::clone(plan);
        }
        let plan = Arc::<LazyPlan>::default();
        self.plans.truncate(MOST_PLANS - 1);
        self.plans.push_front((key, Arc::clone(&plan)));
        plan
    }

    fn forget_ended_runs(&mut self) {
        self.runs.retain(|(_, task)| !task.is_finished());
    }

    /// The mailbox stays open meanwhile, so runs do not wait for edits.
    fn carry_out_next(&mut self, context: &mut Context<Self>) {
        let Some(delivery) = self.commands.front() else { return };
        let Home { services, runtime, commands } = &self.home;
        let work = commands
            .spawn_on(commands::carry_out(Arc::clone(services), Arc::clone(delivery)), runtime);
        context.spawn(work.into_actor(self).map(|_, actor, context| {
            actor.commands.pop_front();
            actor.carry_out_next(context);
        }));
    }
}

impl Handler<Deliver> for WorkflowActor {
    type Result = ();

    fn handle(&mut self, Deliver(delivery): Deliver, context: &mut Context<Self>) {
        let Home { services, runtime, commands } = &self.home;
        if matches!(delivery.command.action, Action::Preview { .. }) {
            commands.spawn_on(preview::answer(Arc::clone(services), delivery), runtime);
            return;
        }
        let is_waiting = self.commands.iter().any(|waiting| waiting.repeats(&delivery));
        if !is_waiting && self.commands.len() < MOST_WAITING_COMMANDS {
            self.commands.push_back(Arc::new(delivery));
            if self.commands.len() == 1 {
                self.carry_out_next(context);
            }
        }
    }
}

impl Handler<Assign> for WorkflowActor {
    type Result = ();

    fn handle(&mut self, Assign(assignments): Assign, _: &mut Context<Self>) {
        self.forget_ended_runs();
        for assignment in assignments {
            let (plan, lease_id) =
                (self.plan(assignment.claimed.revision), assignment.claimed.lease_id.clone());
            self.tenant = Some(assignment.claimed.tenant);
            let running = runs::execute(Arc::clone(&self.home.services), plan, assignment);
            self.runs.push((lease_id, AbortOnDropHandle::new(self.home.runtime.spawn(running))));
        }
    }
}

impl Handler<StopRun> for WorkflowActor {
    type Result = ();

    fn handle(&mut self, StopRun(lost): StopRun, _: &mut Context<Self>) {
        self.runs.retain(|(lease_id, _)| !lease_id.is_same(&lost));
    }
}

impl Handler<Review> for WorkflowActor {
    type Result = Option<(TenantId, usize)>;

    fn handle(&mut self, _: Review, _: &mut Context<Self>) -> Self::Result {
        self.forget_ended_runs();
        let tenant = self.tenant?;
        if self.home.services.budgets.is_short_of_memory(tenant) {
            self.plans.retain(|(_, plan)| Arc::strong_count(plan) > 1);
        }
        (!self.runs.is_empty()).then_some((tenant, self.runs.len()))
    }
}
