//! Deciding what becomes of an answer, from the stored run. The first answer to a wait stands.
//!
//! The decision holds as long as the run gets no other signal, which the store checks as it writes.

use flumen_model::protocol::{Error, OpenWait, Result, StepId, StepStatus, arguments};
use flumen_model::workflow::StepType;
use serde_json::Value;

use super::inbox::{first_reached, signal_name};
use super::{Inbox, Signal};
use crate::journal::timestamp;
use crate::{Entry, Journal, Plan, StepAddress};

/// What an answer is for.
#[derive(Clone, Debug)]
pub enum Target {
    /// The oldest wait of this name that has no answer, or else the next to begin.
    Name(String),
    /// The first of these waits that the run reaches.
    Waits { name: String, waits: Vec<StepAddress> },
    /// All waits of one name share such a link, and it works once.
    Format1Link { name: String },
}

pub enum Match {
    Accepted(Acceptance),
    /// It holds the answer that stands.
    AlreadyAnswered(Value),
    /// The wait has expired, or there is none.
    Closed,
}

pub struct Acceptance {
    pub name: String,
    pub waits: Vec<StepAddress>,
    /// The wait that gets the answer, if the run has reached it.
    pub open_wait: Option<OpenWait>,
    /// A worker that went by the name alone might give the answer to another wait.
    pub needs_address: bool,
}

impl Acceptance {
    /// The signal queues for the waits of this name.
    pub fn queued(name: &str) -> Self {
        Self { name: name.to_owned(), waits: Vec::new(), open_wait: None, needs_address: false }
    }
}

impl Target {
    pub fn name(&self) -> &str {
        let (Self::Name(name) | Self::Waits { name, .. } | Self::Format1Link { name }) = self;
        name
    }

    /// One `wait` step in one pass. `name` is needed only if neither the plan nor the run has it.
    pub fn step(
        plan: &Plan,
        journal: &Journal,
        id: &StepId,
        loop_path: &[u32],
        name: Option<&str>,
    ) -> Result<Self> {
        let step = plan.by_id(id).filter(|step| step.step_type == StepType::Wait).ok_or_else(|| {
            let message = format!(
                "The run's revision has no wait step {}. Take `nodeId` from the run's `waitingOn`.",
                arguments::quote(id.as_str())
            );
            Error::invalid("nodeId", message)
        })?;
        if loop_path.len() != step.loops.len() {
            let message = format!(
                "`loopPath` needs one pass for each loop around step \"{id}\", which is in {}. Take \
                 it from the run's `waitingOn`.",
                step.loops.len()
            );
            return Err(Error::invalid("loopPath", message));
        }
        let address = step.address(loop_path);
        let recorded = journal.get(&address).and_then(signal_name);
        let name = match (recorded.as_deref().or(step.signal.as_deref()), name) {
            (Some(own), Some(name)) if own != name => {
                let message = format!("Step \"{id}\" waits for {}.", arguments::quote(own));
                return Err(Error::invalid("signal", message));
            }
            (own, name) => own.or(name).ok_or_else(|| {
                Error::invalid("signal", "The run has not come to this step, so name its signal.")
            })?,
        };
        Ok(Self::Waits { name: name.to_owned(), waits: vec![address] })
    }
}

pub fn match_answer(journal: &Journal, signals: &[Signal], target: &Target, now_ms: u64) -> Match {
    let (name, inbox) = (target.name(), Inbox::new(signals, journal));
    let is_open = |entry: &&Entry| {
        entry.wake_at_ms > Some(now_ms) && signal_name(entry).as_deref() == Some(name)
    };
    let open: Vec<_> = unanswered(journal, signals).filter(is_open).collect();
    let accept = |waits: Vec<StepAddress>, wait: Option<&Entry>| {
        let is_only_wait = wait.is_some() && open.len() == 1;
        Match::Accepted(Acceptance {
            name: name.to_owned(),
            needs_address: !is_only_wait,
            open_wait: wait.and_then(open_wait),
            waits,
        })
    };
    let answered_by = |index: usize| {
        Match::AlreadyAnswered(signals.get(index).map(|it| it.data.clone()).unwrap_or_default())
    };
    let by_name = || match open.first().filter(|_| inbox.queued(name).is_none()) {
        Some(oldest) => accept(vec![oldest.address()], Some(oldest)),
        None => Match::Accepted(Acceptance::queued(name)),
    };

    let waits = match target {
        Target::Name(_) => return by_name(),
        Target::Waits { waits, .. } => waits,
        Target::Format1Link { .. } => {
            // The link does not say which wait it is for, so it must not move on to the next one.
            let addressed = signals.iter().position(|it| it.name == name && !it.waits.is_empty());
            let earlier = signals.iter().position(|it| it.name == name).filter(|_| open.is_empty());
            return addressed.or(earlier).map_or_else(by_name, answered_by);
        }
    };
    let reached = first_reached(journal, waits, name);
    match reached {
        Some(Entry { signal: Some(index), .. }) => return answered_by(*index),
        Some(entry) if has_expired(entry, now_ms) => return Match::Closed,
        None if waits.is_empty() => return Match::Closed,
        _ => {}
    }
    let waits = reached.map_or_else(|| waits.clone(), |entry| vec![entry.address()]);
    let is_for_same_wait = |index: &usize| {
        let other = &signals[*index];
        other.name == name
            && match first_reached(journal, &other.waits, name) {
                Some(entry) => waits.iter().any(|wait| overlap(wait, &entry.address())),
                None => other.waits.iter().any(|one| waits.iter().any(|wait| overlap(one, wait))),
            }
    };
    // A worker may be giving a queued signal to this very wait.
    let earlier = inbox.addressed().into_iter().find(is_for_same_wait).or(inbox.queued(name));
    earlier.map_or_else(|| accept(waits.clone(), reached), answered_by)
}

/// The waits that need an answer, oldest first.
pub fn open_waits(journal: &Journal, signals: &[Signal]) -> Vec<OpenWait> {
    unanswered(journal, signals).filter_map(open_wait).collect()
}

/// The waiting entries that the run's next turn will find no signal for.
fn unanswered<'a>(journal: &'a Journal, signals: &'a [Signal]) -> impl Iterator<Item = &'a Entry> {
    let mut inbox = Inbox::new(signals, journal);
    journal.entries().filter(move |entry| {
        match (entry.status, signal_name(entry), entry.wake_at_ms) {
            (StepStatus::Waiting, Some(name), Some(expires_at_ms)) => {
                inbox.take(signals, journal, &entry.address(), &name, expires_at_ms).is_none()
            }
            _ => false,
        }
    })
}

/// A cancelled wait may still be reached again, by a block's next attempt or by a resume.
fn has_expired(wait: &Entry, now_ms: u64) -> bool {
    match wait.status {
        StepStatus::Waiting => wait.wake_at_ms <= Some(now_ms),
        status => status != StepStatus::Cancelled,
    }
}

fn overlap(one: &StepAddress, other: &StepAddress) -> bool {
    one.uid == other.uid && one.path.iter().zip(&other.path).all(|(left, right)| left == right)
}

fn open_wait(entry: &Entry) -> Option<OpenWait> {
    Some(OpenWait {
        node_id: entry.id(),
        loop_path: entry.loop_path.clone(),
        signal: signal_name(entry)?.into_owned(),
        prompt: entry.input.get("prompt").and_then(|prompt| arguments::decode(prompt.clone()).ok()),
        until: timestamp(entry.wake_at_ms?),
    })
}
