//! Retrying, correcting and dismissing failures, wherever they lie.

use super::*;

on_each_database!(also_in_redis:
    each_way_to_retry_pays_once_and_resolves_its_failure,
    a_correction_follows_a_chain_of_failed_retries,
    dismissed_failures_are_left_out_of_a_bulk_retry,
);

async fn each_way_to_retry_pays_once_and_resolves_its_failure(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    let (flow, api) = (deploy_payout(&fleet.api).await, &fleet.api);
    pay(&flow, "", &[BOB; 300]).await;
    archived(&fleet).await;
    let groups = flow.get("/failures").await.ok()["items"].take();
    let newest = flow.runs().await.remove(0);
    assert_eq!(groups.as_array().unwrap().len(), 1);
    let cause = ["nodeId", "errorCode", "count", "sampleRunId"].map(|name| &groups[0][name]);
    assert_eq!(json!(cause), json!(["pay", "MEMBER_NOT_FOUND", 300, newest["id"]]));

    put_member(api, BOB, 0).await;
    let retry = resume(&flow, &newest).await;
    ask_to_resume(&flow, &newest, false).await.refused(409, "RETRY_IN_PROGRESS");
    assert_eq!(pay(&flow, "?redo=failed", &[ADA; 2]).await["redone"], 2);
    assert_eq!(flow.get("/stats").await.ok()["unresolved"], 297);
    let bulk = || async { flow.post("/retries", json!({})).await.ok()["queued"].as_u64().unwrap() };
    let (one, other) = tokio::join!(bulk(), bulk());
    assert_eq!(one + other, 297);
    all_ended(&flow).await;

    for _ in ["in Redis", "in the database"] {
        assert_eq!(bulk().await, 0);
        assert_eq!(pay(&flow, "?redo=failed", &[ADA; 300]).await["duplicates"], 300);
        let stats = flow.get("/stats").await.ok();
        assert_eq!(
            json!(["failed", "unresolved", "repaired"].map(|name| &stats[name])),
            json!([300, 0, 300])
        );
        let run = flow.run(text(&newest["id"])).await;
        assert_eq!((&run["retriedBy"], &run["retryStatus"]), (&retry["id"], &json!("succeeded")));
        assert_eq!(flow.get("/failures").await.ok()["items"], json!([]));
        assert_eq!(flow.runs().await.len(), 600);
        archived(&fleet).await;
    }
    ask_to_resume(&flow, &newest, false).await.refused(409, "RETRY_IN_PROGRESS");
    assert_eq!([xp_of(api, ADA).await, xp_of(api, BOB).await], [3_002, 298]);
    let counts = flow.get("/batches/b").await.ok()["counts"].take();
    assert_eq!((&counts["succeeded"], &counts["failed"]), (&json!(300), &json!(0)));
}

async fn a_correction_follows_a_chain_of_failed_retries(fleet: FleetBuilder) {
    let fleet = fleet.env("FLUMEN_RETRY_CLAIM", "1ms").start().await;
    let flow = deploy_payout(&fleet.api).await;
    pay(&flow, "", &[BOB]).await;
    let first = flow.runs().await.remove(0);
    resume(&flow, &resume(&flow, &first).await).await;
    archived(&fleet).await;
    ask_to_resume(&flow, &first, false).await.refused(409, "RUN_NOT_RETRYABLE");
    assert_eq!(pay(&flow, "?redo=failed", &[ADA]).await["redone"], 1);
    assert_eq!(xp_of(&fleet.api, ADA).await, 11);
    assert_eq!(
        column(&flow.runs().await, "retryStatus"),
        json!([null, "succeeded", "succeeded", "succeeded"])
    );
    assert_eq!(flow.get("/stats").await.ok()["repaired"], 3);
}

async fn dismissed_failures_are_left_out_of_a_bulk_retry(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    let flow = deploy_payout(&fleet.api).await;
    pay(&flow, "", &[BOB, BOB, BOB, ADA]).await;
    archived(&fleet).await;
    let runs = flow.runs().await;
    let dismiss = async |which: Value| flow.post("/failures/dismiss", which).await;
    assert_eq!(
        dismiss(json!({ "runIds": [runs[0]["id"], runs[1]["id"]] })).await.ok()["dismissed"],
        1
    );
    assert_eq!(dismiss(json!({ "nodeId": "fee" })).await.ok()["dismissed"], 0);
    dismiss(json!({ "runIds": [flow.id] })).await.refused(404, "NOT_FOUND");
    dismiss(json!({ "runIds": [], "nodeId": "pay" })).await.refused(400, "VALIDATION_FAILED");
    assert_eq!(flow.post("/retries", json!({})).await.ok()["queued"], 2);
    all_ended(&flow).await;
    assert_eq!(
        dismiss(json!({ "nodeId": "pay", "errorCode": "MEMBER_NOT_FOUND" })).await.ok()["dismissed"],
        2
    );

    archived(&fleet).await;
    assert_eq!(flow.get("/stats").await.ok()["unresolved"], 0);
    assert_eq!(flow.run(text(&runs[1]["id"])).await["dismissed"], true);
    put_member(&fleet.api, BOB, 0).await;
    assert_eq!(flow.post("/retries", json!({})).await.ok()["queued"], 0);
    assert_eq!(resume(&flow, &runs[1]).await["status"], "succeeded");
}

#[tokio::test]
async fn a_failure_says_that_its_retry_succeeded_after_the_retry_has_expired() {
    let fleet = sqlite().env("FLUMEN_KEEP_RESULT_FOR", "1s").start().await;
    let flow = deploy_payout(&fleet.api).await;
    flow.patch("/settings", json!({ "retention": { "succeeded": "2s" } })).await.ok();
    pay(&flow, "", &[BOB]).await;
    put_member(&fleet.api, BOB, 0).await;
    resume(&flow, &flow.runs().await[0]).await;
    let left = eventually("the retry to expire", async || {
        Some(flow.runs().await).filter(|runs| runs.len() == 1)
    });
    assert_eq!(column(&left.await, "retryStatus"), json!(["succeeded"]));
}
