//! Runs that are handed to a worker as they are accepted, and are stored packed under a shared lease.

use std::collections::BTreeMap;
use std::time::Duration;

use flumen_tests::faults::proxy::{Proxy, Reach};

use super::*;

const HANDED_OFF: &str = "flumen_runs_handed_off_total";
const SETTINGS: &str = "flumen:{fleet}:settings";
const WORKER_LEASES: &str = "flumen:{fleet}:worker-leases";
const OLD_WORKER: &str = "00000000-0000-4000-8000-000000000001";

/// Renews the only worker's offer on its behalf, so that the test need not race against its end.
async fn offer_slots(fleet: &Fleet, flow: &Flow, worker: &str) {
    let offers = partition_key(&flow.id, "offers");
    let server = fleet.redis.holder_of(&offers).await;
    server.query::<()>(&["HSET", &offers, worker, "100 99999999999999"]).await;
}

async fn worker_id(fleet: &Fleet) -> String {
    let status: Value = fleet.cli(&["status", "--json"]).await.ok().parse().unwrap();
    text(&status["workers"][0]["id"]).to_owned()
}

fn hand_off_channel(flow: &Flow, worker: &str) -> String {
    partition_key(&flow.id, &format!("hand-off:{worker}"))
}

/// Freezes the worker, and hands it runs. With no other worker, they stay in their groups.
async fn hand_to_frozen_worker(fleet: &Fleet, flow: &Flow, count: usize) -> Vec<String> {
    let worker = worker_id(fleet).await;
    let channel = hand_off_channel(flow, &worker);
    let server = fleet.redis.holder_of(&channel).await;
    until("the worker to listen", async || {
        server.query::<(String, u64)>(&["PUBSUB", "SHARDNUMSUB", &channel]).await.1 == 1
    })
    .await;
    fleet.workers[0].signal(Signal::SIGSTOP);
    offer_slots(fleet, flow, &worker).await;
    start_numbered(flow, count).await
}

/// A worker of the last release reports no format.
async fn report_old_worker(fleet: &Fleet) {
    let server = fleet.redis.holder_of(WORKER_LEASES).await;
    let report = json!({
        "id": OLD_WORKER, "version": "0.1.0", "held": 0, "capacity": 1, "draining": false,
    });
    server.query::<()>(&["HSET", "flumen:{fleet}:workers", OLD_WORKER, &report.to_string()]).await;
    server.query::<()>(&["ZADD", WORKER_LEASES, "+inf", OLD_WORKER]).await;
}

async fn is_packed(fleet: &Fleet, run: &str) -> bool {
    let key = partition_key(run, &format!("run:{run}"));
    fleet.redis.holder_of(&key).await.query::<String>(&["TYPE", &key]).await == "string"
}

async fn format_of(fleet: &Fleet, flow: &Flow) -> Value {
    let key = partition_key(&flow.id, &format!("workflow:{}", flow.id));
    let control: String = fleet.redis.holder_of(&key).await.query(&["HGET", &key, "control"]).await;
    control.parse::<Value>().unwrap()["format"].take()
}

async fn assert_no_lease_is_left(fleet: &Fleet, flow: &Flow) {
    let keys = ["groups", "leases", "holders"].map(|name| partition_key(&flow.id, name));
    let server = fleet.redis.holder_of(&keys[0]).await;
    until("the leases to go", async || {
        server.query::<u64>(&["EXISTS", &keys[0], &keys[1], &keys[2]]).await == 0
    })
    .await;
}

#[tokio::test]
async fn a_busy_worker_is_handed_runs_and_they_read_as_any_other() {
    let fleet = Fleet::builder().without_database().start().await;
    let flow = fleet.api.deploy_steps(json!([set("echo", json!("{{trigger.body}}"))])).await;
    let mut calls = 0;
    let answer = eventually("a run that is handed off and ends packed", async || {
        let before = fleet.workers[0].metric(HANDED_OFF).await;
        let answer = flow.call(json!({ "text": "a\nb\0c" })).await;
        calls += 1;
        let is_handed_off = fleet.workers[0].metric(HANDED_OFF).await > before;
        (is_handed_off && is_packed(&fleet, text(&answer["runId"])).await).then_some(answer)
    })
    .await;
    assert_eq!(answer["output"], json!({ "text": "a\nb\0c" }));

    let run = flow.run(text(&answer["runId"])).await;
    assert_eq!(
        (statuses(&run), &run["output"]),
        (vec!["echo:succeeded".into()], &answer["output"])
    );
    assert!(
        text(&run["finishedAt"]).parse::<jiff::Timestamp>().unwrap()
            >= text(&run["createdAt"]).parse().unwrap()
    );
    let listed = flow.runs().await;
    assert_eq!((listed.len(), &listed[0]["id"]), (calls, &run["id"]));
    assert_eq!(flow.get("/stats").await.ok()["succeeded"], calls);
    assert_no_lease_is_left(&fleet, &flow).await;
}

#[tokio::test]
async fn runs_in_groups_are_listed_as_running_and_can_be_cancelled_and_signalled() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let flow = fleet.api.deploy_steps(json!([post("pay", &receiver), wait("approve")])).await;
    let ids = hand_to_frozen_worker(&fleet, &flow, 3).await;
    for id in &ids {
        assert!(is_packed(&fleet, id).await);
        assert_eq!(flow.run(id).await["status"], "running");
    }
    assert_eq!(format_of(&fleet, &flow).await, 2);
    let running = flow.await_runs("running", 3).await;
    assert!(running.iter().map(|run| text(&run["id"])).eq(ids.iter().rev()), "{running:?}");
    assert_eq!(flow.get("/stats").await.ok()["running"], 3);

    flow.post(&format!("/runs/{}/cancel", ids[0]), json!({})).await.ok();
    flow.post(&format!("/runs/{}/signal", ids[1]), json!({ "signal": "go" })).await.ok();
    assert_eq!(flow.get("/stats").await.ok()["running"], 2);
    fleet.workers[0].signal(Signal::SIGCONT);
    assert_eq!(flow.finished(&ids[1]).await["status"], "succeeded");
    flow.reached(&ids[2], &["waiting"]).await;
    assert_eq!(flow.run(&ids[0]).await["status"], "cancelled");
    assert!(receiver.requests().iter().all(|request| request.json()["n"] != 0));
    assert_no_lease_is_left(&fleet, &flow).await;
}

#[tokio::test]
async fn runs_that_never_reach_their_worker_go_to_another_well_before_a_lease_has_passed() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", "10m").start().await;
    let receiver = Receiver::start();
    let flow = fleet.api.deploy_steps(json!([post("pay", &receiver)])).await;
    let worker = worker_id(&fleet).await;
    let mut ids = hand_to_frozen_worker(&fleet, &flow, 2).await;
    fleet.workers[0].kill();
    offer_slots(&fleet, &flow, &worker).await;
    ids.push(flow.start(json!({ "n": 2 })).await);

    fleet.add_worker(&[]).await;
    for id in &ids {
        assert_eq!(flow.finished(id).await["status"], "succeeded");
    }
    assert_eq!(receiver.count(), 3);
    assert_no_lease_is_left(&fleet, &flow).await;
}

#[tokio::test]
async fn a_hand_off_that_comes_late_does_not_displace_the_runs_newer_lease() {
    let fleet = Fleet::builder().env("FLUMEN_LEASE", "10m").start().await;
    let gate = Gate::default();
    let receiver = Receiver::scripted(vec![Answer::ok().held(&gate)]);
    let flow = fleet.api.deploy_steps(json!([post("pay", &receiver)])).await;
    let channel = hand_off_channel(&flow, &worker_id(&fleet).await);
    let id = hand_to_frozen_worker(&fleet, &flow, 1).await.remove(0);
    let [groups, run] = ["groups", &format!("run:{id}")].map(|name| partition_key(&id, name));
    let server = fleet.redis.holder_of(&groups).await;
    let fields: BTreeMap<String, String> = server.query(&["HGETALL", &groups]).await;
    let (token, members) = fields.first_key_value().unwrap();
    let packed: String = server.query(&["GET", &run]).await;
    fleet.workers[0].signal(Signal::SIGCONT);
    receiver.await_requests(1).await;

    let older_token = "0".repeat(token.len());
    let late = [&older_token, "0", members, &run, &packed].join("\0");
    server.query::<()>(&["SPUBLISH", &channel, &late]).await;
    until("the worker to hear of it", async || fleet.workers[0].metric(HANDED_OFF).await == 2.0)
        .await;
    gate.open();
    assert_eq!(flow.finished(&id).await["status"], "succeeded");
    assert_eq!(receiver.count(), 1);
}

#[tokio::test]
async fn a_worker_hands_back_the_runs_that_it_has_no_slot_for() {
    let fleet = Fleet::builder().env("FLUMEN_CONCURRENCY", 2).start().await;
    let (receiver, gate) = holding("/pay");
    let flow = fleet.api.deploy_steps(json!([post("pay", &receiver)])).await;
    hand_to_frozen_worker(&fleet, &flow, 6).await;
    fleet.workers[0].signal(Signal::SIGCONT);
    await_stat(&flow, "queued", 4).await;
    assert_eq!(receiver.await_requests(2).await.len(), 2);
    gate.open();
    await_stat(&flow, "succeeded", 6).await;
}

#[tokio::test]
async fn a_hand_off_keeps_to_duplicates_pauses_and_edits() {
    let mut fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([set("version", json!(1))])).await;
    let worker = worker_id(&fleet).await;
    let stale = flow.via(fleet.add_gateway(&[]).await);
    let send_once = async || {
        offer_slots(&fleet, &flow, &worker).await;
        send(stale.hook().header("idempotency-key", "once").json(&json!({}))).await.ok()
    };
    let (first, again) = (send_once().await, send_once().await);
    assert_eq!((&again["runId"], &again["duplicate"]), (&first["runId"], &json!(true)));
    flow.finished(text(&first["runId"])).await;

    flow.post("/pause", json!({})).await.ok();
    offer_slots(&fleet, &flow, &worker).await;
    let held = stale.start(json!({})).await;
    assert_eq!(flow.run(&held).await["status"], "queued");
    flow.post("/resume", json!({})).await.ok();
    flow.finished(&held).await;

    flow.patch("/nodes/version", json!({ "options": { "value": 2 } })).await.ok();
    offer_slots(&fleet, &flow, &worker).await;
    assert_eq!(stale.call(json!({})).await["output"], 2);
}

#[tokio::test]
async fn deleting_a_workflow_stops_its_groups_and_gives_back_all_that_they_stored() {
    let mut fleet = Fleet::builder().without_database().start().await;
    let (receiver, gate) = holding("/first");
    let steps = json!([post("first", &receiver), post("second", &receiver)]);
    let flow = fleet.api.deploy_steps(steps).await;
    let ids = hand_to_frozen_worker(&fleet, &flow, 3).await;
    fleet.add_worker(&[]).await;
    fleet.api.delete(&flow.path("")).await.ok();
    fleet.workers[0].signal(Signal::SIGCONT);
    gate.open();

    let tenant = fleet.api.get("/v1/tenant").await.ok();
    let mut keys = vec![partition_key(&flow.id, &format!("tenant:{}", text(&tenant["id"])))];
    keys.extend(ids.iter().map(|id| partition_key(id, &format!("run:{id}"))));
    let server = fleet.redis.holder_of(&keys[0]).await;
    for key in &keys {
        until(&format!("{key} to go"), async || !server.query::<bool>(&["EXISTS", key]).await)
            .await;
    }
    assert_no_lease_is_left(&fleet, &flow).await;
    assert!(receiver.requests_to("/second").is_empty());
}

#[tokio::test]
async fn nothing_is_packed_until_the_upgrade_is_finished() {
    let redis = Redis::start(&[]).await;
    redis.holder_of(SETTINGS).await.query::<()>(&["HSET", SETTINGS, "format", "1"]).await;
    let fleet = Fleet::builder().start_on(redis).await;
    let flow = fleet.api.deploy_steps(json!([set("one", json!(1))])).await;
    flow.post("/pause", json!({})).await.ok();
    let early = flow.start(json!({})).await;
    assert!(!is_packed(&fleet, &early).await);
    assert_eq!(format_of(&fleet, &flow).await, 1);
    assert!(fleet.cli(&["status"]).await.ok().contains("flumen finish-upgrade"));

    let server = fleet.redis.holder_of(SETTINGS).await;
    report_old_worker(&fleet).await;
    let refusal = fleet.cli(&["finish-upgrade"]).await;
    assert!(refusal.stderr.contains(OLD_WORKER), "{refusal:?}");
    assert_eq!(server.query::<u64>(&["HGET", SETTINGS, "format"]).await, 1);

    server.query::<()>(&["ZREM", WORKER_LEASES, OLD_WORKER]).await;
    assert!(fleet.cli(&["finish-upgrade"]).await.ok().contains("is finished"));
    assert!(fleet.cli(&["finish-upgrade"]).await.ok().contains("already"));
    let late = eventually("the gateway to pack runs", async || {
        let id = flow.start(json!({})).await;
        is_packed(&fleet, &id).await.then_some(id)
    })
    .await;
    assert_eq!(format_of(&fleet, &flow).await, 2, "an older worker must not claim a packed run");
    report_old_worker(&fleet).await;
    for command in ["status", "finish-upgrade"] {
        let warning = fleet.cli(&[command]).await;
        assert!(warning.stderr.contains("older release"), "{warning:?}");
    }
    server.query::<()>(&["ZREM", WORKER_LEASES, OLD_WORKER]).await;
    flow.post("/resume", json!({})).await.ok();
    for id in [early, late] {
        assert_eq!(flow.finished(&id).await["output"], 1);
    }
}

#[tokio::test]
async fn an_old_worker_that_comes_back_after_the_upgrade_is_sent_no_edit() {
    let mut fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([set("one", json!(1))])).await;
    report_old_worker(&fleet).await;
    fleet.workers[0].terminate().await;
    // This gateway has never heard of the other worker.
    let flow = flow.via(fleet.add_gateway(&[]).await);
    let server = fleet.redis.holder_of(WORKER_LEASES).await;
    server.query::<()>(&["CONFIG", "RESETSTAT"]).await;

    flow.post("/pause", json!({})).await.refused(503, "NO_WORKER");
    let commands: String = server.query(&["INFO", "commandstats"]).await;
    assert!(!commands.contains("cmdstat_spublish"), "{commands}");
}

#[tokio::test]
async fn a_claim_that_is_sent_again_after_its_lease_loses_no_run() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", "10m").start().await;
    let flow = deploy_ingest(&fleet.api, json!([set("one", json!(1))])).await;
    let send_records = async |first: u8| {
        let data = [json!({ "n": first }), json!({ "n": first + 1 })];
        flow.ingest(json!({ "metadata": { "batch": "b" }, "data": data })).await.ok()
    };
    // This loads the scripts, so that the call that is cut off will run.
    send_records(4).await;
    await_stat(&flow, "succeeded", 2).await;
    fleet.workers[0].terminate().await;
    let proxy = Proxy::start(&fleet.redis).await;
    fleet.add_worker(&[("FLUMEN_REDIS", &proxy.url)]).await;
    let (groups, last_claims) =
        (partition_key(&flow.id, "groups"), partition_key(&flow.id, "claim:*"));
    let server = fleet.redis.holder_of(&groups).await;

    // Only a claim has the worker's empty list of what its tenants hold.
    tokio::join!(proxy.cut_off_after("\r\n{}\r\n"), send_records(0));
    until("the claim to land", async || server.query::<bool>(&["EXISTS", &groups]).await).await;
    for key in server.query::<Vec<String>>(&["KEYS", &last_claims]).await {
        server.query::<()>(&["DEL", &key]).await;
    }
    send_records(2).await;
    proxy.set_reach(Reach::BothWays);
    await_stat(&flow, "succeeded", 4).await;
    fleet.redis.expire_all_leases().await;
    // The worker that was cut off takes nothing back for half a lease.
    fleet.add_worker(&[]).await;
    await_stat(&flow, "succeeded", 6).await;
}

#[tokio::test]
async fn an_event_that_is_sent_again_after_its_run_has_gone_runs_once() {
    let mut fleet = Fleet::builder().without_database().start().await;
    let (proxy, receiver) = (Proxy::start(&fleet.redis).await, Receiver::start());
    let flow = fleet.api.deploy_steps(json!([post("pay", &receiver)])).await;
    let cut_off = flow.via(fleet.add_gateway(&[("FLUMEN_REDIS", &proxy.url)]).await);
    cut_off.call(json!("first")).await;

    let sending = send(cut_off.hook().json(&json!("lose-this-reply")));
    let meanwhile = async {
        proxy.cut_off_after("lose-this-reply").await;
        let run = flow.await_runs("succeeded", 2).await.remove(0);
        let key = partition_key(&flow.id, &format!("run:{}", text(&run["id"])));
        fleet.redis.holder_of(&key).await.query::<()>(&["DEL", &key]).await;
        proxy.set_reach(Reach::BothWays);
    };
    tokio::join!(meanwhile, sending);
    cut_off.call(json!("last")).await;
    assert_eq!(flow.get("/stats").await.ok()["succeeded"], 3);
    assert_eq!(receiver.count(), 3);
}

#[tokio::test]
async fn a_runs_clock_does_not_lag_by_the_time_that_its_hand_off_took() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([set("one", json!(1))])).await;
    // A reply from Redis sets the worker's clock, as the one to its offer would have.
    flow.call(json!({})).await;
    let id = hand_to_frozen_worker(&fleet, &flow, 1).await.remove(0);
    tokio::time::sleep(Duration::from_millis(600)).await;
    let woken_at = jiff::Timestamp::now();
    fleet.workers[0].signal(Signal::SIGCONT);

    let run = flow.finished(&id).await;
    let [started_at, finished_at] = [&run["steps"][0]["startedAt"], &run["finishedAt"]]
        .map(|time| text(time).parse::<jiff::Timestamp>().unwrap());
    assert!(started_at > woken_at - Duration::from_millis(300), "{run}");
    assert!(finished_at >= started_at, "{run}");
}

#[tokio::test]
async fn a_tenant_with_a_small_quota_has_no_packed_runs() {
    let fleet = Fleet::start().await;
    fleet.cli(&["tenant", "update", TENANT, "--storage", "128KiB"]).await.ok();
    let flow = fleet.api.deploy_steps(json!([set("one", json!(1))])).await;
    flow.post("/pause", json!({})).await.ok();
    until("the gateway to learn of the quota", async || {
        !is_packed(&fleet, &flow.start(json!({})).await).await
    })
    .await;
}
