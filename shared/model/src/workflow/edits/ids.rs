//! Gives each step an id that no other has, and keeps references true when an id changes.

use std::collections::{HashMap, HashSet};

use crate::protocol::arguments::quote;
use crate::protocol::{Error, Result, StepId};
use crate::workflow::Step;
use crate::workflow::references::follow_renames;
use crate::workflow::step::{for_each_mut, walk};

const LONGEST_ID: usize = 64;
/// Leaves room for a suffix.
const LONGEST_STEM: usize = 56;

pub(super) struct Ids {
    taken: HashSet<StepId>,
    last_suffix: HashMap<String, usize>,
}

impl Ids {
    pub fn besides<'a>(steps: impl Iterator<Item = &'a Step>) -> Self {
        Self { taken: steps.map(|step| step.id.clone()).collect(), last_suffix: HashMap::new() }
    }

    /// Settles the ids of new steps. Those that were asked for come first, so a made one never
    /// takes an id that a later step's references rely on.
    /// Where an older step has the id, the new steps that follow mean the new one by it.
    pub fn assign(&mut self, steps: &mut [Step]) {
        let older = |id: &&StepId| self.taken.contains(*id);
        let mut clashing: HashSet<_> =
            walk(steps).map(|step| &step.id).filter(older).cloned().collect();
        let mut is_settled = Vec::new();
        for_each_mut(steps, &mut |step| {
            is_settled.push(!step.id.as_str().is_empty() && self.taken.insert(step.id.clone()));
        });
        let (mut is_settled, mut new_ids) = (is_settled.into_iter(), HashMap::new());
        for_each_mut(steps, &mut |step| {
            if !new_ids.is_empty() {
                follow(step, &new_ids);
            }
            if is_settled.next() == Some(false) {
                let clash = clashing.take(&step.id);
                let asked = Some(step.id.to_string()).filter(|id| !id.is_empty());
                let made =
                    || step.name.as_deref().and_then(slug).or_else(|| slug(step.step_type.name()));
                step.id = self.claim(&asked.or_else(made).unwrap_or_default());
                new_ids.extend(clash.map(|asked| (asked, step.id.clone())));
            }
        });
    }

    /// Like `assign`, for the steps inside one whose own id is among those taken.
    pub fn assign_within(&mut self, parent: &mut Step) {
        self.taken.remove(&parent.id);
        self.assign(std::slice::from_mut(parent));
    }

    /// `wanted` if it is free, and otherwise that with the next free suffix.
    pub fn claim(&mut self, wanted: &str) -> StepId {
        let stem = &wanted[..wanted.floor_char_boundary(LONGEST_STEM)];
        let suffix = self.last_suffix.entry(stem.to_owned()).or_insert(1);
        let mut id = StepId::from(wanted);
        while !self.taken.insert(id.clone()) {
            *suffix += 1;
            id = StepId::from(format!("{stem}_{suffix}").as_str());
        }
        id
    }
}

pub(super) fn check_id(id: &str) -> Result<StepId> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    if id.starts_with(|first: char| first.is_ascii_lowercase())
        && id.len() <= LONGEST_ID
        && id.bytes().all(is_allowed)
    {
        return Ok(id.into());
    }
    let message = format!(
        "{} cannot be an id: use up to {LONGEST_ID} of a-z, 0-9 and _, starting with a letter, such as {}.",
        quote(id),
        quote(slug(id).as_deref().unwrap_or("read_xp"))
    );
    Err(Error::invalid("id", message))
}

/// "Read XP" gives `read_xp`. A name with no ASCII letter gives nothing.
pub(in crate::workflow) fn slug(name: &str) -> Option<String> {
    let from_letter = &name[name.find(|each: char| each.is_ascii_alphabetic())?..];
    let words = from_letter
        .split(|each: char| !each.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("_").to_ascii_lowercase();
    slug.truncate(LONGEST_STEM);
    Some(slug.trim_end_matches('_').to_owned())
}

/// Changes the ids of these steps, and the references to them that they hold.
pub(super) fn rename(steps: &mut [Step], new_ids: &HashMap<StepId, StepId>) {
    for_each_mut(steps, &mut |step| {
        if let Some(id) = new_ids.get(&step.id) {
            step.id = id.clone();
        }
        follow(step, new_ids);
    });
}

/// Changes the references in the step's own options and conditions.
fn follow(step: &mut Step, new_ids: &HashMap<StepId, StepId>) {
    let new_id = |id: &StepId| new_ids.get(id).cloned();
    let verbatim = step.step_type.kind().verbatim;
    for (_, value) in step.options.iter_mut().filter(|(key, _)| !verbatim.contains(&key.as_str())) {
        follow_renames(value, &new_id);
    }
    for group in step.branches.iter_mut().filter_map(|branch| branch.when.as_mut()) {
        group.for_each_operand(&mut |operand| follow_renames(operand, &new_id));
    }
}
