//! Two routers can hold payments that exclude each other. If a correction takes away the reason
//! for one that was made and opens the other, the run stops before it pays.

use flumen_model::protocol::{StepError, StepErrorCode};

use crate::journal::BranchMark;
use crate::step_run::{Fault, StepRun};
use crate::walk::Interruption;
use crate::{DryRun, Execution, PlanStep, StepAddress};

impl StepRun<'_> {
    /// Called before each side effect.
    pub(crate) async fn check_for_paid_alternative(&self) -> Result<(), Fault> {
        let execution = self.execution;
        if !execution.setup.is_resumed() || execution.setup.is_forced {
            return Ok(());
        }
        let opened = self.opened_routers();
        if opened.is_empty() {
            return Ok(());
        }
        let ahead = execution.outdated_ahead.get_or_init(|| Box::pin(look_ahead(execution))).await;
        let recorder = execution.recorder.lock();
        let conflict = recorder.outdated_routers.iter().chain(ahead).find_map(|address| {
            let paid = execution.plan.by_uid(&address.uid)?;
            let is_alternative = |router: &&&PlanStep| {
                let shared = paid.shared_loops(router);
                !paid.contains(router)
                    && address.path.get(..shared) == self.frame.path.get(..shared)
            };
            Some((paid, *opened.iter().find(is_alternative)?))
        });
        let Some((paid, opened)) = conflict else { return Ok(()) };
        let message = format!(
            "A branch of router \"{}\" has already sent or paid, and no longer applies. Router \"{}\" \
             now takes a branch that the failed run did not, so the run stopped before paying along \
             both. Take back the first payment if it was wrong, then resume with `force: true`.",
            paid.id, opened.id
        );
        Err(Interruption::stop(Some(StepError::new(StepErrorCode::PlanChanged, message))).into())
    }

    /// The routers around the step whose branch no earlier run took.
    fn opened_routers(&self) -> Vec<&PlanStep> {
        let recorder = self.execution.recorder.lock();
        let is_opened = |block: &&PlanStep| {
            let entry = self.frame.address_of(block).and_then(|it| recorder.journal().get(&it));
            entry.is_some_and(|entry| entry.branch_mark == Some(BranchMark::Opened))
        };
        self.execution.plan.ancestors(self.step).filter(is_opened).collect()
    }
}

/// The router that paid may come later than the one that opens, so a dry run of the rest finds out
/// whether its branch still applies.
async fn look_ahead(execution: &Execution<'_>) -> Vec<StepAddress> {
    let recorder = {
        let recorder = execution.recorder.lock();
        let has_paid_router_ahead = recorder.journal().all().iter().any(|entry| {
            entry.is_inherited
                && matches!(entry.branch_mark, Some(BranchMark::Paid | BranchMark::Outdated))
        });
        if !has_paid_router_ahead {
            return Vec::new();
        }
        recorder.clone()
    };
    let host = DryRun::unrecorded(execution.host);
    let dry_run = Execution::with_recorder(execution.plan, execution.setup, recorder, &host);
    dry_run.walk().await.ok();
    dry_run.recorder.into_inner().outdated_routers
}
