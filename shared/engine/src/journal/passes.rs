//! Forgetting a loop's finished passes, so that a long loop takes no more memory than a short one.
//! Their entries stay in the stored journal, for callers and for a resume.

use std::sync::Arc;

use flumen_model::payload::Payload;
use flumen_model::protocol::StepStatus;
use flumen_model::workflow::{LoopOptions, StepType};
use serde_json::json;

use super::{Entry, Journal, NumberSet};
use crate::{Plan, StepAddress};

/// Forgetting goes through the whole journal, so it waits until this many passes have finished.
const PASSES_AT_ONCE: usize = 128;
/// It is also done each time that the journal has grown by this much.
pub(crate) const FORGET_AFTER_BYTES: usize = 1 << 20;
/// About what a kept result takes besides its payload.
const RESULT_MEMORY: usize = 250;

/// What is kept of one loop's passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Passes {
    pub finished: NumberSet,
    /// Those that are not null, unless together they are more than a step may output.
    pub results: Vec<PassResult>,
    pub result_bytes: usize,
    /// The loop's rendered options and their size in memory, once a turn has rendered them.
    pub options: Option<(Arc<LoopOptions>, usize)>,
}

/// The output of a pass's last step, as its entry has it.
#[derive(Clone, Debug)]
pub(crate) struct PassResult {
    pub index: usize,
    pub output: Payload,
    pub sealed: Option<String>,
}

impl Passes {
    pub(super) fn memory(&self) -> usize {
        let results = self.results.len() * RESULT_MEMORY;
        let texts = if self.results.is_empty() { 0 } else { self.result_bytes };
        results + texts + self.options.as_ref().map_or(0, |(_, memory)| *memory)
    }
}

impl Journal {
    /// Notes that a pass has finished. `last` is the position of its last step's entry.
    pub(crate) fn finish_pass(&mut self, block: StepAddress, last: usize, max_output: usize) {
        let (entry, passes) = (&self.entries[last], self.passes.entry(block).or_default());
        let Some(index) = entry.loop_path.last().map(|index| *index as usize) else { return };
        if !passes.finished.insert(index) {
            return;
        }
        self.finished_passes += 1;
        self.passes_to_forget += 1;
        passes.result_bytes += entry.output.measure().bytes + 1;
        if passes.result_bytes > max_output {
            passes.results = Vec::new();
        } else if !entry.output.is_null() {
            let mut output = entry.output.clone();
            if passes.results.len() >= PASSES_AT_ONCE {
                output.keep_only_text();
            }
            passes.results.push(PassResult { index, output, sealed: entry.sealed.clone() });
        }
    }

    /// Like `append`, but forgets the passes that have finished.
    pub fn append_forgetting(
        &mut self,
        chunk: &str,
        plan: &Plan,
        max_output: usize,
    ) -> flumen_model::protocol::Result<()> {
        for position in self.put_chunk(chunk)? {
            let entry = &self.entries[position];
            let step = plan.by_uid(&entry.uid).filter(|_| entry.ends_pass);
            if let Some(uid) = step.and_then(|step| step.loops.last())
                && let Some((_, outer)) = entry.loop_path.split_last()
            {
                self.finish_pass(StepAddress::new(uid, outer), position, max_output);
            }
        }
        self.forget_if_due(plan, FORGET_AFTER_BYTES);
        Ok(())
    }

    /// Forgets finished passes if there are many, or if the journal has grown by `bytes` since it
    /// last did. Returns whether it did, which changes the positions of entries.
    pub(crate) fn forget_if_due(&mut self, plan: &Plan, bytes: usize) -> bool {
        let is_due = self.passes_to_forget >= PASSES_AT_ONCE.max(self.entries.len() / 8)
            || (self.passes_to_forget > 0 && self.bytes_since_forgetting > bytes);
        if is_due {
            self.forget_finished_passes(plan);
        }
        is_due
    }

    pub(crate) fn forget_finished_passes(&mut self, plan: &Plan) {
        let output_node = plan.output_node.as_ref().and_then(|id| plan.by_id(id));
        let output = output_node.and_then(|step| crate::output::last_with_value(self, step));
        let output = output.map(|(entry, _)| entry.address());
        let mut passes = std::mem::take(&mut self.passes);
        let is_in_finished_pass = |entry: &Entry| {
            let loops = plan.by_uid(&entry.uid).map_or(&[][..], |step| &step.loops);
            (loops.iter().zip(&entry.loop_path).enumerate()).any(|(depth, (uid, index))| {
                let passes = passes.get(&StepAddress::new(uid, &entry.loop_path[..depth]));
                passes.is_some_and(|passes| passes.finished.contains(*index as usize))
            })
        };
        let is_needed = |entry: &Entry| {
            !is_in_finished_pass(entry) || output.as_ref() == Some(&entry.address())
        };
        // A late answer must still learn that its wait is over.
        for mut wait in self.retain(is_needed).filter(|entry| entry.step_type == StepType::Wait) {
            wait.input = json!({ "signal": wait.input["signal"] }).into();
            wait.input.keep_only_text();
            (wait.output, wait.sealed) = (Payload::default(), None);
            self.past_waits.insert(wait.address(), wait);
        }
        passes.retain(|address, _| {
            self.position(address)
                .map(|position| self.at(position))
                .is_some_and(|entry| entry.is_inherited || entry.status != StepStatus::Succeeded)
        });
        (self.passes, self.passes_to_forget, self.bytes_since_forgetting) = (passes, 0, 0);
    }

    pub fn finished_passes(&self) -> usize {
        self.finished_passes
    }

    pub(crate) fn has_finished_pass(&self, block: &StepAddress, index: u32) -> bool {
        self.passes.get(block).is_some_and(|passes| passes.finished.contains(index as usize))
    }

    /// The forgotten waits at an address, or in the passes inside it.
    pub(crate) fn past_waits(&self, within: &StepAddress) -> impl Iterator<Item = &Entry> {
        let from_first = self.past_waits.range(within..);
        from_first.take_while(|(address, _)| address.is_within(within)).map(|(_, wait)| wait)
    }
}
