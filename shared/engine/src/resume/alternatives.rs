//! Payments can exclude each other. If one has been made, and a correction or an edit sends the
//! run to another in its place, the run stops before it pays.

use flumen_model::protocol::{StepError, StepErrorCode, Uid};
use foldhash::HashMap;

use super::edit_notes;
use crate::journal::{BranchMark, EditNotes};
use crate::step_run::{Fault, StepRun};
use crate::walk::Interruption;
use crate::{DryRun, Entry, Execution, Journal, PlanStep, StepAddress};

/// What a resumed run knows of the payments that earlier runs made.
#[derive(Clone, Default)]
pub(crate) struct Alternatives {
    /// The blocks that are marked [`BranchMark::Outdated`].
    pub outdated: Vec<StepAddress>,
    /// A block that may have acted has yet to be reached, and may then turn out to be outdated.
    has_unchecked_block: bool,
    notes: HashMap<Uid, EditNotes>,
}

impl Alternatives {
    pub fn of(journal: &Journal) -> Self {
        let outdated = journal.entries().filter(|it| it.branch_mark == Some(BranchMark::Outdated));
        let is_unchecked = |entry: &Entry| {
            entry.is_inherited
                && matches!(entry.branch_mark, Some(BranchMark::Paid | BranchMark::Outdated))
        };
        Self {
            outdated: outdated.map(Entry::address).collect(),
            has_unchecked_block: journal.all().iter().any(is_unchecked),
            notes: edit_notes::by_step(journal),
        }
    }
}

impl StepRun<'_> {
    /// For a block in which an earlier run may have acted.
    pub(crate) fn mark_paid(&mut self, still_applies: bool) {
        self.entry.branch_mark = Some(BranchMark::Paid);
        if !still_applies && !self.execution.setup.is_forced {
            self.entry.branch_mark = Some(BranchMark::Outdated);
            self.execution.recorder.lock().alternatives.outdated.push(self.entry.address());
        }
    }

    /// Called before each side effect.
    pub(crate) async fn check_for_paid_alternative(&self) -> Result<(), Fault> {
        let setup = self.execution.setup;
        if !setup.is_resumed() || setup.is_forced {
            return Ok(());
        }
        let cause = if let Some(paid) = self.paid_in_another_branch() {
            format!(
                "Step \"{}\" has already sent or paid, and has since been moved to a branch that the \
                 run does not take. Step \"{}\" is in the branch that it takes",
                paid.id, self.step.id
            )
        } else if let Some((paid, opened)) = self.paid_and_outdated().await {
            format!(
                "What step \"{}\" has already sent or paid no longer applies. Router \"{}\" now takes \
                 a branch that the failed run did not",
                paid.id, opened.id
            )
        } else {
            return Ok(());
        };
        let message = format!(
            "{cause}, so the run stopped before paying both. Take back the first payment if it was \
             wrong, then resume with `force: true`."
        );
        Err(Interruption::stop(Some(StepError::new(StepErrorCode::PlanChanged, message))).into())
    }

    fn paid_in_another_branch(&self) -> Option<&PlanStep> {
        let recorder = self.execution.recorder.lock();
        let notes = recorder.alternatives.notes.iter();
        let moved = notes.filter(|(_, notes)| notes.alternatives.contains(&self.step.uid));
        let mut moved = moved.filter_map(|(uid, _)| self.execution.plan.by_uid(uid));
        moved.find(|step| self.has_acted_in_this_pass(step, recorder.journal()))
    }

    /// A step whose payment no longer applies, and a router around this one that has opened.
    async fn paid_and_outdated(&self) -> Option<(&PlanStep, &PlanStep)> {
        let (execution, opened) = (self.execution, self.opened_routers());
        if opened.is_empty() {
            return None;
        }
        let ahead = match self.may_have_paid_ahead() {
            true => {
                &execution.outdated_ahead.get_or_init(|| Box::pin(look_ahead(execution))).await[..]
            }
            false => &[],
        };
        let recorder = execution.recorder.lock();
        recorder.alternatives.outdated.iter().chain(ahead).find_map(|address| {
            let paid = execution.plan.by_uid(&address.uid)?;
            let is_alternative = |router: &&&PlanStep| {
                let shared = paid.shared_loops(router);
                !paid.contains(router)
                    && address.path.get(..shared) == self.frame.path.get(..shared)
            };
            Some((paid, *opened.iter().find(is_alternative)?))
        })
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

    fn may_have_paid_ahead(&self) -> bool {
        let recorder = self.execution.recorder.lock();
        let mut later = self.execution.plan.steps()[self.step.index + 1..].iter();
        recorder.alternatives.has_unchecked_block
            || later.any(|step| self.has_acted_in_this_pass(step, recorder.journal()))
    }

    fn has_acted_in_this_pass(&self, step: &PlanStep, journal: &Journal) -> bool {
        journal.may_have_acted([step], &self.frame.path[..step.shared_loops(self.step)])
    }
}

/// What has paid may come later than the router that opens, so a dry run of the rest finds out
/// whether it still applies. What that dry run does not reach is taken not to.
async fn look_ahead(execution: &Execution<'_>) -> Vec<StepAddress> {
    let (plan, recorder) = (execution.plan, execution.recorder.lock().clone());
    let host = DryRun::unrecorded(execution.host);
    let dry_run = Execution::with_recorder(plan, execution.setup, recorder, &host);
    let ended = dry_run.walk().await;
    let mut recorder = dry_run.recorder.into_inner();
    let mut outdated = std::mem::take(&mut recorder.alternatives.outdated);
    let journal = recorder.journal();
    let last = match ended {
        Err(Interruption::Stopped(stop)) => stop.entries.first().map(Entry::address),
        Err(_) => {
            let ended_it =
                |entry: &&Entry| entry.failed_by_itself() && !entry.failed_but_continued();
            journal.entries().find(ended_it).map(Entry::address)
        }
        Ok(()) => None,
    };
    if let Some((last, path)) = last.and_then(|last| Some((plan.by_uid(&last.uid)?, last.path))) {
        for step in plan.steps()[last.index + 1..].iter().filter(|step| step.has_side_effect) {
            let entries = journal.within(&step.uid, &path[..step.shared_loops(last)]);
            let paid = entries.map(|at| journal.at(at)).find(|entry| entry.may_have_acted());
            outdated.extend(paid.map(Entry::address));
        }
    }
    outdated
}
