//! Gives each step and branch a uid, and keeps it through every edit.
//!
//! A step's uid is its first id, unless another step has had that uid. So a definition that was
//! stored without uids has the ones that it would have been given.

use std::collections::{HashMap, HashSet};

use super::ids::slug;
use crate::protocol::arguments::quote;
use crate::protocol::{Error, Result, Uid};
use crate::workflow::step::for_each_mut;
use crate::workflow::{Branch, Definition, Step};

const LONGEST_UID: usize = 160;
/// This bounds what deletions can add to a stored workflow.
const MAX_RETIRED: usize = 2_000;

/// A step or a branch, as far as its identity goes.
struct Identity {
    /// Empty if the caller sent none.
    uid: Uid,
    /// What it is matched by without a uid: a step's id, or a branch's router and name.
    name: String,
    default_uid: String,
}

impl Identity {
    fn of_step(step: &Step) -> Self {
        Self { uid: step.uid.clone(), name: step.id.to_string(), default_uid: step.id.to_string() }
    }

    fn of_branch(router: &Step, branch: &Branch) -> Self {
        Self {
            uid: branch.uid.clone(),
            name: format!("{}/{}", router.uid, branch.name),
            default_uid: format!(
                "{}-{}",
                router.uid,
                slug(&branch.name).unwrap_or("branch".into())
            ),
        }
    }
}

fn steps_of(definition: &Definition) -> Vec<Identity> {
    definition.walk().map(Identity::of_step).collect()
}

fn branches_of(definition: &Definition) -> Vec<Identity> {
    let branches = definition.walk().flat_map(|router| {
        router.branches.iter().map(move |branch| Identity::of_branch(router, branch))
    });
    branches.collect()
}

/// The uids that a definition had before an edit.
#[derive(Default)]
pub(super) struct KnownUids {
    steps: Vec<Identity>,
    branches: Vec<Identity>,
    retired: Vec<Uid>,
}

impl KnownUids {
    pub fn of(definition: &Definition) -> Self {
        Self {
            steps: steps_of(definition),
            branches: branches_of(definition),
            retired: definition.retired_uids.clone(),
        }
    }

    /// Gives every step and branch of the edited definition a uid that no other has.
    pub fn assign(self, edited: &mut Definition) {
        let known = self.steps.iter().chain(&self.branches).map(|known| &known.uid);
        let mut chooser =
            Chooser { reserved: known.chain(&self.retired).collect(), given: HashSet::new() };

        let mut uids = chooser.choose(&steps_of(edited), &self.steps).into_iter();
        for_each_mut(&mut edited.steps, &mut |step| step.uid = uids.next().unwrap_or_default());
        let mut uids = chooser.choose(&branches_of(edited), &self.branches).into_iter();
        for_each_mut(&mut edited.steps, &mut |step| {
            step.branches.iter_mut().zip(&mut uids).for_each(|(branch, uid)| branch.uid = uid);
        });
        self.retire_missing(edited);
    }

    /// Remembers the uids that `edited` no longer has.
    pub fn retire_missing(self, edited: &mut Definition) {
        let present = steps_of(edited).into_iter().chain(branches_of(edited));
        let present: HashSet<_> = present.map(|identity| identity.uid).collect();
        let known = self.steps.into_iter().chain(self.branches).map(|known| known.uid);
        let mut retired: Vec<_> =
            self.retired.into_iter().chain(known).filter(|uid| !present.contains(uid)).collect();
        retired.drain(..retired.len().saturating_sub(MAX_RETIRED));
        edited.retired_uids = retired;
    }
}

/// Gives the uids that something could take, best first.
type Rule<'a> = &'a dyn Fn(&Identity) -> Vec<Uid>;

struct Chooser<'a> {
    /// These are never made up for something new.
    reserved: HashSet<&'a Uid>,
    given: HashSet<Uid>,
}

impl Chooser<'_> {
    /// Returns a uid for each of `wanted`. Each rule serves all of them before the next is tried,
    /// so that a copy never takes the uid of its original.
    fn choose(&mut self, wanted: &[Identity], known: &[Identity]) -> Vec<Uid> {
        let name_of: HashMap<_, _> = known.iter().map(|each| (&each.uid, &each.name)).collect();
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for each in known {
            by_name.entry(&each.name).or_default().push(each.uid.clone());
        }
        let sent_if =
            |each: &Identity, holds: bool| Vec::from_iter(holds.then(|| each.uid.clone()));
        let rules: [Rule<'_>; 4] = [
            &|each| sent_if(each, name_of.get(&each.uid) == Some(&&each.name)),
            &|each| sent_if(each, name_of.contains_key(&each.uid)),
            &|each| by_name.get(&each.name).cloned().unwrap_or_default(),
            &|each| sent_if(each, !each.uid.as_str().is_empty()),
        ];
        let mut chosen = vec![None; wanted.len()];
        for rule in rules {
            for (each, uid) in wanted.iter().zip(&mut chosen).filter(|(_, uid)| uid.is_none()) {
                *uid = rule(each).into_iter().find(|uid| self.given.insert(uid.clone()));
            }
        }
        let chosen = wanted.iter().zip(chosen);
        chosen.map(|(each, uid)| uid.unwrap_or_else(|| self.new_uid(&each.default_uid))).collect()
    }

    fn new_uid(&mut self, default: &str) -> Uid {
        let stem = &default[..default.floor_char_boundary(LONGEST_UID - "-99999".len())];
        let (mut uid, mut suffix) = (Uid::from(stem), 1);
        while self.reserved.contains(&uid) || !self.given.insert(uid.clone()) {
            suffix += 1;
            uid = format!("{stem}-{suffix}").as_str().into();
        }
        uid
    }
}

/// Completes a definition that was stored without uids.
pub fn give_default_uids(definition: &mut Definition) {
    if definition.walk().any(|step| step.uid.as_str().is_empty()) {
        KnownUids::default().assign(definition);
    }
}

/// A uid goes into effect keys and links, so it has few kinds of character.
pub(super) fn check_uid(uid: Option<String>) -> Result<Uid> {
    let uid = uid.unwrap_or_default();
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-');
    if uid.len() > LONGEST_UID || !uid.bytes().all(is_allowed) {
        let message = format!(
            "{} is not a uid that Flumen gave. Send back the one that you read, or leave it out.",
            quote(&uid)
        );
        return Err(Error::invalid("uid", message));
    }
    Ok(uid.as_str().into())
}
