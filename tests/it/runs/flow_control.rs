//! Who runs when: concurrency, rate, pause, backlog, quota and tenants' turns.

use std::time::Duration;

use super::*;

fn numbers(requests: &[Received]) -> Vec<u64> {
    requests.iter().map(|request| request.json()["n"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn runs_of_one_key_start_in_order_and_keep_their_place_while_they_wait() {
    let (fleet, receiver) = (Fleet::builder().workers(2).start().await, Receiver::start());
    let settings = json!({ "concurrency": { "limit": 1, "key": "{{trigger.body.account}}" } });
    let flow =
        deploy_with(&fleet.api, settings, json!([post("begin", &receiver), wait("hold")])).await;
    let mut ids = Vec::new();
    for (n, account) in [json!(7), json!("7"), json!("other"), json!(7)].into_iter().enumerate() {
        ids.push(flow.start(json!({ "n": n, "account": account })).await);
    }
    assert_eq!(await_stat(&flow, "waiting", 2).await["queued"], 2);
    for id in [&ids[3], &ids[1], &ids[0]] {
        flow.post(&format!("/runs/{id}/signal"), json!({ "signal": "go" })).await.ok();
    }
    await_stat(&flow, "succeeded", 3).await;
    assert_eq!(numbers(&receiver.requests()[2..]), [1, 3]);
}

#[tokio::test]
async fn no_way_of_ending_leaks_a_slot() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", "1s").start().await;
    let (receiver, gate) = holding("/hang");
    let mut call = post("call", &receiver);
    call["options"]["url"] = format!("{}{{{{trigger.body.path}}}}", receiver.url("/")).into();
    let flow =
        deploy_with(&fleet.api, json!({ "concurrency": { "limit": 1 } }), json!([call])).await;
    let next_one_runs =
        async || assert_eq!(flow.call(json!({ "path": "ok" })).await["status"], "succeeded");

    assert_eq!(flow.call(json!({})).await["status"], "failed");
    next_one_runs().await;

    let (running, blocked) =
        (flow.start(json!({ "path": "hang" })).await, flow.start(json!({ "path": "hang" })).await);
    flow.reached(&running, &["running"]).await;
    for id in [blocked, running] {
        flow.post(&format!("/runs/{id}/cancel"), json!({})).await.ok();
    }
    next_one_runs().await;

    flow.patch("/settings", json!({ "timeout": "200ms" })).await.ok();
    assert_eq!(flow.call(json!({ "path": "hang" })).await["error"]["code"], "TIMEOUT");
    flow.patch("/settings", json!({ "timeout": null })).await.ok();
    next_one_runs().await;

    flow.reached(&flow.start(json!({ "path": "hang" })).await, &["running"]).await;
    fleet.workers[0].restart().await;
    gate.open();
    next_one_runs().await;
}

#[tokio::test]
async fn raising_the_limit_starts_runs_that_wait_for_it() {
    let fleet = Fleet::start().await;
    let flow =
        deploy_with(&fleet.api, json!({ "concurrency": { "limit": 1 } }), json!([wait("hold")]))
            .await;
    start_numbered(&flow, 5).await;
    flow.patch("/settings", json!({ "concurrency": { "limit": 3 } })).await.ok();
    assert_eq!(await_stat(&flow, "waiting", 3).await["queued"], 2);
    flow.patch("/settings", json!({ "concurrency": null })).await.ok();
    await_stat(&flow, "waiting", 5).await;
}

#[tokio::test]
async fn runs_over_the_rate_wait_and_all_run() {
    let fleet = Fleet::builder().workers(2).start().await;
    let flow = deploy_with(
        &fleet.api,
        json!({ "rate": { "limit": 3, "per": "400ms" } }),
        json!([set("one", json!(1))]),
    )
    .await;
    flow.post("/pause", json!({})).await.ok();
    let ids = start_numbered(&flow, 10).await;
    let resumed = std::time::Instant::now();
    flow.post("/resume", json!({})).await.ok();
    for (n, id) in ids.iter().enumerate() {
        flow.finished(id).await;
        assert!(
            resumed.elapsed() >= Duration::from_millis(399) * (n as u32 / 3),
            "run {n} came early"
        );
    }
}

#[tokio::test]
async fn a_paused_workflow_accepts_up_to_its_backlog_and_starts_nothing() {
    let fleet = Fleet::start().await;
    let flow = deploy_with(&fleet.api, json!({ "maxBacklog": 3 }), json!([wait("hold")])).await;
    let started = flow.start(json!({})).await;
    flow.reached(&started, &["waiting"]).await;
    flow.post("/pause", json!({})).await.ok();
    start_numbered(&flow, 3).await;
    let refused = send(flow.hook().json(&json!({}))).await;
    assert!(refused.header("retry-after").is_some());
    assert!(text(&refused.refused(429, "BACKLOG_FULL")["message"]).contains("maxBacklog (3)"));
    flow.post(&format!("/runs/{started}/signal"), json!({ "signal": "go" })).await.ok();
    assert_eq!(await_stat(&flow, "succeeded", 1).await["queued"], 3);
    assert!(fleet.api.get("/metrics").await.text.contains("\nflumen_runs_queued 0"));
    flow.post("/resume", json!({})).await.ok();
    await_stat(&flow, "waiting", 3).await;
}

#[tokio::test]
async fn a_tenant_at_its_quota_is_refused_until_it_frees_room() {
    // Bytes in other partitions are counted up to a second late.
    let fleet = Fleet::builder().env("FLUMEN_PARTITIONS", 1).start().await;
    fleet.cli(&["tenant", "create", "small", "--storage", "50000"]).await.ok();
    let api = fleet.key("small", "workflowBuilder").await;
    let (hog, other) = (api.deploy_steps(json!([])).await, api.deploy_steps(json!([])).await);
    hog.post("/pause", json!({})).await.ok();
    let big = json!("x".repeat(10_000));
    for _ in 0..4 {
        hog.start(big.clone()).await;
    }
    let refused = send(other.hook().json(&big)).await.refused(429, "BACKLOG_FULL");
    assert!(text(&refused["message"]).contains("quota (50000 bytes)"), "{refused}");
    api.delete(&hog.path("")).await.ok();
    until("room", async || send(other.hook().json(&big)).await.status == 202).await;
}

#[tokio::test]
async fn only_a_small_answer_to_an_open_wait_gets_past_the_quota() {
    let fleet = Fleet::start().await;
    fleet.cli(&["tenant", "create", "small", "--storage", "50000"]).await.ok();
    let flow =
        fleet.key("small", "workflowBuilder").await.deploy_steps(json!([wait("hold")])).await;
    let id = flow.start(json!({})).await;
    let route = format!("/runs/{id}/signal");
    let big = json!({ "signal": "other", "data": "x".repeat(30_000) });
    flow.post(&route, big.clone()).await.ok();
    flow.post(&route, big).await.refused(429, "BACKLOG_FULL");
    fleet.cli(&["tenant", "update", "small", "--storage", "25000"]).await.ok();
    until("a signal that nothing waits for to be refused", async || {
        flow.post(&route, json!({ "signal": "other" })).await.status == 429
    })
    .await;
    flow.reached(&id, &["waiting"]).await;
    flow.post(&route, json!({ "signal": "go" })).await.ok();
    // Over the quota, a run leaves the history as soon as it has succeeded. Its count stays.
    until("the run to succeed", async || flow.get("/stats").await.ok()["succeeded"] == 1).await;
}

#[tokio::test]
async fn a_tenant_whose_endpoint_hangs_leaves_room_for_another() {
    let fleet = Fleet::builder().env("FLUMEN_CONCURRENCY", 50).start().await;
    let (receiver, _closed) = holding("/hang");
    let noisy = deploy_ingest(
        &fleet.api,
        json!([with(post_record("hang", &receiver), "timeout", json!("1h"))]),
    )
    .await;
    ingest_numbered(&noisy, 500).await;
    receiver.await_requests(45).await;
    let quiet = fleet.tenant("quiet").await.deploy_steps(json!([set("one", json!(1))])).await;
    assert_eq!(quiet.call(json!({})).await["output"], 1);
    assert_eq!(receiver.count(), 45, "{}", fleet.logs());
}

#[tokio::test]
async fn tenants_take_turns_by_weight_and_so_do_their_workflows() {
    let (mut fleet, receiver) = (
        Fleet::builder().env("FLUMEN_CONCURRENCY", 1).env("FLUMEN_PARTITIONS", 1).start().await,
        Receiver::start(),
    );
    fleet.cli(&["tenant", "create", "heavy", "--weight", "4"]).await.ok();
    let heavy = fleet.key("heavy", "workflowBuilder,eventIngest").await;
    let mut flows = Vec::new();
    for (api, name) in [(&fleet.api, "light"), (&heavy, "heavy_a"), (&heavy, "heavy_b")] {
        flows.push(deploy_ingest(api, json!([post_record(name, &receiver)])).await);
    }
    fleet.workers[0].terminate().await;
    for flow in &flows {
        ingest_numbered(flow, 100).await;
    }
    fleet.workers[0].restart().await;
    let first = &receiver.await_requests(100).await[..100];
    for (path, share) in [("/light", 20), ("/heavy_a", 40), ("/heavy_b", 40)] {
        let count = first.iter().filter(|request| request.path == path).count();
        assert!(count.abs_diff(share) <= 1, "{path} had {count} of the first 100");
    }
}
