//! An actor for each workflow that is active on this worker.
//!
//! Nothing depends on there being only one in the fleet: Redis checks every write.

mod commands;
mod edits;
mod syntax;
mod workflow;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::{Actor, Addr, Arbiter, ArbiterHandle};
use flumen_model::protocol::WorkflowId;
use flumen_store::Delivery;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::task::TaskTracker;

pub(crate) use self::edits::apply_all;
use self::workflow::{Assign, Deliver, WorkflowActor};
use crate::Services;
use crate::dispatch::Assignment;

const IDLE_FOR: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Actors(Arc<Registry>);

struct Registry {
    home: Home,
    arbiter: ArbiterHandle,
    /// An actor stops by itself once its address is dropped and its work is done.
    active: Mutex<HashMap<WorkflowId, (Addr<WorkflowActor>, Instant)>>,
}

/// What an actor needs of its worker.
#[derive(Clone)]
struct Home {
    services: Arc<Services>,
    /// An arbiter is one thread, so all real work is spawned here.
    runtime: Handle,
    commands: TaskTracker,
}

impl Actors {
    pub fn new(services: Arc<Services>) -> Self {
        let home = Home { services, runtime: Handle::current(), commands: TaskTracker::new() };
        Self(Arc::new(Registry { home, arbiter: Arbiter::current(), active: Mutex::default() }))
    }

    pub fn deliver(&self, delivery: Delivery) {
        self.actor(delivery.command.workflow).do_send(Deliver(delivery));
    }

    /// Runs of one workflow that were claimed together share a message.
    pub fn assign(&self, assignments: Vec<Assignment>) {
        let mut assignments = assignments.into_iter().peekable();
        while let Some(workflow) = assignments.peek().map(|next| next.claimed.workflow) {
            let same = std::iter::from_fn(|| {
                assignments.next_if(|next| next.claimed.workflow == workflow)
            });
            self.actor(workflow).do_send(Assign(same.collect()));
        }
    }

    pub fn retire_idle(&self) {
        let now = Instant::now();
        self.0.active.lock().retain(|_, (_, used)| now < *used + IDLE_FOR);
    }

    pub async fn finish_commands(&self) {
        self.0.home.commands.close();
        self.0.home.commands.wait().await;
    }

    fn actor(&self, workflow: WorkflowId) -> Addr<WorkflowActor> {
        let start = || {
            let home = self.0.home.clone();
            (
                WorkflowActor::start_in_arbiter(&self.0.arbiter, |_| WorkflowActor::new(home)),
                Instant::now(),
            )
        };
        let mut active = self.0.active.lock();
        let (address, used) = active.entry(workflow).or_insert_with(start);
        *used = Instant::now();
        address.clone()
    }
}
