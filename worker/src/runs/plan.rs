//! A revision that is ready to run on this worker.

use std::sync::Arc;

use flumen_engine::{Journal, Plan, RunSetup, adopt_format_1_resume};
use flumen_model::protocol::{Mode, Result, Uid};
use flumen_model::workflow::Workflow;
use flumen_store::{Store, StoredRun};
use foldhash::HashMap;
use tokio::sync::OnceCell;

use super::retry_while_unavailable;
use crate::sandbox::Source;

/// The first run that needs it compiles it.
pub(crate) type LazyPlan = OnceCell<LoadedPlan>;

pub(crate) struct LoadedPlan {
    pub workflow: Arc<Workflow>,
    pub plan: Plan,
    /// The code steps' sources, which remember whether they are slow.
    pub(super) sources: HashMap<Uid, Source>,
}

impl LoadedPlan {
    pub fn compile(workflow: Arc<Workflow>) -> Result<Self> {
        let plan = Plan::compile(&workflow.definition)?;
        let sources = (plan.steps().iter())
            .filter_map(|step| Some((step.uid.clone(), Source::new(step.code.as_deref()?))))
            .collect();
        Ok(Self { workflow, plan, sources })
    }

    /// Turns a stored run into what the engine takes, and reads the secrets that it needs.
    pub async fn set_up(
        &self,
        store: &Store,
        run: StoredRun,
        read_at_ms: u64,
    ) -> Result<(RunSetup, Journal)> {
        let (plan, tenant) = (&self.plan, self.workflow.tenant);
        let StoredRun { summary, head, trigger, mut journal, signals, .. } = run;
        if !head.handovers.is_empty() {
            adopt_format_1_resume(&mut journal, plan);
        }
        let test = head.test.unwrap_or_default();
        let mut setup = RunSetup {
            id: summary.id,
            tenant,
            effect_root: head.effect_root.unwrap_or(summary.id),
            is_forced: head.is_forced,
            trigger,
            secrets: Default::default(),
            public_url: String::new(),
            signals,
            signals_read_at_ms: read_at_ms,
            mocks: test.mocks,
            only: test.node,
            skips_after_undecided: test.mode == Mode::DryRun,
            recorded_bytes: 0,
            limits: store.limits().clone(),
            keyring: store.keyring()?.clone(),
        };
        // These are boxed, so that the many runs that need neither carry no room for them.
        if !plan.secret_names.is_empty() {
            let reading =
                retry_while_unavailable(|| store.read_secrets(tenant, &plan.secret_names));
            setup.secrets.extend(Box::pin(reading).await?);
        }
        if !plan.link_names.is_empty() {
            let reading = retry_while_unavailable(|| store.public_url());
            setup.public_url = Box::pin(reading).await?.as_deref().unwrap_or_default().to_owned();
        }
        Ok((setup, journal))
    }
}
