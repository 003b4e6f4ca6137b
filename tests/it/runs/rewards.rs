//! Member and leaderboard steps.

use super::*;

#[tokio::test]
async fn each_payment_lands_once_while_workers_die() {
    let mut fleet = Fleet::builder()
        .workers(2)
        .env("FLUMEN_LEASE", "1s")
        .env("FLUMEN_CONCURRENCY", 50)
        .start()
        .await;
    put_member(&fleet.api, "a@example.com", 0).await;
    let board =
        fleet.api.post("/v1/leaderboards", json!({ "name": "Top" })).await.ok()["id"].take();
    let options = json!({ "leaderboardId": board, "action": "add", "member": { "email": "A@example.com" }, "value": 0.1 });
    let flow = deploy_ingest(&fleet.api, json!([add_xp("pay", "a@example.com", json!(3)), { "type": "leaderboard", "options": options }])).await;
    ingest_numbered(&flow, 2000).await;
    for (worker, paid) in [(0, 300), (1, 2000)] {
        until("some payments", async || {
            xp_of(&fleet.api, "a@example.com").await.as_u64() > Some(paid)
        })
        .await;
        fleet.workers[worker].restart().await;
    }
    await_stat(&flow, "succeeded", 2000).await;
    assert_eq!(xp_of(&fleet.api, "a@example.com").await, 6000);
    assert_eq!(
        fleet.api.get(&format!("/v1/leaderboards/{}", text(&board))).await.ok()["entries"][0]["score"],
        200
    );
}

#[tokio::test]
async fn an_unknown_member_fails_the_step_and_a_retry_finds_the_new_one() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([add_xp("pay", "{{trigger.body}}", json!("5"))])).await;
    let answer = flow.call(json!("new@example.com")).await;
    assert_eq!(answer["error"]["code"], "MEMBER_NOT_FOUND");
    put_member(&fleet.api, "new@example.com", 1).await;
    let retried = flow
        .post(&format!("/runs/{}/retry", text(&answer["runId"])), json!({ "from": "failed-step" }))
        .await
        .ok();
    assert_eq!(flow.finished(text(&retried["runId"])).await["output"]["value"], 6);
}

#[tokio::test]
async fn another_tenants_leaderboard_is_refused() {
    let fleet = Fleet::start().await;
    let board = fleet
        .tenant("other")
        .await
        .post("/v1/leaderboards", json!({ "name": "Theirs" }))
        .await
        .ok()["id"]
        .take();
    let step = |id: &Value| json!({ "type": "leaderboard", "options": { "leaderboardId": id, "action": "read", "member": { "email": "a@example.com" } } });
    let refused =
        fleet.api.post(WORKFLOWS, json!({ "name": "Mine", "steps": [step(&board)] })).await;
    assert_eq!(
        refused.refused(400, "LEADERBOARD_NOT_IN_COMMUNITY")["path"],
        "steps[0].options.leaderboardId"
    );
    put_member(&fleet.api, "a@example.com", 0).await;
    let by_reference = fleet.api.deploy_steps(json!([step(&json!("{{trigger.body}}"))])).await;
    assert_eq!(by_reference.call(board).await["error"]["code"], "LEADERBOARD_NOT_IN_COMMUNITY");
}
