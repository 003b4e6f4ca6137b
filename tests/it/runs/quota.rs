//! All that a tenant stores is charged to it, and its accepted work stays near its quota.

use super::*;

const KIB: usize = 1 << 10;
const QUOTA: u64 = 1 << 20;

async fn fleet_with_quota(fleet: FleetBuilder) -> Fleet {
    let fleet = fleet.start().await;
    set_quota(&fleet, QUOTA).await;
    fleet
}

async fn set_quota(fleet: &Fleet, bytes: u64) {
    fleet.cli(&["tenant", "update", TENANT, "--storage", &bytes.to_string()]).await.ok();
    until("the gateway to know the quota", async || {
        fleet.api.get("/v1/tenant").await.ok()["usage"]["quotaBytes"] == bytes
    })
    .await;
}

fn serving_rows() -> Receiver {
    let answer = Answer::ok().json(rows(64 * KIB));
    Receiver::answering(move |_| answer.clone())
}

/// Waits for the count, and checks at each look that the tenant is within twice its quota.
async fn await_within_bounds(flow: &Flow, status: &str, count: u64) {
    until("the runs to end", async || {
        let stored = stored_bytes(&flow.api).await;
        assert!(stored <= 2 * QUOTA + 100 * KIB as u64, "{stored} bytes are stored");
        flow.get("/stats").await.ok()[status] == count
    })
    .await;
}

#[tokio::test]
async fn results_of_ten_times_the_quota_make_room_by_dropping_history() {
    let (fleet, receiver) =
        (fleet_with_quota(Fleet::builder().without_database()).await, serving_rows());
    let flow =
        deploy_ingest(&fleet.api, json!([fetch("one", &receiver), fetch("two", &receiver)])).await;
    ingest_numbered(&flow, 60).await;
    await_within_bounds(&flow, "succeeded", 60).await;
    assert_eq!(receiver.count(), 120);
    assert!(fleet.workers[0].metric("flumen_runs_dropped_for_quota_total").await > 0.0);
}

#[tokio::test]
async fn a_backlog_that_fills_the_quota_still_drains() {
    let fleet = fleet_with_quota(Fleet::builder().without_database()).await;
    let flow = fleet.api.deploy_steps(json!([set("echo", json!("{{trigger.body}}"))])).await;
    flow.post("/pause", json!({})).await.ok();
    let (body, mut accepted) = (json!("x".repeat(4 * KIB)), 0);
    while send(flow.hook().json(&body)).await.status != 429 {
        accepted += 1;
    }
    flow.post("/resume", json!({})).await.ok();
    await_within_bounds(&flow, "succeeded", accepted).await;
}

#[tokio::test]
async fn failures_that_fill_the_quota_hold_only_their_tenants_runs_until_it_has_room() {
    let fleet = Fleet::builder().env("FLUMEN_QUOTA_WAIT", "300ms").env("FLUMEN_CONCURRENCY", 40);
    let (fleet, receiver) = (fleet_with_quota(fleet).await, serving_rows());
    let flow =
        deploy_ingest(&fleet.api, json!([fetch("one", &receiver), stop("end", "failed")])).await;
    ingest_numbered(&flow, 200).await;
    until("a run to fail for the quota", async || {
        flow.runs().await.iter().any(|run| run["error"]["code"] == "LIMIT_EXCEEDED")
    })
    .await;
    let other = fleet.tenant("other").await.deploy_steps(json!([fetch("one", &receiver)])).await;
    assert_eq!(other.call(json!({})).await["status"], "succeeded");
    assert!(flow.get("/stats").await.ok()["queued"].as_u64() > Some(0));
    assert!(stored_bytes(&fleet.api).await <= 2 * QUOTA + 100 * KIB as u64);

    set_quota(&fleet, 100 * QUOTA).await;
    await_stat(&flow, "failed", 200).await;
}

#[tokio::test]
async fn edits_give_up_old_revisions_rather_than_pass_the_quota() {
    let fleet = fleet_with_quota(Fleet::builder()).await;
    let flow = fleet.api.deploy_steps(json!([set("big", json!("x".repeat(280 * KIB)))])).await;
    for number in 0..10 {
        flow.patch("", json!({ "name": format!("Name {number}") })).await.ok();
        assert!(stored_bytes(&fleet.api).await <= QUOTA);
    }
    let larger = json!({ "options": { "value": "x".repeat(900 * KIB) } });
    flow.patch("/nodes/big", larger).await.refused(429, "BACKLOG_FULL");
    flow.patch("/settings", json!({ "retention": { "succeeded": "1h" } })).await.ok();
}

#[tokio::test]
async fn members_secrets_and_idempotency_keys_are_charged_and_deleting_frees_room() {
    let fleet = fleet_with_quota(Fleet::builder()).await;
    let api = &fleet.api;
    api.post("/v1/fields", json!({ "readKey": "note", "writeKey": "note", "type": "text" }))
        .await
        .ok();
    let put = async |number: usize| {
        let member = json!({ "fields": { "note": "x".repeat(4_000) }, "idempotencyKey": number.to_string() });
        api.put(&format!("/v1/members/m{number}@example.com"), member).await
    };
    let mut members = 0;
    while put(members).await.status == 200 {
        members += 1;
    }
    // Each takes 4 KB as a member, and as much as the saved reply.
    assert!((100..130).contains(&members), "{members}");
    let secret = json!({ "value": "x".repeat(30 * KIB) });
    api.put("/v1/secrets/BIG", secret.clone()).await.refused(429, "BACKLOG_FULL");
    for number in 0..20 {
        api.delete(&format!("/v1/members/m{number}@example.com")).await.ok();
    }
    api.put("/v1/secrets/BIG", secret).await.ok();
}
