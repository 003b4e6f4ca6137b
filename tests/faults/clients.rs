//! Payers and editors. Each sends a request until it is acknowledged, and writes down the answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Options;
use super::workflows::{ACCOUNTS, EDITORS, Route, Workflows, email};
use crate::{Api, DEADLINE, Fleet, Flow};

/// Texts that only an accepted event and a saved edit carry to Redis.
pub const PAYMENT_WATCHWORD: &str = "payer-memo";
pub const EDIT_WATCHWORD: &str = "editor-note";

const MOST_IN_FLIGHT: usize = 128;
const BATCH_RECORDS: usize = 8;
/// The share of requests that are sent again although they were acknowledged.
const REPEATED: f64 = 0.05;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(6);
const RESEND_PAUSE: Duration = Duration::from_millis(100);
const EDIT_PAUSE: Duration = Duration::from_millis(150);

#[derive(Clone)]
pub struct Clients {
    /// One for each gateway.
    views: Arc<[[Flow; Route::ALL.len()]]>,
    records: Arc<Mutex<Records>>,
}

#[derive(Default)]
pub struct Records {
    /// A payment's number is its position.
    pub payments: Vec<Payment>,
    pub edits: Vec<Edit>,
    pub resent: usize,
    /// Answers that no fault excuses.
    pub wrong_answers: Vec<String>,
}

pub struct Payment {
    pub route: Route,
    pub account: usize,
    pub amount: u64,
    /// What each acknowledgement named. A batch's names none.
    pub runs: Vec<String>,
}

pub struct Edit {
    pub route: Route,
    pub editor: &'static str,
    pub value: String,
    pub revision: u64,
}

impl Clients {
    pub fn new(fleet: &Fleet, workflows: &Workflows) -> Self {
        let view = |gateway| Route::ALL.map(|route| workflows.flow(route).via(gateway));
        Self { views: fleet.gateways.iter().map(view).collect(), records: Arc::default() }
    }

    /// Pays and edits until `faults` has ended and enough payments are acknowledged.
    pub async fn work_during<T>(&self, options: &Options, faults: impl Future<Output = T>) -> T {
        let faults_ended = watch::Sender::new(false);
        let goes_on = || !*faults_ended.borrow() || self.payments() < options.runs;
        let editing = join_all(EDITORS.map(|editor| self.keep_editing(editor, &goes_on)));
        let faults = async {
            let outcome = faults.await;
            faults_ended.send_replace(true);
            outcome
        };
        join(faults, join(self.keep_paying(options, &goes_on), editing)).await.0
    }

    /// A concurrency slot that has leaked keeps one of these from ever running.
    pub async fn pay_every_account(&self) {
        let pay = |account| self.clone().pay(Route::Keyed, self.note(Route::Keyed, account, 1), 1);
        join_all((0..ACCOUNTS).map(pay)).await;
    }

    /// Sends any request as a payer would, until it is acknowledged, and gives the answer.
    pub async fn send(
        &self,
        first_gateway: usize,
        request: impl Fn(&Api) -> RequestBuilder,
    ) -> Value {
        self.insist(Route::Webhook, first_gateway, |flow| request(&flow.api)).await
    }

    pub fn payments(&self) -> usize {
        self.records.lock().payments.len()
    }

    pub fn into_records(self) -> Records {
        std::mem::take(&mut self.records.lock())
    }

    async fn keep_paying(&self, options: &Options, goes_on: impl Fn() -> bool) {
        use Route::{Delayed, Ingest, Keyed, Webhook};
        let mut random = StdRng::seed_from_u64(options.seed);
        let (mut in_flight, mut due) = (JoinSet::new(), tokio::time::Instant::now());
        while goes_on() {
            let (route, count) = match random.random_range(0..100) {
                0..4 => (Ingest, BATCH_RECORDS),
                4..24 => (Keyed, 1),
                24..44 => (Delayed, 1),
                _ => (Webhook, 1),
            };
            let mut note = |_| {
                self.note(route, random.random_range(0..ACCOUNTS), random.random_range(1..10_000))
            };
            let bodies = (0..count).flat_map(&mut note).collect();
            let times = 1 + usize::from(random.random_bool(REPEATED));
            in_flight.spawn(self.clone().pay(route, bodies, times));
            while in_flight.len() >= MOST_IN_FLIGHT {
                in_flight.join_next().await.transpose().expect("a payer got its answer");
            }
            // Payers that were held up catch up on one second at most.
            due = due.max(tokio::time::Instant::now() - Duration::from_secs(1))
                + Duration::from_secs(count as u64) / options.rate;
            tokio::time::sleep_until(due).await;
        }
        in_flight.join_all().await;
    }

    /// Writes a payment down before it is sent, and gives it as a batch of one.
    fn note(&self, route: Route, account: usize, amount: u64) -> Vec<Value> {
        let payments = &mut self.records.lock().payments;
        let (number, email) = (payments.len(), email(account));
        payments.push(Payment { route, account, amount, runs: Vec::new() });
        vec![
            json!({ "payment": number, "email": email, "amount": amount, "memo": PAYMENT_WATCHWORD }),
        ]
    }

    async fn pay(self, route: Route, bodies: Vec<Value>, times: usize) {
        let number = bodies[0]["payment"].as_u64().expect("it has a number") as usize;
        let request = |flow: &Flow| match route {
            Route::Ingest => {
                let message = json!({ "metadata": { "batch": number }, "data": bodies });
                flow.api.request(Method::POST, &format!("/v1/ingest/{}", flow.id)).json(&message)
            }
            _ => flow.hook().header("idempotency-key", number).json(&bodies[0]),
        };
        for time in 0..times {
            let answer = self.insist(route, number + time, request).await;
            let runs = &mut self.records.lock().payments[number].runs;
            runs.extend(answer["runId"].as_str().map(Into::into));
        }
    }

    async fn keep_editing(&self, editor: &'static str, goes_on: impl Fn() -> bool) {
        for (turn, route) in Route::ALL.into_iter().cycle().enumerate().take_while(|_| goes_on()) {
            let value = format!("{EDIT_WATCHWORD}-{editor}-{turn}");
            let request = |flow: &Flow| {
                let request =
                    flow.api.request(Method::PATCH, &flow.path(&format!("/nodes/{editor}")));
                request
                    .header("idempotency-key", &value)
                    .json(&json!({ "options": { "value": value } }))
            };
            let answer = self.insist(route, turn / Route::ALL.len(), request).await;
            let revision = answer["revision"].as_u64().unwrap_or_default();
            self.records.lock().edits.push(Edit { route, editor, value, revision });
            sleep(EDIT_PAUSE).await;
        }
    }

    /// Tries the gateways in turn, as a client behind a load balancer would.
    async fn insist(
        &self,
        route: Route,
        first_gateway: usize,
        request: impl Fn(&Flow) -> RequestBuilder,
    ) -> Value {
        let (began, mut gateway) = (Instant::now(), first_gateway);
        loop {
            let flow = &self.views[gateway % self.views.len()][route as usize];
            let answer = async {
                let response = request(flow).timeout(REQUEST_TIMEOUT).send().await?;
                let url = response.url().to_string();
                reqwest::Result::Ok((response.status().as_u16(), response.text().await?, url))
            };
            let answer = answer.await;
            match &answer {
                Ok((200..300, text, _)) => return serde_json::from_str(text).expect("it is JSON"),
                Ok((503, ..)) | Err(_) => {}
                Ok((status, text, url)) => {
                    self.records.lock().wrong_answers.push(format!("{url}: {status} {text}"));
                }
            }
            assert!(began.elapsed() < DEADLINE * 2, "the fleet has not recovered: {answer:?}");
            self.records.lock().resent += 1;
            gateway += 1;
            sleep(RESEND_PAUSE).await;
        }
    }
}
