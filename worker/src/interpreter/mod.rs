//! The one interpreter, for live runs, tests, dry runs, retries and previews.
//!
//! It walks the plan from the top every time. A step with a recorded result is passed over, so
//! taking up a run after a sleep or a crash needs nothing but its journal. The modes differ only in
//! what [`Call`] does when a step is about to touch the world.

mod call;
mod dependence;
mod driver;
mod ledger;
mod plan;
mod scope;
mod scrubber;
mod strands;
mod walk;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use flumen_model::protocol::{Mode, Result, RunId, StepId};
use flumen_model::workflow::{Root, Workflow};
use flumen_store::{Journal, Outcome, Signal, StoredRun};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

pub(crate) use call::{Call, Fault, patiently};
pub(crate) use driver::execute;
use ledger::Ledger;
pub(crate) use plan::{LazyPlan, Plan, PlanStep};
pub(crate) use scope::Frame;
use strands::Strands;
pub(crate) use walk::Halt;

use crate::Services;
use crate::dispatch::Lease;

/// What happens when a step would send, pay or wait.
enum World {
    Live,
    DryRun,
    /// It gets the answer that it got then.
    Preview(Box<Past>),
}

struct Past {
    ledger: Ledger,
    /// The revision that the run had, if it is still kept.
    workflow: Option<Arc<Workflow>>,
}

/// One worker's turn at one run.
pub(crate) struct Execution {
    pub services: Arc<Services>,
    pub plan: Arc<Plan>,
    id: RunId,
    /// The run that effect keys are made from.
    effect_root: RunId,
    world: World,
    /// A preview has none, and commits nothing.
    lease: Option<Lease>,
    trigger: Value,
    /// Secrets and signal links.
    confidential: HashMap<Root, Value>,
    mocks: BTreeMap<StepId, Value>,
    /// The one step that a test of a node runs.
    only: Option<StepId>,
    signals: Vec<Signal>,
    ledger: Mutex<Ledger>,
    pub strands: Strands,
    /// When the run's first turn began.
    started_ms: u64,
    /// Redis's time at the claim, and ours.
    claimed_ms: u64,
    claimed_at: Instant,
}

impl Execution {
    fn new(
        services: Arc<Services>,
        plan: Arc<Plan>,
        run: StoredRun,
        claimed_ms: u64,
    ) -> Result<Self> {
        let started_ms = run.started_at_ms().unwrap_or(claimed_ms);
        let test = run.head.test.unwrap_or_default();
        let keyring = services.store.keyring()?.clone();
        Ok(Self {
            ledger: Mutex::new(Ledger::open(run.journal, &plan, keyring)?),
            services,
            plan,
            id: run.summary.id,
            effect_root: run.head.effect_root.unwrap_or(run.summary.id),
            world: if test.mode == Mode::Live { World::Live } else { World::DryRun },
            lease: None,
            trigger: run.trigger,
            confidential: HashMap::new(),
            mocks: test.mocks,
            only: test.node,
            signals: run.signals,
            strands: Strands::default(),
            started_ms,
            claimed_ms,
            claimed_at: Instant::now(),
        })
    }

    async fn load_confidential(&mut self) -> Result<()> {
        let (store, plan) = (&self.services.store, &self.plan);
        let ledger = self.ledger.get_mut();
        if !plan.secret_names.is_empty() {
            for (name, secret) in
                patiently(|| store.read_secrets(plan.workflow.tenant, &plan.secret_names)).await?
            {
                ledger.scrubber.hide(&secret);
                self.confidential.insert(Root::Secret(name), secret.into());
            }
        }
        for name in &plan.signal_names {
            let base = patiently(|| store.public_url()).await?.unwrap_or_default();
            let link =
                format!("{}{}", base.trim_end_matches('/'), store.signal_link(self.id, name)?);
            ledger.scrubber.hide(&link);
            ledger.scrubber.hide(link.rsplit('/').next().unwrap_or_default());
            self.confidential.insert(Root::SignalUrl(name.clone()), link.into());
        }
        Ok(())
    }

    /// Whether it is a retry from the failed step.
    fn resumes(&self) -> bool {
        self.effect_root != self.id
    }

    /// By Redis's clock, so that every worker agrees on it.
    pub fn now_ms(&self) -> u64 {
        self.claimed_ms + flumen_model::duration::millis(self.claimed_at.elapsed())
    }
}

/// Runs `plan` on a past run's trigger and recorded answers. Nothing is saved or sent.
pub(crate) async fn replay(
    services: Arc<Services>,
    plan: Arc<Plan>,
    mut past: StoredRun,
    workflow: Option<Arc<Workflow>>,
) -> Result<(Journal, Outcome)> {
    let recorded =
        Ledger::open(std::mem::take(&mut past.journal), &plan, services.store.keyring()?.clone())?;
    let began_ms = past.summary.created_at.as_millisecond().unsigned_abs();
    let mut execution = Execution::new(services, plan, past, began_ms)?;
    execution.ledger.get_mut().scrubber = recorded.scrubber.clone();
    execution.world = World::Preview(Box::new(Past { ledger: recorded, workflow }));
    execution.load_confidential().await?;
    let ended = execution.walk().await;
    let outcome = execution.conclude(ended.err().and_then(Halt::into_error));
    Ok((execution.ledger.into_inner().into_journal(), outcome))
}
