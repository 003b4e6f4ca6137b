//! The outside service that runs call. A run reserves, gets a receipt, and confirms with it.
//!
//! Every call gets a new receipt, even a repeated one. A confirmation therefore shows which answer
//! its worker took as the recorded one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;

use crate::{Answer, Gate, Received, Receiver};

/// Keeps some calls in flight whenever a fault strikes.
const LONGEST_ANSWER_MS: u64 = 40;
/// After an outage the held runs can fill every slot. Some must end, or no worker could take over
/// those of the frozen one.
const MOST_CONFIRMATIONS_HELD: usize = 200;

pub struct Bank {
    receiver: Receiver,
    trap: Arc<Mutex<Trap>>,
}

#[derive(Debug, Deserialize)]
pub struct Order {
    pub payment: usize,
    pub instalment: u64,
    pub run: String,
    /// None in a reservation. Otherwise the position, among all calls, of the one it confirms.
    pub receipt: Option<usize>,
}

pub struct Call {
    pub order: Order,
    pub key: String,
    pub at: Instant,
}

#[derive(Default)]
struct Trap {
    reservations: Option<Gate>,
    /// The payments and instalments whose reservations were held.
    caught: HashSet<(usize, u64)>,
    /// For each of those that has been confirmed since, the receipts that it was confirmed with.
    receipts: HashMap<(usize, u64), HashSet<usize>>,
    confirmations: Gate,
}

impl Bank {
    pub fn open() -> Self {
        let trap = Arc::<Mutex<Trap>>::default();
        let (shared, mut receipts) = (Arc::clone(&trap), 0_u64..);
        let receiver = Receiver::answering(move |request| {
            let receipt = receipts.next().expect("there are enough");
            let answer = Answer::ok().json(json!({ "receipt": receipt }));
            let (order, trap) = (read(request), &mut *shared.lock());
            let instalment = (order.payment, order.instalment);
            match (&trap.reservations, order.receipt) {
                (Some(gate), None) => {
                    trap.caught.insert(instalment);
                    answer.held(gate)
                }
                (_, Some(receipt)) if trap.caught.contains(&instalment) => {
                    trap.receipts.entry(instalment).or_default().insert(receipt);
                    let is_held = trap.receipts.len() <= MOST_CONFIRMATIONS_HELD;
                    if is_held { answer.held(&trap.confirmations) } else { answer }
                }
                _ => answer.after(Duration::from_millis(receipt % LONGEST_ANSWER_MS)),
            }
        });
        Self { receiver, trap }
    }

    pub fn url(&self) -> String {
        self.receiver.url("/")
    }

    /// Answers no reservation from now on, and later holds the first confirmations of the same payments.
    pub fn hold_reservations(&self) {
        *self.trap.lock() = Trap { reservations: Some(Gate::default()), ..Trap::default() };
    }

    /// How many runs are waiting for a reservation that is held. Each payment has one run.
    pub fn held_runs(&self) -> usize {
        self.trap.lock().caught.iter().map(|(payment, _)| payment).collect::<HashSet<_>>().len()
    }

    /// Whether a confirmation has arrived for every reservation that was held.
    pub fn all_held_are_confirmed(&self) -> bool {
        let trap = self.trap.lock();
        trap.receipts.len() == trap.caught.len()
    }

    /// Whether a reservation that was held has been confirmed with two different receipts.
    pub fn one_is_confirmed_twice(&self) -> bool {
        self.trap.lock().receipts.values().any(|receipts| receipts.len() > 1)
    }

    pub fn release_reservations(&self) {
        self.trap.lock().reservations.take().inspect(|gate| gate.open());
    }

    pub fn release_confirmations(&self) {
        self.trap.lock().confirmations.open();
    }

    /// In order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        let call = |request: Received| Call {
            order: read(&request),
            key: request.header("idempotency-key").unwrap_or_default().into(),
            at: request.at,
        };
        self.receiver.requests().into_iter().map(call).collect()
    }
}

fn read(request: &Received) -> Order {
    serde_json::from_slice(&request.body).expect("only the workflows call the bank")
}
