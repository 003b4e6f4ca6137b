//! `loop`: runs its steps once for each item, a few passes at a time.
//!
//! When a pass fails or stops the run, no new step begins, but steps in flight end and are recorded.

use std::collections::HashMap;

use flumen_model::limits::describe_excess;
use flumen_model::protocol::{StepError, StepErrorCode};
use flumen_model::workflow::{LoopOptions, OnError};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::{Block, BlockEdit};
use crate::Entry;
use crate::journal::BranchMark;
use crate::step_run::{Fault, StepRun};
use crate::walk::Interruption;

pub(crate) struct Loop;

impl Block for Loop {
    fn run<'a>(
        &self,
        run: &'a mut StepRun<'_>,
        options: Value,
    ) -> BoxFuture<'a, Result<Value, Fault>> {
        async move {
            let options =
                checked_options(run, options).inspect_err(|_| run.keep_inherited_input())?;
            run.record_running();
            run_passes(run, options).await
        }
        .boxed()
    }

    fn repeats(&self) -> bool {
        true
    }

    fn may_still_enter(&self, entry: &Entry, _: usize, pass: Option<u32>) -> bool {
        entry.input["items"].get(pass.unwrap_or(0) as usize).is_some()
    }

    fn follow_edit(&self, entry: &Entry, edit: &BlockEdit<'_>) -> Option<Entry> {
        let (plan, step) = edit.new;
        let is_paid = edit.journal.may_have_acted(plan.inside(step), &entry.loop_path);
        let stays_outdated = entry.branch_mark == Some(BranchMark::Outdated) && !edit.is_forced;
        (is_paid && !stays_outdated)
            .then(|| Entry { branch_mark: Some(BranchMark::Paid), ..entry.clone() })
    }
}

fn checked_options(run: &mut StepRun<'_>, options: Value) -> Result<LoopOptions, Fault> {
    let options: LoopOptions = run.decode(options)?;
    let (count, limit) = (options.items.len(), run.execution.setup.limits.max_loop_items);
    if count > limit {
        let message = describe_excess(&format!("A list of {count} items"), "maxLoopItems", limit);
        return Err(StepError::new(StepErrorCode::LimitExceeded, message).into());
    }
    check_paid_items(run)?;
    if has_dropped_paid_pass(run, count) {
        run.mark_paid(false);
    }
    Ok(options)
}

async fn run_passes(run: &mut StepRun<'_>, options: LoopOptions) -> Result<Value, Fault> {
    let (execution, step, outer) = (run.execution, run.step, run.frame);
    let body = step.branches.first().map_or(&[][..], |body| &body.steps);
    let abandoned = outer.child_token();
    let mut passes = (0..).zip(&options.items).map(|(index, item)| {
        let frame = outer.enter(step, index, item, Some(&abandoned));
        async move {
            execution.run_steps(body, &frame).await?;
            Ok((index as usize, execution.last_output(body, &frame)))
        }
    });
    let (mut in_flight, mut counted) = (FuturesUnordered::new(), 0_usize);
    let (mut results, mut interruption) = (vec![Value::Null; options.items.len()], None);
    loop {
        let limit = (options.concurrency as usize).min(counted.max(1) + execution.sleepers.room());
        while !abandoned.is_cancelled()
            && in_flight.len() < limit
            && let Some(pass) = passes.next()
        {
            in_flight.push(pass);
        }
        let before = std::mem::replace(&mut counted, in_flight.len());
        execution.sleepers.passes_changed(before, counted);
        match in_flight.next().await {
            None => break,
            Some(Ok((index, Ok(output)))) => results[index] = output,
            Some(Ok((_, Err(mock)))) => run.entry.needs_mock = Some(mock),
            Some(Err(next)) => {
                // The other passes do not depend on an undecided one, unless it might stop the run.
                if !matches!(next, Interruption::Undecided(_)) || run.can_stop() {
                    abandoned.cancel();
                }
                let weight = |interruption: &Interruption| weight(interruption, step.on_error);
                if interruption.as_ref().is_none_or(|first| weight(&next) > weight(first)) {
                    interruption = Some(next);
                }
            }
        }
    }
    let has_passes_left = passes.next().is_some();
    match interruption.or(has_passes_left.then_some(Interruption::Abandoned)) {
        Some(interruption) => Err(interruption.into()),
        None if run.entry.needs_mock.is_some() => Ok(json!({})),
        None => Ok(json!({ "results": results })),
    }
}

/// Of several passes that end early, the heaviest decides how the loop ends. So a `stop` hides no
/// failure, and a loop is not tried again if one of its passes would only fail again.
fn weight(interruption: &Interruption, on_error: OnError) -> u8 {
    match interruption {
        Interruption::Abandoned => 0,
        Interruption::Undecided(_) => 1,
        Interruption::Stopped(stop) if stop.error.is_none() && on_error == OnError::Fail => 2,
        Interruption::Failed(failure) if failure.is_retryable => 3,
        Interruption::Failed(_) => 4,
        Interruption::Stopped(stop) if stop.error.is_none() => 5,
        Interruption::Stopped(_) => 6,
    }
}

/// Passes are known by their index, so an item that moves would be paid again, or not at all.
fn check_paid_items(run: &StepRun<'_>) -> Result<(), Fault> {
    let Some(inherited) = &run.inherited else { return Ok(()) };
    let (earlier, items) = (&inherited.input["items"], &run.entry.input["items"]);
    let (body, recorder) = (run.execution.plan.inside(run.step), run.execution.recorder.lock());
    let is_paid =
        |index| recorder.journal().may_have_acted(body, &[&run.frame.path[..], &[index]].concat());
    let mut displaced = HashMap::<_, bool>::new();
    for (index, item) in differing_items(earlier, items) {
        *displaced.entry(item).or_default() |= is_paid(index);
    }
    let moved = differing_items(items, earlier).find(|(index, item)| {
        displaced.get(item).is_some_and(|was_paid| *was_paid || is_paid(*index))
    });
    // An item that was both moved and corrected shows only in the length of the list.
    let is_resized = item_count(earlier) != item_count(items);
    let replaced =
        || differing_items(items, earlier).find(|(index, _)| is_resized && is_paid(*index));
    let Some((index, _)) = moved.or_else(replaced) else { return Ok(()) };
    let message = format!(
        "The item at index {index} has moved since an earlier run acted on this list. Keep every \
         item where it was, and correct the failed ones in place."
    );
    Err(StepError::new(StepErrorCode::ItemsChanged, message).into())
}

fn has_dropped_paid_pass(run: &StepRun<'_>, count: usize) -> bool {
    if run.inherited.is_none() {
        return false;
    }
    let (path, recorder) = (&run.frame.path, run.execution.recorder.lock());
    let (journal, body) = (recorder.journal(), run.execution.plan.inside(run.step));
    let mut entries = body.iter().flat_map(|step| journal.within(&step.uid, path));
    entries.any(|position| {
        let entry = journal.at(position);
        entry.loop_path.get(path.len()).is_some_and(|pass| *pass as usize >= count)
            && entry.may_have_acted()
    })
}

fn item_count(list: &Value) -> usize {
    list.as_array().map_or(0, Vec::len)
}

/// The items of `list` that `other` does not have at the same index.
fn differing_items<'a>(
    list: &'a Value,
    other: &'a Value,
) -> impl Iterator<Item = (u32, &'a Value)> {
    let items = (0..).zip(list.as_array().into_iter().flatten());
    items.filter(|&(index, item)| other.get(index as usize) != Some(item))
}
