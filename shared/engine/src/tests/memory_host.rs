//! A host that keeps everything in memory, and a world of receivers that honour effect keys.

use std::collections::HashMap;
use std::future::{pending, poll_fn};
use std::task::Poll;

use flumen_model::payload::Payload;
use flumen_model::protocol::{StepError, StepErrorCode};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use crate::{
    Attempt, CodeOutcome, Delivery, Effect, Failure, Host, JournalUpdate, MemberOperation,
    PlanStep, Reading,
};

/// What goes wrong with a call.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The receiver answers 402, and remembers that answer under the key.
    Refuses,
    /// The receiver answers 503 and does nothing.
    IsDown,
    /// The receiver acts, and its answer is lost.
    TimesOut,
    /// The receiver answers 409, because it is still working on this key.
    IsBusy,
    /// The receiver answers 400, as it does to a known key with another body.
    RejectsBody,
}

/// An effect that has happened: its label, and the passes in its key.
pub type Payment = (String, Vec<u32>);

pub struct World {
    pub now_ms: u64,
    pub random: StdRng,
    pub payments: Vec<Payment>,
    /// The key of every attempt.
    pub keys: Vec<String>,
    /// Each link that was sent, with the payment that carried it.
    pub links: Vec<(Payment, String)>,
    /// By label, what goes wrong with the next calls, in order.
    pub faults: HashMap<String, Vec<Fault>>,
    /// The worker dies after this many more commits and effects.
    pub crash_after: Option<usize>,
    pub has_crashed: bool,
    /// The journal's durable chunks.
    pub chunks: Vec<String>,
    answers_by_key: HashMap<String, Result<Value, Failure>>,
}

pub struct MemoryHost(pub Mutex<World>);

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            now_ms: 1_000_000,
            random: StdRng::seed_from_u64(seed),
            payments: Vec::new(),
            keys: Vec::new(),
            links: Vec::new(),
            faults: HashMap::new(),
            crash_after: None,
            has_crashed: false,
            chunks: Vec::new(),
            answers_by_key: HashMap::new(),
        }
    }

    /// Counts down to the crash, and says whether the worker is dead.
    fn crashes_now(&mut self) -> bool {
        self.has_crashed |= self.crash_after.take_if(|left| *left == 0).is_some();
        self.crash_after = self.crash_after.map(|left| left - 1);
        self.has_crashed
    }

    fn receive(&mut self, label: &str, link: Option<&str>, key: String) -> Result<Value, Failure> {
        self.keys.push(key.clone());
        let faults = self.faults.get_mut(label).filter(|faults| !faults.is_empty());
        let fault = faults.map(|faults| faults.remove(0));
        match fault {
            Some(Fault::IsDown) => return Err(status(503, Delivery::Unknown).retryable_if(true)),
            Some(Fault::IsBusy) => return Err(status(409, Delivery::Refused)),
            Some(Fault::RejectsBody) => return Err(status(400, Delivery::Refused)),
            _ => {}
        }
        let answer = self.answers_by_key.entry(key).or_insert_with_key(|key| {
            if let Some(Fault::Refuses) = fault {
                return Err(status(402, Delivery::Refused));
            }
            let payment = (label.to_owned(), key.split('.').skip(2).flat_map(str::parse).collect());
            self.links.extend(link.map(|link| (Payment::clone(&payment), link.to_owned())));
            self.payments.push(payment);
            Ok(json!({ "status": 200 }))
        });
        match fault {
            Some(Fault::TimesOut) => Err(Failure::retryable(StepErrorCode::Timeout, "No answer.")
                .with_delivery(Delivery::Unknown)),
            _ => answer.clone(),
        }
    }
}

fn status(status: u16, delivery: Delivery) -> Failure {
    let details = Some(json!({ "status": status }).into());
    let error = StepError { details, ..StepError::new(StepErrorCode::HttpStatus, "It failed.") };
    Failure::from(error).with_delivery(delivery)
}

impl MemoryHost {
    /// Takes a random while, so that concurrent passes interleave in many ways.
    async fn dawdle(&self) {
        let until_ms = {
            let mut world = self.0.lock();
            world.now_ms + world.random.random_range(0..3)
        };
        self.sleep_until(until_ms).await;
    }

    async fn unless_crashed(&self) {
        if self.0.lock().crashes_now() {
            pending::<()>().await;
        }
    }
}

impl Host for MemoryHost {
    fn now_ms(&self) -> u64 {
        self.0.lock().now_ms
    }

    fn sleep_until(&self, wake_at_ms: u64) -> BoxFuture<'_, ()> {
        poll_fn(move |context| {
            context.waker().wake_by_ref();
            if self.now_ms() < wake_at_ms { Poll::Pending } else { Poll::Ready(()) }
        })
        .boxed()
    }

    fn is_draining(&self) -> bool {
        false
    }

    fn commit(&self, update: JournalUpdate) -> BoxFuture<'_, ()> {
        let mut world = self.0.lock();
        if world.crashes_now() {
            return pending().boxed();
        }
        world.chunks.extend(Some(update.chunk).filter(|chunk| !chunk.is_empty()));
        self.dawdle().then(|()| self.unless_crashed()).boxed()
    }

    fn perform(&self, effect: Effect, attempt: Attempt) -> BoxFuture<'_, Result<Payload, Failure>> {
        let body = match effect {
            Effect::Http(options) => options.json.unwrap(),
            Effect::Member { operation: MemberOperation::Field(options), .. } => {
                json!({ "label": options.field })
            }
            _ => panic!("the tests have no such effect"),
        };
        let answer = self.0.lock().receive(
            body["label"].as_str().unwrap(),
            body["link"].as_str(),
            attempt.key,
        );
        self.dawdle().then(|()| self.unless_crashed()).map(|()| answer.map(Into::into)).boxed()
    }

    fn read<'a>(
        &'a self,
        _: &'a MemberOperation,
        _: Option<&'a Value>,
    ) -> BoxFuture<'a, Result<Reading, Failure>> {
        let (member_id, subject) = ("m".to_owned(), "total".to_owned());
        let reading = Reading { member_id, subject, value: 0.into(), rank: None, change: None };
        self.dawdle().map(|()| Ok(reading)).boxed()
    }

    /// All code gives its inputs back.
    fn run_code<'a>(&'a self, _: &'a PlanStep, inputs: &'a Value) -> BoxFuture<'a, CodeOutcome> {
        self.dawdle()
            .map(|()| CodeOutcome { result: Ok(inputs.clone().into()), logs: Vec::new() })
            .boxed()
    }
}
