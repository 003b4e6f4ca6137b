//! A worker's standing offer of free slots in one partition, against which gateways hand it runs.
//!
//! The slots are not reserved. So only a part of them is offered, and runs that find none are handed
//! back. A worker offers only while runs are arriving, so an idle one writes nothing.

use std::time::Duration;

use flumen_store::OFFER_LASTS;
use tokio::time::Instant;

use super::capacity::Capacity;

const MAX_SLOTS: usize = 256;
/// It is unlikely that more partitions than this all use their offers up at the same moment.
const PARTITIONS_AT_ONCE: u16 = 4;
/// How long runs that were handed off just before an offer was withdrawn may take to arrive.
const DELIVERY_TIME: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Offer {
    /// When the last offer of any slots was made, and how many those were.
    made: Option<(Instant, usize)>,
    used: usize,
    is_in_demand: bool,
    withdrawn_at: Option<Instant>,
}

impl Offer {
    /// Beyond half of a worker's slots, runs queue and tenants take turns.
    pub fn slots_to_offer(capacity: &Capacity, partitions: u16) -> usize {
        let spare = capacity.free().saturating_sub(capacity.total() / 2);
        (spare / usize::from(partitions.min(PARTITIONS_AT_ONCE))).min(MAX_SLOTS)
    }

    /// Runs are arriving in the partition, here or at another worker.
    pub fn note_demand(&mut self) {
        self.is_in_demand = true;
    }

    pub fn note_used(&mut self, slots: usize) {
        self.used += slots;
        self.note_demand();
    }

    pub fn note_sent(&mut self, slots: usize) {
        let now = Instant::now();
        let withdrawn_at = self.stands().then_some(now).or(self.withdrawn_at);
        *self = match slots {
            0 => Self { withdrawn_at, ..Self::default() },
            _ => Self { made: Some((now, slots)), ..Self::default() },
        };
    }

    /// Whether the offer should be changed to `slots` now.
    pub fn is_due(&self, slots: usize) -> bool {
        if slots == 0 {
            return self.stands();
        }
        let is_spent =
            |(at, made): (Instant, usize)| at.elapsed() > OFFER_LASTS / 3 || 3 * self.used >= made;
        self.is_in_demand && self.made.is_none_or(is_spent)
    }

    /// Until when runs may still arrive after the offer was withdrawn.
    pub fn last_arrival(&self) -> Option<Instant> {
        self.withdrawn_at.map(|at| at + DELIVERY_TIME).filter(|until| *until > Instant::now())
    }

    fn stands(&self) -> bool {
        self.made.is_some_and(|(at, _)| at.elapsed() < OFFER_LASTS + DELIVERY_TIME)
    }
}
