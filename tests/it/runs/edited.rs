//! Resuming a run after its workflow or its record has been edited.

use super::*;

const ADA: &str = "ada@example.com";
const LATE: &str = "late@example.com";

/// The last step fails until `LATE` is a member.
fn pay_then_fail() -> Value {
    json!([add_xp("pay", ADA, json!(10)), add_xp("last", LATE, json!(1))])
}

async fn with_ada() -> Fleet {
    let fleet = Fleet::start().await;
    put_member(&fleet.api, ADA, 0).await;
    fleet
}

#[tokio::test]
async fn a_renamed_and_moved_step_is_not_paid_again() {
    let fleet = with_ada().await;
    let steps = json!([each("all", "{{trigger.body}}", 1, pay_then_fail())]);
    let flow = fleet.api.deploy_steps(steps).await;
    flow.run_with(json!([1, 2])).await;
    flow.patch("/nodes/all", json!({ "id": "every" })).await.ok();
    let renamed = flow.patch("/nodes/pay", json!({ "id": "bonus" })).await.ok();
    assert_eq!((&renamed["node"]["id"], &renamed["node"]["uid"]), (&json!("bonus"), &json!("pay")));
    flow.post("/nodes/bonus/move", json!({ "afterId": "last" })).await.ok();
    put_member(&fleet.api, LATE, 0).await;

    assert_eq!(flow.post("/retries", json!({})).await.ok(), json!({ "queued": 1, "skipped": 0 }));
    let run = flow.run(text(&flow.await_runs("succeeded", 1).await[0]["id"])).await;
    assert_eq!(step(&run, "bonus")["uid"], "pay");
    assert_eq!(
        (xp_of(&fleet.api, ADA).await, xp_of(&fleet.api, LATE).await),
        (json!(20), json!(2))
    );
}

#[tokio::test]
async fn a_payment_that_was_replaced_needs_force_by_every_route() {
    let fleet = with_ada().await;
    let flow = deploy_ingest(&fleet.api, pay_then_fail()).await;
    let failed = run_record(&flow, json!({})).await;
    fleet.api.delete(&flow.path("/nodes/pay")).await.ok();
    flow.post("/nodes", add_xp("again", ADA, json!(10))).await.ok();
    put_member(&fleet.api, LATE, 0).await;

    let refusal = ask_to_resume(&flow, &failed, false).await.refused(409, "PLAN_CHANGED");
    assert!([r#""pay""#, r#""again""#].iter().all(|id| text(&refusal["message"]).contains(id)));
    let bulk = flow.post("/retries", json!({})).await.ok();
    assert_eq!((&bulk["queued"], &bulk["skipped"]), (&json!(0), &json!(1)));
    assert_eq!(bulk["skippedRuns"][0]["runId"], failed["id"]);
    let receipt = send_record(&flow, "?redo=failed", json!({})).await.ok();
    assert!(text(&receipt["rejected"][0]["reason"]).starts_with("PLAN_CHANGED"), "{receipt}");
    assert_eq!((flow.runs().await.len(), xp_of(&fleet.api, ADA).await), (1, json!(10)));

    assert_eq!(send_record(&flow, "?redo=failed&force=true", json!({})).await.ok()["redone"], 1);
    flow.await_runs("succeeded", 1).await;
    assert_eq!(xp_of(&fleet.api, ADA).await, 20);
}

#[tokio::test]
async fn a_correction_that_would_pay_along_two_routers_stops_unless_forced() {
    let fleet = with_ada().await;
    let small = or_else(
        if_over_100("small", "{{trigger.record.lots}}", json!([])),
        json!([add_xp("plain", ADA, json!(1))]),
    );
    let large =
        if_over_100("large", "{{trigger.record.lots}}", json!([add_xp("gold", ADA, json!(100))]));
    let flow = deploy_ingest(
        &fleet.api,
        json!([small, large, add_xp("last", "{{trigger.record.to}}", json!(0))]),
    )
    .await;
    run_record(&flow, json!({ "lots": 500, "to": "typo@example.com" })).await;

    let stopped = run_record(&flow, json!({ "lots": 5, "to": ADA })).await;
    assert_eq!(
        (&stopped["error"]["code"], &stopped["error"]["nodeId"]),
        (&json!("PLAN_CHANGED"), &json!("plain"))
    );
    assert_eq!(xp_of(&fleet.api, ADA).await, 100);
    let forced = ask_to_resume(&flow, &stopped, true).await.ok();
    assert_eq!(flow.finished(text(&forced["runId"])).await["status"], "succeeded");
    assert_eq!(xp_of(&fleet.api, ADA).await, 101);
}

#[tokio::test]
async fn a_batch_counts_a_record_once_while_two_of_its_retries_are_open() {
    let fleet = Fleet::builder().env("FLUMEN_RETRY_CLAIM", "1ms").start().await;
    let flow =
        deploy_ingest(&fleet.api, json!([add_xp("pay", LATE, json!(1)), wait("hold")])).await;
    let failed = run_record(&flow, json!({})).await;
    put_member(&fleet.api, LATE, 0).await;
    let mut retries = Vec::new();
    for _ in 0..2 {
        let retried =
            flow.post(&format!("/runs/{}/retry", text(&failed["id"])), json!({})).await.ok();
        retries.push(flow.reached(text(&retried["runId"]), &["waiting"]).await);
    }
    let counts = async || {
        let batch = flow.get("/batches/b").await.ok();
        ["queued", "waiting", "succeeded", "failed"]
            .map(|status| batch["counts"][status].as_i64().unwrap())
    };
    for (retry, expected) in retries.iter().zip([[0, 1, 0, 0], [0, 0, 1, 0]]) {
        assert_eq!(counts().await, [0, 1, 0, 0]);
        flow.post(&format!("/runs/{}/signal", text(&retry["id"])), json!({ "signal": "go" }))
            .await
            .ok();
        flow.finished(text(&retry["id"])).await;
        assert_eq!(counts().await, expected);
    }
}

#[tokio::test]
async fn code_that_does_not_compile_is_a_warning_with_its_line() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([])).await;
    let options = |code: &str| json!({ "sourceCode": { "code": code } });
    let broken = options("export const code = () => {\n  return Math.max(1, 2;\n};");
    let saved =
        flow.post("/nodes", json!({ "id": "sum", "type": "code", "options": broken })).await.ok();
    let warning = &saved["warnings"][0];
    assert_eq!(
        (&warning["code"], &warning["nodeId"]),
        (&json!("CODE_SYNTAX_ERROR"), &json!("sum"))
    );
    assert!(text(&warning["message"]).contains("line 2"), "{warning}");

    flow.patch("", json!({ "name": "Renamed" })).await.ok();
    assert_eq!(flow.post("/validate", json!({})).await.ok()["warnings"], saved["warnings"]);
    flow.patch("/nodes/sum", json!({ "options": options("export const code = () => 1;") }))
        .await
        .ok();
    assert_eq!(flow.post("/validate", json!({})).await.ok()["warnings"], json!([]));
}
