//! `loop`: runs its steps once for each item, a few passes at a time.
//!
//! When a pass fails or stops the run, no new step begins, but steps in flight end and are recorded.

use std::collections::HashMap;
use std::sync::Arc;

use flumen_model::limits::describe_excess;
use flumen_model::payload::Payload;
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
        rendered: Value,
    ) -> BoxFuture<'a, Result<Payload, Fault>> {
        async move {
            let options = match kept_options(run) {
                Some(options) => options,
                None => keep_options(run, rendered).inspect_err(|_| run.keep_inherited_input())?,
            };
            run.record_running();
            run_passes(run, &options).await?;
            output(run, options.items.len())
        }
        .boxed()
    }

    /// A long list is rendered once, not at each turn.
    fn needs_options(&self, run: &StepRun<'_>) -> bool {
        kept_options(run).is_none()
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

fn kept_options(run: &StepRun<'_>) -> Option<Arc<LoopOptions>> {
    let recorder = run.execution.recorder.lock();
    let (options, _) = recorder.journal().passes.get(&run.entry.address())?.options.as_ref()?;
    Some(Arc::clone(options))
}

fn keep_options(run: &mut StepRun<'_>, rendered: Value) -> Result<Arc<LoopOptions>, Fault> {
    let options: Arc<LoopOptions> = Arc::new(run.decode(rendered)?);
    let (count, limit) = (options.items.len(), run.execution.setup.limits.max_loop_items);
    if count > limit {
        let message = describe_excess(&format!("A list of {count} items"), "maxLoopItems", limit);
        return Err(StepError::new(StepErrorCode::LimitExceeded, message).into());
    }
    check_paid_items(run)?;
    if has_dropped_paid_pass(run, count) {
        run.mark_paid(false);
    }
    run.rendered = None;
    let kept = (Arc::clone(&options), run.entry.input.measure().parsed_bytes());
    run.execution.recorder.lock().passes(&run.entry.address()).options = Some(kept);
    Ok(options)
}

async fn run_passes(run: &mut StepRun<'_>, options: &LoopOptions) -> Result<(), Fault> {
    let (execution, step, outer, address) =
        (run.execution, run.step, run.frame, &run.entry.address());
    let Some((body, last)) =
        step.branches.first().and_then(|it| Some((&it.steps, it.steps.last()?)))
    else {
        return Ok(());
    };
    let (abandoned, last) = (outer.child_token(), &execution.plan.steps()[*last]);
    let finished = execution.recorder.lock().passes(address).finished.clone();
    let mut passes = finished.missing_below(options.items.len()).map(|index| {
        let frame = outer.enter(step, index as u32, &options.items[index], Some(&abandoned));
        async move {
            execution.run_steps(body, &frame).await?;
            Ok(execution.last_output(body, &frame).map(|_| {
                let last = last.address(&frame.path);
                execution.recorder.lock().finish_pass(address, &last, execution.setup);
            }))
        }
    });
    let (mut in_flight, mut counted, mut interruption) = (FuturesUnordered::new(), 0_usize, None);
    loop {
        let is_full =
            execution.recorder.lock().recorded_bytes() > execution.setup.limits.max_run_record;
        let limit = if is_full { 1 } else { options.concurrency as usize };
        let limit = limit.min(counted.max(1) + execution.sleepers.room());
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
            Some(Ok(Ok(()))) => {}
            Some(Ok(Err(mock))) => run.entry.needs_mock = Some(mock),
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
    let interruption = interruption.or(has_passes_left.then_some(Interruption::Abandoned));
    interruption.map_or(Ok(()), |interruption| Err(interruption.into()))
}

/// Every pass has run, so results that are too large are left out rather than failing the loop.
fn output(run: &StepRun<'_>, count: usize) -> Result<Payload, Fault> {
    let (setup, address) = (run.execution.setup, run.entry.address());
    let mut recorder = run.execution.recorder.lock();
    let (passes, limit) = (recorder.passes(&address), setup.limits.max_step_output);
    passes.options = None;
    if run.entry.needs_mock.is_some() {
        return Ok(json!({}).into());
    }
    if passes.result_bytes <= limit {
        let results = recorder.take_results(&address, count, setup);
        let results =
            results.map_err(|error| StepError::new(StepErrorCode::Internal, error.message))?;
        let output = Payload::from(Value::from_iter([("results", results)]));
        if output.measure().bytes <= limit {
            return Ok(output);
        }
    }
    let note = describe_excess(
        "The list of results",
        "maxStepOutput",
        format_args!("{limit} bytes"),
    ) + " All passes ran. To have it, end each with a `set` step that keeps only what is needed.";
    Ok(json!({ "passes": count, "resultsOmitted": note }).into())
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
    if inherited.input == run.entry.input {
        return Ok(());
    }
    let (earlier, items) = (&inherited.input.view()["items"], &run.entry.input.view()["items"]);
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
