//! What is kept of finished runs, and that the rest leaves Redis.

use super::*;

async fn key_count(fleet: &Fleet) -> usize {
    let mut count = 0;
    for server in &fleet.redis.servers {
        let keys: Vec<String> = server.query(&["KEYS", "*:{p*"]).await;
        count += keys
            .iter()
            .filter(|key| {
                ![":reply:", ":claim:", ":intake:", "}:ack", "}:retention"]
                    .iter()
                    .any(|part| key.contains(part))
            })
            .count();
    }
    count
}

#[tokio::test]
async fn keys_and_bytes_fall_back_each_time_retention_passes() {
    let fleet =
        Fleet::builder().without_database().env("FLUMEN_KEEP_RESULT_FOR", "100ms").start().await;
    let settings = json!({ "retention": { "succeeded": "200ms", "failed": "200ms" }, "concurrency": { "limit": 2 } });
    let trigger =
        json!({ "type": "webhook", "options": { "dedupePath": "body.n", "dedupeWindow": "1s" } });
    let steps = json!([if_over_100("check", "{{trigger.body.score}}", json!([]))]);
    let flow = fleet
        .api
        .deploy(
            json!({ "name": "Brief", "trigger": trigger, "settings": settings, "steps": steps }),
        )
        .await;
    let bytes_when_empty = stored_bytes(&fleet.api).await;
    assert!(bytes_when_empty > 0);
    for round in 0..2 {
        for n in 0..50 {
            flow.start(json!({ "n": format!("{round}-{n}"), "score": if n % 2 == 0 { json!(1) } else { json!("bad") } })).await;
        }
        until("the bytes to fall back", async || {
            stored_bytes(&fleet.api).await == bytes_when_empty
        })
        .await;
        // The workflow, its revisions and log, the tenant's count and the clock of turns.
        until("the keys to fall back", async || {
            key_count(&fleet).await <= 5 * fleet.redis.servers.len()
        })
        .await;
    }
    assert_eq!(flow.get("/stats").await.ok()["failed"], 50);
    let sample =
        fleet.api.get(&format!("{WORKFLOWS}/node-types/set?workflowId={}", flow.id)).await.ok();
    assert_eq!(sample["triggerOutput"]["sample"]["body"]["n"], "1-49");
}

#[tokio::test]
async fn a_run_that_has_left_the_history_keeps_its_result_and_its_batch_count() {
    let fleet = Fleet::start().await;
    let flow = deploy_ingest(&fleet.api, json!([set("echo", json!("{{trigger.record.n}}"))])).await;
    let brief = json!({ "retention": { "succeeded": "1ms" } });
    fleet.api.patch(&flow.path("/settings"), brief).await.ok();
    flow.post("/pause", json!({})).await.ok();
    ingest_numbered(&flow, 600).await;
    let queued = flow.runs().await;
    let records: Vec<_> =
        queued.iter().map(|run| text(&run["recordId"]).parse::<usize>().unwrap()).collect();
    assert_eq!(records, (0..600).rev().collect::<Vec<_>>());
    flow.post("/resume", json!({})).await.ok();
    until("the history to be trimmed", async || flow.runs().await.is_empty()).await;
    let trimmed = flow.run(text(&queued[500]["id"])).await;
    assert_eq!((&trimmed["status"], &trimmed["output"]), (&json!("succeeded"), &json!(99)));
    assert_eq!(flow.get("/batches/b").await.ok()["counts"]["succeeded"], 600);
}

#[tokio::test]
async fn the_history_keeps_the_runs_that_ended_last_up_to_the_workers_present_limit() {
    let mut fleet =
        Fleet::builder().without_database().env("FLUMEN_KEEP_RESULT_FOR", "1ms").start().await;
    let hold = if_over_100("check", "{{trigger.body.n}}", json!([wait("approval")]));
    let flow = fleet.api.deploy_steps(json!([hold])).await;
    let awaited = flow.start(json!({ "n": 101 })).await;
    start_numbered(&flow, 20).await;
    await_stat(&flow, "succeeded", 20).await;
    flow.post(&format!("/runs/{awaited}/signal"), json!({ "signal": "go" })).await.ok();
    flow.finished(&awaited).await;

    fleet.workers[0].set_env("FLUMEN_KEEP_SUCCEEDED_RUNS", "3");
    fleet.workers[0].restart().await;
    until("the history to be trimmed", async || flow.runs().await.len() == 3).await;
    assert_eq!(flow.runs().await[2]["id"], *awaited);
}

#[tokio::test]
async fn a_failure_stays_past_the_limit_until_its_record_is_repaired() {
    let fleet = Fleet::builder().without_database().env("FLUMEN_KEEP_FAILED_RUNS", 5);
    let fleet = fleet.env("FLUMEN_KEEP_RESULT_FOR", "1ms").start().await;
    let receiver = Receiver::answering(|_| Answer::status(402));
    let flow = deploy_ingest(&fleet.api, json!([post_record("pay", &receiver)])).await;
    ingest_numbered(&flow, 30).await;
    await_stat(&flow, "failed", 30).await;
    assert_eq!(flow.post("/retries", json!({})).await.ok()["queued"], 30);
    await_stat(&flow, "failed", 60).await;

    // Once another workflow's later failures are trimmed, this one's have had their turn.
    let other = fleet.api.deploy_steps(json!([stop("end", "failed")])).await;
    for _ in 0..6 {
        other.post("/test", json!({ "payload": { "body": {} } })).await.ok();
    }
    until("the failed tests to be trimmed", async || other.runs().await.len() == 5).await;
    assert_eq!(flow.runs().await.len(), 60);

    receiver.answer(|_| Answer::ok());
    let data: Vec<_> = (0..30).map(|n| json!({ "n": n })).collect();
    let message = json!({ "metadata": { "batch": "b" }, "data": data });
    let redone = fleet.api.post(&format!("/v1/ingest/{}?redo=failed", flow.id), message).await.ok();
    assert_eq!(redone["accepted"], 30);
    await_stat(&flow, "succeeded", 30).await;
    until("repaired failures to be trimmed", async || flow.runs().await.len() <= 60).await;
}

#[tokio::test]
async fn deleting_a_workflow_removes_its_dedupe_entries() {
    let fleet = Fleet::builder().without_database().start().await;
    let flow = deploy_ingest(&fleet.api, json!([])).await;
    ingest_numbered(&flow, 2_000).await;
    fleet.api.delete(&flow.path("")).await.ok();
    until("its keys to go", async || key_count(&fleet).await <= fleet.redis.servers.len()).await;
    assert_only_the_audit_log_is_stored(&fleet.api).await;
}

#[tokio::test]
async fn deleting_a_workflow_removes_its_runs_wherever_they_are() {
    let fleet = Fleet::builder().without_database().start().await;
    let (receiver, _closed) = holding("/hang");
    let hang = if_over_100("check", "{{trigger.body.n}}", json!([post("hang", &receiver)]));
    let settings = json!({ "concurrency": { "limit": 3 }, "rate": { "limit": 100, "per": "1h" } });
    let flow = deploy_with(&fleet.api, settings, json!([hang, wait("hold")])).await;
    flow.call(json!({})).await;
    let running = flow.start(json!({ "n": 101 })).await;
    start_numbered(&flow, 10).await;
    await_stat(&flow, "waiting", 2).await;
    fleet.api.delete(&flow.path("")).await.ok();
    flow.get(&format!("/runs/{running}")).await.refused(404, "NOT_FOUND");
    until("its keys to go", async || key_count(&fleet).await <= fleet.redis.servers.len()).await;
    assert_only_the_audit_log_is_stored(&fleet.api).await;
}

async fn assert_only_the_audit_log_is_stored(api: &Api) {
    const ENTRY_BYTES: u64 = 300;
    assert_eq!(stored_bytes(api).await, api.list("/v1/audit").await.len() as u64 * ENTRY_BYTES);
}
