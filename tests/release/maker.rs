//! Has a released binary store a run in every state that an upgrade can meet, and writes it down.
//!
//! The last worker is killed in the middle of its work, which is the worst way to begin an upgrade.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::fixture::{AGE, Case, Manifest, PUBLIC_URL, RECEIVER, StoredWorkflow};
use super::workflows::{self, LITERAL_TOKENS, SECRET, SECRET_NAMES, usual_answer};
use super::{dump, write_recorded};
use crate::faults::proxy::Proxy;
use crate::{
    Answer, Api, Fleet, Flow, Gate, MailServer, Received, Receiver, Security, Topology, WORKFLOWS,
    send, until,
};

pub async fn make_fixture(program: &Path) {
    let redis = Topology::Single.start(Security::None, &[]).await;
    let (proxy, mail) = (Proxy::start(&redis).await, MailServer::start().await);
    let secret_key = STANDARD.encode(rand::random::<[u8; 32]>());
    let mut fleet = mail
        .serve(Fleet::builder())
        .program(program.into())
        .env("FLUMEN_REDIS", &proxy.url)
        .env("FLUMEN_SECRET_KEY", &secret_key)
        .env("FLUMEN_PUBLIC_URL", PUBLIC_URL)
        .start_on(redis)
        .await;
    let mut maker = Maker {
        api: fleet.api.clone(),
        receiver: unreliable_receiver(),
        flows: BTreeMap::new(),
        manifest: Manifest { secret_key, api_key: fleet.api.key.clone(), ..Manifest::default() },
    };

    maker.set_up_tenant().await;
    maker.make_payments().await;
    maker.make_loops().await;
    maker.make_blocked_runs().await;
    maker.make_approvals().await;
    maker.make_revisions().await;
    maker.make_corrections().await;
    maker.run_examples(&mail).await;
    maker.deploy("ticker", workflows::ticker()).await;
    maker.kill_worker_mid_step(&mut fleet, &proxy).await;
    maker.queue_runs().await;

    let replies = maker.read_replies().await;
    maker.note_sent_keys();
    fleet.gateways[0].terminate().await;
    maker.manifest.recorded_at = Timestamp::now();
    let write = |file, text: String| {
        write_recorded(file, &text.replace(&maker.receiver.url(""), RECEIVER));
    };
    write("redis.txt", dump::write(&fleet.redis, AGE).await);
    write("manifest.json", format!("{:#}\n", json!(maker.manifest)));
    let lines = replies.iter().map(|(path, reply)| format!("  {}: {reply}", json!(path)));
    write("replies.json", format!("{{\n{}\n}}\n", lines.collect::<Vec<_>>().join(",\n")));
}

/// Fails the calls that the cases need to fail.
fn unreliable_receiver() -> Receiver {
    let (never_opened, mut has_failed_reminder) = (Gate::default(), false);
    Receiver::answering(move |request| {
        let body = request.json();
        match (body["case"].as_str().unwrap_or_default(), request.path.as_str()) {
            ("got-503" | "failed-twice", _) => Answer::status(503),
            ("got-402", _) => Answer::status(402).json(json!({ "error": "card_declined" })),
            ("mid-call", _) => Answer::ok().held(&never_opened),
            ("failed-in-loop", _) if body["part"] == 1 && body["copy"] == 1 => Answer::status(503),
            ("link-of-resumed", "/remind") if !has_failed_reminder => {
                has_failed_reminder = true;
                Answer::status(503)
            }
            _ => usual_answer(request),
        }
    })
}

struct Maker {
    api: Api,
    receiver: Receiver,
    flows: BTreeMap<String, Flow>,
    manifest: Manifest,
}

impl Maker {
    async fn set_up_tenant(&mut self) {
        for name in SECRET_NAMES {
            self.api.put(&format!("/v1/secrets/{name}"), json!({ "value": SECRET })).await.ok();
        }
        let field = json!({ "readKey": "tier", "writeKey": "tier", "type": "text" });
        self.api.post("/v1/fields", field).await.ok();
        self.add_member("vip", json!({ "total_xp": 150, "total_coins": 0.1, "tier": "gold" }))
            .await;
        self.add_member("friend", json!({})).await;
        self.add_member("record-friend", json!({})).await;
        let board = self.api.post("/v1/leaderboards", json!({ "name": "Paid" })).await.ok();
        self.manifest.leaderboard = text(&board["id"]);
        self.api.patch("/v1/tenant", json!({ "agentsEnabled": true })).await.ok();
        self.deploy("greeting", workflows::greeting()).await;
    }

    async fn make_payments(&mut self) {
        self.deploy("payment", workflows::payment(&self.receiver, &self.manifest.leaderboard))
            .await;
        for (case, friend, status) in [
            ("finished", "friend", "succeeded"),
            ("no-member", "latecomer", "failed"),
            ("got-503", "friend", "failed"),
            ("got-402", "friend", "failed"),
            ("failed-twice", "friend", "failed"),
        ] {
            self.start("payment", case, json!({ "friend": friend })).await;
            self.reach(case, status).await;
        }
        self.resume("failed-twice").await;
        self.reach("failed-twice", "failed").await;
    }

    async fn make_loops(&mut self) {
        self.deploy("instalments", workflows::instalments(&self.receiver)).await;
        for (case, pause, status) in [
            ("overslept", "30m", "waiting"),
            ("still-asleep", "2h", "waiting"),
            ("failed-in-loop", "1ms", "failed"),
        ] {
            let parts = [(1, "1ms"), (10, pause), (100, "1ms")]
                .map(|(amount, pause)| json!({ "amount": amount, "pause": pause }));
            self.start("instalments", case, json!({ "parts": parts })).await;
            self.await_calls(case, 4).await;
            self.reach(case, status).await;
        }
    }

    async fn make_blocked_runs(&mut self) {
        self.deploy("keyed", workflows::keyed(&self.receiver)).await;
        for case in ["holds-key", "blocked-first", "blocked-second"] {
            self.start("keyed", case, json!({ "account": "shared" })).await;
        }
        self.reach("holds-key", "waiting").await;
    }

    async fn make_approvals(&mut self) {
        self.deploy("approval", workflows::approval(&self.receiver)).await;
        for case in ["link-to-approve", "link-to-decline", "link-used", "link-just-used"] {
            self.start("approval", case, json!({})).await;
            self.reach(case, "waiting").await;
            self.note_link(case);
        }
        self.approve("link-used").await;
        self.reach("link-used", "succeeded").await;

        self.start("approval", "link-of-resumed", json!({})).await;
        self.reach("link-of-resumed", "failed").await;
        self.note_link("link-of-resumed");
        self.resume("link-of-resumed").await;
        self.reach("link-of-resumed", "waiting").await;

        self.deploy("refunds", workflows::refunds(&self.receiver)).await;
        for case in ["loop-link-open", "loop-link-used"] {
            self.start("refunds", case, json!({})).await;
            self.reach(case, "waiting").await;
            self.note_link(case);
        }
        self.approve("loop-link-used").await;
        self.await_calls("loop-link-used", 2).await;
        self.reach("loop-link-used", "waiting").await;
    }

    /// Leaves the workflow paused, with a run queued under each of two credentials.
    async fn make_revisions(&mut self) {
        let flow = self.deploy("crm", workflows::crm(&self.receiver)).await;
        self.start("crm", "synced", json!({})).await;
        self.reach("synced", "succeeded").await;
        flow.post("/pause", json!({})).await.ok();
        self.start("crm", "before-edit", json!({})).await;
        let edit = json!({ "options": { "auth": { "bearer": LITERAL_TOKENS[1] } } });
        flow.patch("/nodes/sync", edit).await.ok();
        self.start("crm", "after-edit", json!({})).await;
    }

    async fn make_corrections(&mut self) {
        let flow = self.deploy("payouts", workflows::payouts(&self.receiver)).await;
        self.send_record("record-paid", "record-friend").await;
        let signal = format!("/runs/{}/signal", self.newest_run("record-paid"));
        flow.post(&signal, json!({ "signal": "go" })).await.ok();
        self.reach("record-paid", "succeeded").await;
        for case in ["record-failed", "corrected-waiting", "corrected-queued"] {
            self.send_record(case, "mistyped").await;
            self.reach(case, "failed").await;
        }
        self.send_record("corrected-waiting", "record-friend").await;
        self.reach("corrected-waiting", "waiting").await;
    }

    async fn run_examples(&mut self, mail: &MailServer) {
        for (name, definition) in workflows::examples(&self.receiver) {
            self.deploy(&name, definition).await;
        }
        let order = json!({ "id": "A-1", "items": [{ "price": 45, "qty": 3 }] });
        let request = self.flows["order"].hook().header("idempotency-key", "order-A-1");
        self.note_run("order", "order-finished", &send(request.json(&order)).await.ok()["runId"]);
        self.reach("order-finished", "succeeded").await;

        let refund = json!({ "payment_intent": "pi_1", "amount": 1250 });
        let run = self.flows["refund-approval"].start(refund).await;
        self.note_run("refund-approval", "refund-waiting", &run.into());
        self.reach("refund-waiting", "waiting").await;
        let message = text(&mail.await_message().await["parts"]["text/plain"]);
        let (_, link) = message.split_once(PUBLIC_URL).expect("the email ends with the link");
        self.case("refund-waiting").link = Some(link.into());
    }

    /// Leaves one run with a call in flight, and one that has paid without having recorded it.
    async fn kill_worker_mid_step(&mut self, fleet: &mut Fleet, proxy: &Proxy) {
        self.start("payment", "mid-call", json!({ "friend": "friend" })).await;
        self.await_calls("mid-call", 1).await;
        let kill = async {
            proxy.cut_after("\r\nadd\r\n").await;
            fleet.workers[0].kill();
        };
        tokio::join!(kill, self.start("payment", "mid-write", json!({ "friend": "friend" })));
        let member = self.api.get("/v1/members/mid-write@example.com").await.ok();
        let run = self.reach("mid-write", "running").await;
        assert!(
            member["fields"]["total_xp"] == 10 && run["steps"][0]["status"] != "succeeded",
            "the worker was not killed between a payment and its record; run this again: {run:#}"
        );
    }

    /// No worker is left, so all of these stay queued.
    async fn queue_runs(&mut self) {
        for case in ["queued", "cancelled"] {
            self.start("payment", case, json!({ "friend": "friend" })).await;
        }
        let cancel = format!("/runs/{}/cancel", self.newest_run("cancelled"));
        self.flows["payment"].post(&cancel, json!({})).await.ok();
        self.approve("link-just-used").await;
        self.send_record("corrected-queued", "record-friend").await;

        let trade = json!({ "trade_id": 1, "email": "vip@example.com" });
        let batch = json!({ "metadata": { "batch_id": "march" }, "data": [trade] });
        self.flows["vip-bonus"].ingest(batch).await.ok();
        self.note_run("vip-bonus", "bonus-queued", &self.flows["vip-bonus"].runs().await[0]["id"]);
        let subscription = json!({ "id": "sub_1", "customer": "cus_1", "status": "past_due" });
        let event = json!({
            "id": "evt_1", "type": "customer.subscription.updated", "created": 1,
            "data": { "object": subscription },
        });
        let order = json!({ "id": "A-2", "items": [{ "price": 45, "qty": 2 }] });
        for (workflow, case, payload) in [
            ("order", "order-queued", json!({ "body": order })),
            ("subscription-sync", "sync-queued", json!({ "body": event })),
            ("review-digest", "digest-queued", json!({ "scheduledAt": "2020-01-08T09:00:00Z" })),
        ] {
            let accepted = self.flows[workflow].post("/runs", json!({ "payload": payload })).await;
            self.note_run(workflow, case, &accepted.ok()["runId"]);
        }
    }

    async fn read_replies(&self) -> BTreeMap<String, Value> {
        let mut paths = ["tenant", "members", "fields", "secrets", "keys", "leaderboards"]
            .map(|name| format!("/v1/{name}"))
            .to_vec();
        paths.push(format!("/v1/leaderboards/{}", self.manifest.leaderboard));
        paths.push(WORKFLOWS.into());
        paths.extend(self.flows.values().map(|flow| flow.path("")));
        let crm = &self.flows["crm"];
        paths.push(crm.path("/revisions"));
        paths.extend((1..=4).map(|revision| crm.path(&format!("/revisions/{revision}"))));
        paths.push(self.flows["payouts"].path("/batches/april"));
        for Case { workflow, runs, .. } in self.manifest.cases.values() {
            paths.extend(runs.iter().map(|run| self.flows[workflow].path(&format!("/runs/{run}"))));
        }
        let mut replies = BTreeMap::new();
        for path in paths {
            let reply = self.api.get(&path).await.ok();
            replies.insert(path, reply);
        }
        replies
    }

    async fn deploy(&mut self, name: &str, definition: Value) -> Flow {
        let flow = self.api.deploy(definition).await;
        let stored = StoredWorkflow { id: flow.id.clone(), hook_key: flow.hook_key.clone() };
        self.manifest.workflows.insert(name.into(), stored);
        self.flows.insert(name.into(), flow.clone());
        flow
    }

    /// Leaves a member that exists as it is, but for `fields`.
    async fn add_member(&self, name: &str, fields: Value) {
        let path = format!("/v1/members/{name}@example.com");
        self.api.put(&path, json!({ "fields": fields })).await.ok();
    }

    async fn start(&mut self, workflow: &str, case: &str, mut body: Value) {
        self.add_member(case, json!({})).await;
        body["case"] = case.into();
        let run = self.flows[workflow].start(body).await;
        self.note_run(workflow, case, &run.into());
    }

    /// Sends a record, as a correction if its run has failed.
    async fn send_record(&mut self, case: &str, friend: &str) {
        self.add_member(case, json!({})).await;
        let flow = &self.flows["payouts"];
        let record = json!({ "case": case, "friend": friend });
        let batch = json!({ "metadata": { "batch": "april" }, "data": [record] });
        let reply = self.api.post(&format!("/v1/ingest/{}?redo=failed", flow.id), batch).await;
        assert_eq!(reply.ok()["accepted"], 1, "{case}");
        self.note_run("payouts", case, &flow.runs().await[0]["id"]);
    }

    async fn resume(&mut self, case: &str) {
        let path = format!("/runs/{}/retry", self.newest_run(case));
        let retried = self.flow_of(case).post(&path, json!({ "from": "failed-step" })).await.ok();
        self.case(case).runs.push(text(&retried["runId"]));
    }

    async fn approve(&self, case: &str) {
        let link = self.manifest.cases[case].link.as_ref().expect("the link was noted");
        self.api.with_key("").post(link, json!({ "approved": true })).await.ok();
    }

    async fn reach(&self, case: &str, status: &str) -> Value {
        self.flow_of(case).reached(self.newest_run(case), &[status]).await
    }

    async fn await_calls(&self, case: &str, count: usize) {
        let what = format!("{count} calls of {case}");
        until(&what, async || self.calls(case).len() >= count).await;
    }

    fn calls(&self, case: &str) -> Vec<Received> {
        self.receiver.requests().into_iter().filter(|call| call.json()["case"] == case).collect()
    }

    fn note_run(&mut self, workflow: &str, case: &str, run: &Value) {
        let case = self.case(case);
        case.workflow = workflow.into();
        case.runs.push(text(run));
    }

    fn note_link(&mut self, case: &str) {
        let ask = self.calls(case).into_iter().find(|call| call.path == "/ask");
        let link = text(&ask.expect("the run has sent its link").json()["link"]);
        self.case(case).link = Some(link.replace(PUBLIC_URL, ""));
    }

    fn note_sent_keys(&mut self) {
        for call in self.receiver.requests() {
            let key = call.headers["idempotency-key"].clone();
            self.case(&text(&call.json()["case"])).sent_keys.push(key);
        }
    }

    fn case(&mut self, name: &str) -> &mut Case {
        self.manifest.cases.entry(name.into()).or_default()
    }

    fn flow_of(&self, case: &str) -> &Flow {
        &self.flows[&self.manifest.cases[case].workflow]
    }

    fn newest_run(&self, case: &str) -> &str {
        self.manifest.cases[case].runs.last().expect("a case has a run")
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}
