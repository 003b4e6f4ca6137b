//! A worker's budgets: a heavy tenant's work finishes, and another tenant's goes on meanwhile.

use super::*;

async fn budget(fleet: &Fleet, figure: &str, name: &str) -> f64 {
    fleet.workers[0].metric(&format!("flumen_budget_{figure}{{budget=\"worker_{name}\"}}")).await
}

async fn assert_other_tenant_is_served(fleet: &Fleet) {
    let receiver = Receiver::start();
    let flow = fleet.tenant("other").await.deploy_steps(json!([post("call", &receiver)])).await;
    assert_eq!(flow.call(json!({})).await["status"], "succeeded");
}

#[tokio::test]
async fn replies_wait_for_memory() {
    let text = "x".repeat(1 << 20);
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    std::io::Write::write_all(&mut packer, text.as_bytes()).unwrap();
    let packed = Answer::ok().body("text/plain", packer.finish().unwrap());
    assert_replies_wait(packed.header("content-encoding", "gzip")).await;
    assert_replies_wait(Answer::ok().body("text/plain", text)).await;
}

async fn assert_replies_wait(large: Answer) {
    const MEMORY: usize = 16 << 20;
    let fleet = Fleet::builder().env("FLUMEN_WORKER_MEMORY", MEMORY).start().await;
    let (slow, gate) = holding("/slow");
    let source = Receiver::answering(move |_| large.clone());
    let steps = json!([fetch("fetch", &source), fetch("slow", &slow), set("end", json!(1))]);
    let flow = deploy_ingest(&fleet.api, steps).await;
    ingest_numbered(&flow, 40).await;
    until("replies to wait", async || budget(&fleet, "waiting", "memory").await >= 10.0).await;
    assert_other_tenant_is_served(&fleet).await;
    assert!(budget(&fleet, "used", "memory").await < 1.25 * MEMORY as f64);
    gate.open();
    await_stat(&flow, "succeeded", 40).await;
    assert_eq!(source.count(), 40);
}

#[tokio::test]
async fn a_large_run_does_not_sleep_in_memory_that_is_scarce() {
    let fleet = Fleet::builder().env("FLUMEN_WORKER_MEMORY", "16MiB").start().await;
    let steps = json!([set("first", json!("{{trigger.body[0]}}")), delay("pause", "4s")]);
    let flow = fleet.api.deploy_steps(steps).await;
    flow.reached(&flow.start(rows(1 << 20)).await, &["waiting"]).await;
}

#[tokio::test]
async fn calls_wait_for_a_connection_and_the_wait_is_no_part_of_their_timeout() {
    let fleet = Fleet::builder().env("FLUMEN_MAX_HTTP_CALLS", 8).start().await;
    let (receiver, gate) = holding("/slow");
    let holder = json!([each("all", "{{trigger.body}}", 100, json!([fetch("slow", &receiver)]))]);
    let holder = fleet.api.deploy_steps(holder).await;
    let held = holder.start(Value::from_iter(0..20)).await;
    receiver.await_requests(6).await;
    let hasty = json!([with(fetch("quick", &receiver), "timeout", json!("2s"))]);
    let hasty = fleet.api.deploy_steps(hasty).await;
    let queued = hasty.start(json!({})).await;
    until("its call to queue", async || budget(&fleet, "waiting", "http_calls").await == 15.0)
        .await;
    assert_other_tenant_is_served(&fleet).await;
    // This run takes longer than the queued call's timeout.
    fleet.api.deploy_steps(json!([delay("pause", "2100ms")])).await.call(json!({})).await;
    assert_eq!(receiver.count(), 6);
    gate.open();
    assert_eq!(hasty.finished(&queued).await["status"], "succeeded");
    assert_eq!(holder.finished(&held).await["status"], "succeeded");
}

#[tokio::test]
async fn one_tenant_cannot_take_every_mail_connection() {
    // It accepts connections and never greets, so each message holds its turn.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = format!("smtp://{}", silent.local_addr().unwrap());
    let fleet = Fleet::builder().env("FLUMEN_SMTP_URL", relay);
    let fleet = fleet.env("FLUMEN_SMTP_FROM", "flumen@example.com").start().await;
    let email = json!([{ "type": "email", "options": { "to": "a@example.com", "subject": "Hi", "text": "Hi" } }]);
    ingest_numbered(&deploy_ingest(&fleet.api, email.clone()).await, 30).await;
    until("its messages to queue", async || budget(&fleet, "waiting", "mail").await == 18.0).await;
    fleet.tenant("other").await.deploy_steps(email).await.start(json!({})).await;
    until("the other's turn", async || budget(&fleet, "used", "mail").await == 13.0).await;
}

#[tokio::test]
async fn slow_conditions_run_off_the_thread_and_a_hopeless_search_fails() {
    let fleet = Fleet::start().await;
    let when = |op: &str, left: &str, right: &str| {
        let when = json!({ "conditions": [{ "left": left, "op": op, "right": right }] });
        json!({ "type": "router", "branches": [{ "name": "yes", "when": when, "steps": [] }] })
    };
    let lookup = when("in", "{{loop.item}}", "{{trigger.body.list}}");
    let slow = fleet
        .api
        .deploy_steps(json!([each("all", "{{trigger.body.rows}}", 1, json!([lookup]))]))
        .await;
    let (rows, list) = (Value::from_iter(0..50_000), Value::from_iter(100_000..200_000));
    let id = slow.start(json!({ "rows": rows, "list": list })).await;
    until("the run to move", async || budget(&fleet, "used", "run_threads").await > 0.0).await;
    assert_other_tenant_is_served(&fleet).await;
    slow.patch("", json!({ "name": "Edited meanwhile" })).await.ok();
    assert_eq!(
        slow.post(&format!("/runs/{id}/cancel"), json!({})).await.ok()["status"],
        "cancelled"
    );

    let search =
        fleet.api.deploy_steps(json!([when("matches", "{{trigger.body}}", "a[ab]{2000}c")])).await;
    let text: String =
        (0..50_000_u32).map(|n| format!("{n:b}").replace('0', "a").replace('1', "b")).collect();
    assert_eq!(search.run_with(text.into()).await["error"]["code"], "LIMIT_EXCEEDED");
}

#[tokio::test]
async fn a_crowd_of_timers_all_fire_and_their_batch_is_counted() {
    const RUNS: u64 = 5_500;
    let fleet = Fleet::start().await;
    let flow = deploy_ingest(&fleet.api, json!([wait("hold")])).await;
    ingest_numbered(&flow, RUNS as usize).await;
    await_stat(&flow, "waiting", RUNS).await;
    assert_eq!(flow.get("/batches/b").await.ok()["counts"]["waiting"], RUNS);

    // These find the shared timers full, so they wait in their tenant's own.
    let other = deploy_ingest(&fleet.tenant("other").await, json!([delay("pause", "300ms")])).await;
    ingest_numbered(&other, 300).await;
    await_stat(&other, "succeeded", 300).await;
    let newest = flow.get("/runs?limit=1").await.ok()["items"][0]["id"].take();
    flow.post(&format!("/runs/{}/signal", text(&newest)), json!({ "signal": "go" })).await.ok();
    flow.finished(text(&newest)).await;
    assert_eq!(flow.get("/batches/b").await.ok()["counts"]["waiting"], RUNS - 1);
}

#[tokio::test]
async fn removing_a_concurrency_limit_frees_every_blocked_run() {
    let fleet = Fleet::start().await;
    let flow = deploy_ingest(&fleet.api, json!([wait("hold")])).await;
    flow.patch("/settings", json!({ "concurrency": { "limit": 1 } })).await.ok();
    ingest_numbered(&flow, 1_200).await;
    flow.patch("/settings", json!({ "concurrency": null })).await.ok();
    await_stat(&flow, "waiting", 1_200).await;
}

#[tokio::test]
async fn a_suspended_tenant_takes_no_event_and_its_runs_go_on_when_it_is_resumed() {
    let fleet = Fleet::start().await;
    let receiver =
        Receiver::answering(|_| Answer::ok().after(std::time::Duration::from_millis(20)));
    let flow = fleet
        .api
        .deploy_steps(json!([each(
            "all",
            "{{trigger.body}}",
            1,
            json!([fetch("call", &receiver)])
        )]))
        .await;
    let id = flow.start(Value::from_iter(0..400)).await;
    until("the status to show the run", async || {
        let tenants = fleet.cli(&["status", "--json"]).await.json()["tenants"].take();
        tenants[0]["name"] == TENANT && tenants[0]["runsHeld"] == 1
    })
    .await;

    fleet.cli(&["tenant", "suspend", TENANT]).await.ok();
    flow.reached(&id, &["queued"]).await;
    send(flow.hook().json(&json!([]))).await.refused(429, "TENANT_SUSPENDED");
    flow.post("/test", json!({ "mode": "dry-run" })).await.refused(429, "TENANT_SUSPENDED");
    let calls = receiver.count();
    assert_other_tenant_is_served(&fleet).await;
    assert!(fleet.cli(&["status"]).await.ok().contains("suspended"));
    assert_eq!(receiver.count(), calls);

    receiver.answer(|_| Answer::ok());
    fleet.cli(&["tenant", "resume", TENANT]).await.ok();
    assert_eq!(flow.finished(&id).await["status"], "succeeded");
    assert_eq!(receiver.count(), 400);
}
