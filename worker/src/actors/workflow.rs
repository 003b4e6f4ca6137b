//! One workflow's actor. It takes commands in order, keeps the compiled plans, and starts runs.

use std::collections::VecDeque;
use std::sync::Arc;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Handler, Message, WrapFuture};
use flumen_model::protocol::{Action, Revision};
use flumen_store::Delivery;

use super::{Home, commands};
use crate::dispatch::Assignment;
use crate::preview;
use crate::runs::{self, LazyPlan};

const MOST_PLANS: usize = 4;
/// More could not be carried out before their callers give up.
const MOST_WAITING_COMMANDS: usize = 4_096;

pub(super) struct Deliver(pub Delivery);

pub(super) struct Assign(pub Vec<Assignment>);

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
}

impl Actor for WorkflowActor {
    type Context = Context<Self>;
}

impl WorkflowActor {
    pub fn new(home: Home) -> Self {
        Self { home, commands: VecDeque::new(), plans: VecDeque::new() }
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
        for assignment in assignments {
            let plan = self.plan(assignment.claimed.revision);
            self.home.runtime.spawn(runs::execute(
                Arc::clone(&self.home.services),
                plan,
                assignment,
            ));
        }
    }
}
