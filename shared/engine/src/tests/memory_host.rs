//! A host that keeps everything in memory, and a world of receivers that honour effect keys.

use std::collections::HashMap;
use std::future::{pending, poll_fn};
use std::task::Poll;

use flumen_model::payload::Payload;
use flumen_model::protocol::{StepError, StepErrorCode};
use flumen_model::workflow::MemberRef;
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

use super::other_runs::OtherRuns;
use crate::answers::Signal;
use crate::{
    Attempt, ChildReport, ChildRequest, CodeOutcome, Delivery, Effect, Failure, Host,
    JournalUpdate, MemberOperation, ModelReply, ModelRequest, PlanStep, Query, Reading, ToolAction,
    ToolCall,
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
    pub others: OtherRuns,
    /// How long calls with these labels take.
    pub durations_ms: HashMap<String, u64>,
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
            others: OtherRuns::default(),
            durations_ms: HashMap::new(),
            answers_by_key: HashMap::new(),
        }
    }

    pub fn store(&mut self, update: JournalUpdate) {
        self.chunks.extend(Some(update.chunk).filter(|chunk| !chunk.is_empty()));
        self.others.change(update.subscriptions);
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
            let payment = payment(label, key);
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

impl World {
    /// The model asks for two payments in one turn and one in the next, and then answers.
    fn take_turn(&mut self, request: &ModelRequest, key: String) -> Result<Payload, Failure> {
        let (label, turn) = (&request.options.prompt, request.turns.len());
        self.receive(&format!("turn_{label}"), None, key)?;
        let pay = ToolAction::Mcp(
            json!({ "connection": "c", "tool": "pay", "arguments": { "label": label } }),
        );
        let call = ToolCall { id: "call".into(), name: "pay".into(), action: pay };
        Ok(json!(ModelReply { tool_calls: vec![call; 2 - turn], ..ModelReply::default() }).into())
    }

    /// A child is one payment, which is made when it starts. Any fault makes it fail once.
    fn call_child(&mut self, request: &ChildRequest, key: &str) -> Payload {
        let label = request.payload["label"].as_str().unwrap();
        let known = self.others.children.get(&request.id).copied();
        if known.is_none() && !request.is_dry_run {
            self.payments.push(payment(label, key));
        }
        self.others.children.entry(request.id).or_insert(false);
        let fails = known != Some(true)
            && self.faults.get_mut(label).is_some_and(|faults| faults.pop().is_some());
        let ends_at_ms = self.now_ms
            + self
                .durations_ms
                .get(label)
                .copied()
                .unwrap_or_else(|| self.random.random_range(0..40));
        if let Some(subscription) = &request.subscription {
            self.others.end_child(subscription, request.id, !fails, ends_at_ms);
        }
        ChildReport::queued(request.id).to_payload()
    }
}

fn payment(label: &str, key: &str) -> Payment {
    (label.to_owned(), key.split('.').skip(2).flat_map(str::parse).collect())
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
        world.store(update);
        self.dawdle().then(|()| self.unless_crashed()).boxed()
    }

    fn perform(&self, effect: Effect, attempt: Attempt) -> BoxFuture<'_, Result<Payload, Failure>> {
        let (mut world, key) = (self.0.lock(), attempt.key);
        let (now_ms, mut duration_ms) = (world.now_ms, 0);
        let answer = match effect {
            Effect::Http(options) => {
                let from_text = options.json_text.map(|it| it.as_str().parse().unwrap());
                let body: Value = options.json.or(from_text).unwrap();
                let label = body["label"].as_str().unwrap();
                duration_ms = world.durations_ms.get(label).copied().unwrap_or(0);
                world.receive(label, body["link"].as_str(), key).map(Into::into)
            }
            Effect::Member { operation: MemberOperation::Field(options), .. } => {
                world.receive(&options.field, None, key).map(Into::into)
            }
            Effect::State(options) => world.receive(&options.key, None, key).map(Into::into),
            Effect::Signal(topic, options) => {
                world.others.send(
                    topic,
                    &options.signal,
                    options.data.into(),
                    (now_ms, now_ms + 5),
                );
                world.receive(&options.key, None, key).map(Into::into)
            }
            Effect::Listen { topic, subscription, .. } => {
                world.others.listen(&topic, subscription, now_ms);
                Ok(Payload::default())
            }
            Effect::Child(request) => Ok(world.call_child(&request, &key)),
            Effect::CancelChild(subscription) => {
                world.others.cancel_child(&subscription, now_ms);
                Ok(Payload::default())
            }
            Effect::Model(request) => world.take_turn(&request, key),
            Effect::Mcp(options) => {
                let paid = world.receive(options.arguments["label"].as_str().unwrap(), None, key);
                paid.map(|data| json!({ "data": data }).into())
            }
            Effect::Respond(_) => Ok(Payload::default()),
            _ => panic!("the tests have no such effect"),
        };
        let answering = self.sleep_until(now_ms + duration_ms).then(|()| self.dawdle());
        answering.then(|()| self.unless_crashed()).map(|()| answer).boxed()
    }

    fn query<'a>(&'a self, query: Query<'a>) -> BoxFuture<'a, Result<Value, Failure>> {
        let answer = match query {
            Query::SignalUnderWay { topic, before_ms } => {
                self.0.lock().others.is_under_way(topic, before_ms).into()
            }
            Query::State(_) | Query::Top { .. } => Value::Null,
        };
        self.dawdle().map(|()| Ok(answer)).boxed()
    }

    fn read_signals(&self, known: usize) -> BoxFuture<'_, (Vec<Signal>, u64)> {
        let world = self.0.lock();
        let read = (world.others.signals[known..].to_vec(), world.now_ms);
        self.dawdle().map(|()| read).boxed()
    }

    fn read<'a>(
        &'a self,
        _: &'a MemberOperation,
        _: Option<&'a Value>,
    ) -> BoxFuture<'a, Result<Reading, Failure>> {
        let (member, subject) = (MemberRef::Id("m".into()), "total".to_owned());
        let reading = Reading { member, subject, value: 0.into(), rank: None, change: None };
        self.dawdle().map(|()| Ok(reading)).boxed()
    }

    /// All code gives its inputs back.
    fn run_code<'a>(&'a self, _: &'a PlanStep, inputs: &'a Value) -> BoxFuture<'a, CodeOutcome> {
        self.dawdle()
            .map(|()| CodeOutcome { result: Ok(inputs.clone().into()), logs: Vec::new() })
            .boxed()
    }
}
