//! Noting how an edit relates to the side effects that may have happened before it.

use std::collections::BTreeSet;

use flumen_model::protocol::Uid;
use foldhash::{HashMap, HashSet};

use super::counterpart::Counterparts;
use crate::journal::EditNotes;
use crate::{Journal, Plan, PlanStep};

pub(super) fn by_step(journal: &Journal) -> HashMap<Uid, EditNotes> {
    let noted =
        journal.all().iter().filter_map(|entry| Some((entry, entry.edit_notes.as_deref()?)));
    noted.map(|(entry, notes)| (entry.uid.clone(), notes.clone())).collect()
}

/// `steps` has the counterpart of each entry.
pub(super) fn update(
    journal: &mut Journal,
    steps: &[Option<&PlanStep>],
    counterparts: &Counterparts<'_>,
    is_forced: bool,
) {
    let (mut earlier, mut noted) = (by_step(journal), HashSet::default());
    let added = counterparts.new_effects(|_| true);
    for (position, step) in steps.iter().enumerate() {
        let entry = journal.at_mut(position);
        entry.edit_notes = None;
        if !entry.may_have_acted() || !noted.insert(entry.uid.clone()) {
            continue;
        }
        let mut notes = earlier.remove(&entry.uid).unwrap_or_default();
        match step {
            Some(step) => {
                notes.added.extend(added.iter().map(|step| step.uid.clone()));
                notes.alternatives = match is_forced {
                    true => BTreeSet::new(),
                    false => alternatives(step, &notes.alternatives, counterparts),
                };
            }
            // The caller has said that the step's successors are other payments.
            None if is_forced => continue,
            None => {}
        }
        entry.edit_notes = (notes != EditNotes::default()).then(|| notes.into());
    }
}

/// The side effects that could now run in place of `paid`. A router stays with the branch that has
/// paid, so there are none unless the step has left that branch.
fn alternatives(
    paid: &PlanStep,
    earlier: &BTreeSet<Uid>,
    counterparts: &Counterparts<'_>,
) -> BTreeSet<Uid> {
    let plan = counterparts.new_plan;
    let mut around = [paid].into_iter().chain(plan.ancestors(paid));
    if earlier.is_empty() && !around.any(|step| counterparts.has_moved(step)) {
        return BTreeSet::new();
    }
    let could_both_run = |other: &PlanStep| {
        counterparts.old_plan.is_some_and(|old| {
            let both = old.by_uid(&paid.uid).zip(old.by_uid(&other.uid));
            both.is_some_and(|(paid, other)| !exclude_each_other(old, paid, other))
        })
    };
    let is_alternative = |other: &&PlanStep| {
        other.has_side_effect && exclude_each_other(plan, paid, other) && !could_both_run(other)
    };
    plan.steps().iter().filter(is_alternative).map(|step| step.uid.clone()).collect()
}

/// Whether the steps are in different branches of a block that chooses one.
fn exclude_each_other(plan: &Plan, one: &PlanStep, other: &PlanStep) -> bool {
    plan.ancestors(one).find(|block| block.contains(other)).is_some_and(|block| {
        block.block().is_some_and(|kind| kind.chooses())
            && block.branch_holding(one) != block.branch_holding(other)
    })
}
