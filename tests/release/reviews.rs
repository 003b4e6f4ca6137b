//! Runs that need a person: each fails in a loop, is resumed, asks for approval and is approved.
//!
//! The person pauses before each action, so one build often begins what the other must finish.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{interval, sleep};

use super::workflows::{add_xp, ask, behind_webhook, each, post, wait};
use crate::faults::clients::Clients;
use crate::faults::{Breach, Report};
use crate::{Answer, Api, DEADLINE, Fleet, Flow, Method, Receiver};

const MEMBER: &str = "reviewed@example.com";
/// What the two passes of the loop pay, and then what the approval pays.
const AMOUNTS: [u64; 3] = [1, 1_000, 1_000_000];
const START_EVERY: Duration = Duration::from_millis(100);
const POLL_EVERY: Duration = Duration::from_millis(250);

pub struct Reviews {
    flow: Flow,
    clients: Clients,
    gateways: Vec<Api>,
    receiver: Receiver,
    /// The path of each case's approval link, once it has been sent.
    links: Arc<Mutex<HashMap<u64, String>>>,
}

/// The id of the case's first run, or why the case did not get to its end.
pub type Reviewed = (u64, Result<String, (Breach, String)>);

impl Reviews {
    pub async fn deploy(fleet: &Fleet, clients: &Clients) -> Self {
        let links = Arc::<Mutex<HashMap<_, _>>>::default();
        let (sent_links, mut failed) = (Arc::clone(&links), BTreeSet::new());
        let receiver = Receiver::answering(move |request| {
            let body = request.json();
            let case = body["case"].as_u64().expect("every call names its case");
            if let Some(link) = body["link"].as_str() {
                let link: reqwest::Url = link.parse().expect("a link is a URL");
                let query = link.query().map(|query| format!("?{query}")).unwrap_or_default();
                sent_links.lock().insert(case, format!("{}{query}", link.path()));
            }
            let fails = body["pass"] == 1 && failed.insert(case);
            if fails { Answer::status(503) } else { Answer::ok() }
        });
        fleet.api.put(&format!("/v1/members/{MEMBER}"), json!({})).await.ok();
        let pay = |id, amount| add_xp(id, json!({ "email": MEMBER }), amount);
        let charge = post("charge", &receiver, json!({ "pass": "{{loop.index}}" }));
        let steps = json!([
            each(
                "parts",
                json!(AMOUNTS[..2]),
                json!([pay("credit", json!("{{loop.item}}")), charge])
            ),
            ask(&receiver),
            wait("answer"),
            pay("approved", json!(AMOUNTS[2])),
        ]);
        let flow = fleet.api.deploy(behind_webhook("Reviewed", steps)).await;
        let gateways = fleet.gateways.iter().map(|gateway| flow.api.via(gateway)).collect();
        Self { flow, clients: clients.clone(), gateways, receiver, links }
    }

    /// Begins cases for as long as `goes_on`, and sees each to its end.
    pub async fn work_while(&self, goes_on: impl Fn() -> bool, pause: Duration) -> Vec<Reviewed> {
        let review = async |case| (case, self.review(case, pause).await);
        let (mut open, mut reviewed) = (FuturesUnordered::new(), Vec::new());
        let (mut starts, mut cases) = (interval(START_EVERY), 0..);
        while goes_on() {
            tokio::select! {
                _ = starts.tick() => open.extend(cases.next().map(review)),
                Some(ended) = open.next() => reviewed.push(ended),
            }
        }
        reviewed.extend(open.collect::<Vec<_>>().await);
        reviewed
    }

    pub async fn check(&self, report: &mut Report, reviewed: Vec<Reviewed>) {
        let mut keys = HashMap::<_, Vec<_>>::new();
        for call in self.receiver.requests() {
            let key = call.header("idempotency-key").unwrap_or_default().to_owned();
            keys.entry(call.json()["case"].as_u64()).or_default().push(key);
        }
        report.reviews = reviewed.len();
        for (case, outcome) in reviewed {
            match outcome {
                Err((breach, what)) => report.add(breach, format!("review {case}: {what}")),
                Ok(run) => {
                    // A drain repeats nothing, so only the call that failed is sent twice.
                    let calls = ["charge.0", "charge.1", "charge.1", "ask"];
                    let sent = &keys[&Some(case)];
                    if *sent != calls.map(|call| format!("{run}.{call}")) {
                        report.add(Breach::WrongKey, format!("review {case} sent {sent:?}"));
                    }
                }
            }
        }
        let owed = report.reviews as u64 * AMOUNTS.iter().sum::<u64>();
        let member = self.flow.api.get(&format!("/v1/members/{MEMBER}")).await.ok();
        let paid = &member["fields"]["total_xp"];
        if *paid != owed {
            report.add(Breach::WrongBalance, format!("the reviews owe {owed}, and paid {paid}"));
        }
    }

    async fn review(&self, case: u64, pause: Duration) -> Result<String, (Breach, String)> {
        // The bits of the case's number choose the gateways, so every combination comes up.
        let choice = |bit: u32| (case >> bit & 1) as usize;
        let start = |api: &Api| {
            let flow = Flow { api: api.clone(), ..self.flow.clone() };
            flow.hook().header("idempotency-key", case).json(&json!({ "case": case }))
        };
        let first = run_id(self.clients.send(choice(0), start).await);
        self.await_status(&first, "failed").await?;
        sleep(pause / 2).await;

        let resume = json!({ "from": "failed-step", "idempotencyKey": format!("resume-{case}") });
        let resumed = run_id(self.post(choice(1), &format!("/runs/{first}/retry"), resume).await);
        self.await_status(&resumed, "waiting").await?;
        sleep(pause / 2).await;

        if choice(3) == 0 {
            self.follow_link(choice(2), case).await?;
        } else {
            let signal = json!({ "signal": "answer", "idempotencyKey": format!("signal-{case}") });
            self.post(choice(2), &format!("/runs/{resumed}/signal"), signal).await;
        }
        self.await_status(&resumed, "succeeded").await?;
        Ok(first)
    }

    async fn post(&self, gateway: usize, rest: &str, body: Value) -> Value {
        let request = |api: &Api| api.request(Method::POST, &self.flow.path(rest)).json(&body);
        self.clients.send(gateway, request).await
    }

    /// A link takes no idempotency key, so after a lost answer the next try may find it used.
    async fn follow_link(&self, first_gateway: usize, case: u64) -> Result<(), (Breach, String)> {
        let link = self.links.lock().get(&case).cloned();
        let link = link.ok_or((Breach::LostRun, "it waits, and has sent no link".to_owned()))?;
        let (began, mut may_be_used) = (Instant::now(), false);
        for gateway in self.gateways.iter().cycle().skip(first_gateway) {
            let request = gateway.with_key("").request(Method::POST, &link);
            match request.json(&json!({ "approved": true })).send().await {
                Ok(reply) if reply.status().is_success() => break,
                Ok(reply) if may_be_used && reply.status().is_client_error() => break,
                Ok(reply) if reply.status() != 503 => {
                    let (status, text) = (reply.status(), reply.text().await.unwrap_or_default());
                    return Err((Breach::WrongAnswer, format!("{link} gave {status}: {text}")));
                }
                Err(error) if error.is_connect() => {}
                _ => may_be_used = true,
            }
            assert!(began.elapsed() < DEADLINE, "no gateway answers {link}");
            sleep(POLL_EVERY).await;
        }
        Ok(())
    }

    async fn await_status(&self, run: &str, status: &str) -> Result<(), (Breach, String)> {
        let (began, path) = (Instant::now(), self.flow.path(&format!("/runs/{run}")));
        for gateway in 0.. {
            let run = self.clients.send(gateway, |api| api.request(Method::GET, &path)).await;
            if run["status"] == status {
                break;
            } else if run["finishedAt"].is_string() {
                return Err((Breach::WrongEnding, format!("it should be {status}: {run}")));
            } else if began.elapsed() > DEADLINE {
                return Err((Breach::StuckRun, format!("it should be {status}: {run}")));
            }
            sleep(POLL_EVERY).await;
        }
        Ok(())
    }
}

fn run_id(reply: Value) -> String {
    reply["runId"].as_str().unwrap_or_else(|| panic!("{reply} names no run")).into()
}
