//! Edits to a router's branches. Each gives the router's id.

use std::collections::HashSet;

use super::admit::{Admission, check_branch, check_one_fallback};
use super::ids::Ids;
use super::tree::{find_branch, holds, require, search, step_mut};
use super::{AddBranch, DeleteBranch, UpdateBranch};
use crate::limits::Limits;
use crate::protocol::{Error, Result, StepId};
use crate::workflow::step::walk;
use crate::workflow::steps::Children;
use crate::workflow::{Definition, Step};

pub(super) fn add(definition: &mut Definition, edit: AddBranch, limits: &Limits) -> Result<StepId> {
    router(definition, &edit.node_id)?;
    let mut branch = Admission::new(limits).branch(edit.branch)?;
    Ids::besides(definition.walk()).assign(&mut branch.steps);
    branch.steps.extend(take_steps(definition, &edit.node_id, edit.node_ids)?);
    let router = router(definition, &edit.node_id)?;
    router.branches.push(branch);
    check_one_fallback(router)?;
    Ok(edit.node_id)
}

pub(super) fn update(
    definition: &mut Definition,
    edit: UpdateBranch,
    limits: &Limits,
) -> Result<StepId> {
    let id = &edit.node_id;
    let index = find_branch(router(definition, id)?, &edit.branch)?;
    let moved = take_steps(definition, id, edit.node_ids)?;
    if let Some(drafts) = edit.steps {
        let replaced = std::mem::take(&mut router(definition, id)?.branches[index].steps);
        let mut steps = Admission::replacing(&replaced, limits).steps(drafts)?;
        Ids::besides(definition.walk().chain(walk(&moved))).assign(&mut steps);
        router(definition, id)?.branches[index].steps = steps;
    }

    let router = router(definition, id)?;
    let branch = &mut router.branches[index];
    branch.steps.extend(moved);
    if let Some(name) = edit.name {
        branch.name = name;
    }
    branch.fallback = edit.fallback.unwrap_or(branch.fallback && edit.when.is_none());
    match edit.when {
        Some(when) => branch.when = Some(Admission::new(limits).when(when)?),
        None if branch.fallback => branch.when = None,
        None => {}
    }
    check_branch(branch)?;
    check_one_fallback(router)?;
    Ok(edit.node_id)
}

pub(super) fn delete(definition: &mut Definition, edit: DeleteBranch) -> Result<StepId> {
    let router = router(definition, &edit.node_id)?;
    let index = find_branch(router, &edit.branch)?;
    router.branches.remove(index);
    Ok(edit.node_id)
}

fn router<'a>(definition: &'a mut Definition, id: &StepId) -> Result<&'a mut Step> {
    let step = step_mut(definition, id, "nodeId")?;
    if step.step_type.kind().children != Children::Branches {
        let message =
            format!("Only a router has branches, and the type of \"{id}\" is {}.", step.step_type);
        return Err(Error::invalid("nodeId", message));
    }
    Ok(step)
}

/// Takes out of the tree the steps that are to move into a branch of `router`.
fn take_steps(
    definition: &mut Definition,
    router: &StepId,
    ids: Option<Vec<StepId>>,
) -> Result<Vec<Step>> {
    let ids = ids.unwrap_or_default();
    let mut seen = HashSet::new();
    for (index, id) in ids.iter().enumerate() {
        let path = format!("nodeIds[{index}]");
        if holds(require(definition, id, &path)?, router) {
            return Err(Error::invalid(
                path,
                format!("\"{id}\" is this router or holds it, so it cannot move into it."),
            ));
        }
        if !seen.insert(id) {
            return Err(Error::invalid(path, format!("\"{id}\" is listed twice.")));
        }
    }
    let mut taken = Vec::new();
    for id in &ids {
        // It may be inside a step that was taken before it.
        let found = search(&mut definition.steps, id).or_else(|| search(&mut taken, id));
        let step = found.map(|(steps, index)| steps.remove(index));
        taken.extend(step);
    }
    Ok(taken)
}
