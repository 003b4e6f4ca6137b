//! Members, fields, leaderboards, secrets and the tenant's settings.

use flumen_tests::*;

use super::{each, text};

#[tokio::test]
async fn members_have_the_tenants_fields() {
    let fleet = Fleet::builder().workers(0).start().await;
    let (api, stranger) = (&fleet.api, fleet.tenant("stranger").await);
    let tier = json!({ "readKey": "tier", "writeKey": "tier", "type": "text" });
    assert_eq!(api.post("/v1/fields", tier.clone()).await.ok(), tier);
    assert_eq!(
        each(&api.list("/v1/fields").await.into(), "readKey"),
        json!(["tier", "total_coins", "total_xp"])
    );
    assert_eq!(stranger.list("/v1/fields").await.len(), 2);
    let catalog = api.get(&format!("{WORKFLOWS}/node-types")).await.ok();
    assert!(
        catalog["platformActionFields"]["write"]
            .as_array()
            .unwrap()
            .contains(&json!({ "key": "tier", "type": "text" }))
    );

    let made = api
        .put(
            "/v1/members/Ann+vip@Example.com",
            json!({ "fields": { "total_xp": 9007199254740993_u64 } }),
        )
        .await
        .ok();
    let by_id = format!("/v1/members/{}", text(&made["id"]));
    assert_eq!(api.put(&by_id, made.clone()).await.ok(), made);
    api.put(&by_id, json!({ "fields": { "tier": "gold" } })).await.ok();
    let read = api.get("/v1/members/ann%2Bvip%40example.com").await.ok();
    assert_eq!(read["fields"], json!({ "total_xp": 9007199254740993_u64, "tier": "gold" }));
    for (fields, path) in [
        (json!({ "teir": "gold" }), "fields.teir"),
        (json!({ "total_xp": "lots" }), "fields.total_xp"),
    ] {
        assert_eq!(
            api.put(&by_id, json!({ "fields": fields })).await.refused(400, "VALIDATION_FAILED")["path"],
            path
        );
    }

    for index in 0..4 {
        api.put(&format!("/v1/members/m{index}@example.com"), json!({})).await.ok();
    }
    assert_eq!(api.list("/v1/members?limit=2").await.len(), 5);
    assert_eq!(stranger.list("/v1/members").await.len(), 0);
    stranger.get(&by_id).await.refused(404, "NOT_FOUND");
    stranger.delete(&by_id).await.refused(404, "NOT_FOUND");
    api.delete(&by_id).await.ok();
    api.get("/v1/members/ann+vip@example.com").await.refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_batch_fills_a_leaderboard_and_its_sender_can_follow_it() {
    let fleet = Fleet::start().await;
    let (api, stranger) = (&fleet.api, fleet.tenant("stranger").await);
    let board = api.post("/v1/leaderboards", json!({ "name": "Weekly" })).await.ok();
    let member = json!({ "email": "{{trigger.record.email}}" });
    let options = json!({ "leaderboardId": board["id"], "action": "add", "member": member, "value": "{{trigger.record.points}}" });
    let definition = json!({ "name": "Score", "trigger": { "type": "event-ingest" }, "steps": [{ "type": "leaderboard", "options": options }] });
    stranger.post(WORKFLOWS, definition.clone()).await.refused(400, "LEADERBOARD_NOT_IN_COMMUNITY");
    let flow = api.deploy(definition).await;
    for email in ["a@example.com", "b@example.com"] {
        api.put(&format!("/v1/members/{email}"), json!({})).await.ok();
    }

    let records = [("a", 1), ("b", 5), ("nobody", 2)]
        .map(|(name, points)| json!({ "email": format!("{name}@example.com"), "points": points }));
    let accepted = flow.ingest(json!({ "data": records })).await.ok();
    let (sender, progress) = (
        fleet.key(TENANT, "eventIngest").await,
        flow.path(&format!("/batches/{}", text(&accepted["batchId"]))),
    );
    until("the batch to end", async || {
        let counts = sender.get(&progress).await.ok()["counts"].take();
        counts["succeeded"] == 2 && counts["failed"] == 1
    })
    .await;
    stranger.get(&progress).await.refused(404, "NOT_FOUND");

    let path = format!("/v1/leaderboards/{}", text(&board["id"]));
    assert_eq!(
        each(&api.get(&path).await.ok()["entries"], "email"),
        json!(["b@example.com", "a@example.com"])
    );
    stranger.get(&path).await.refused(404, "NOT_FOUND");
    assert!(api.get("/v1/tenant").await.ok()["usage"]["storedBytes"].as_u64() > Some(0));
    api.delete(&path).await.ok();
    api.get(&path).await.refused(404, "NOT_FOUND");
}

#[tokio::test]
async fn a_secret_is_never_read_and_an_admin_cannot_lift_the_operators_limits() {
    let fleet = Fleet::builder().workers(0).start().await;
    let api = &fleet.api;
    assert_eq!(
        api.put("/v1/secrets/PAY_KEY", json!({ "value": "hidden" })).await.ok(),
        json!({ "name": "PAY_KEY" })
    );
    assert_eq!(api.list("/v1/secrets").await, [json!({ "name": "PAY_KEY" })]);
    api.get("/v1/secrets/PAY_KEY").await.refused(405, "METHOD_NOT_ALLOWED");
    fleet.tenant("stranger").await.delete("/v1/secrets/PAY_KEY").await.refused(404, "NOT_FOUND");
    api.delete("/v1/secrets/PAY_KEY").await.ok();
    assert_eq!(api.list("/v1/secrets").await.len(), 0);

    assert_eq!(api.get("/v1/tenant").await.ok()["agentsEnabled"], false);
    api.patch("/v1/tenant", json!({ "agentsEnabled": true })).await.ok();
    assert_eq!(api.get("/v1/tenant").await.ok()["agentsEnabled"], true);
    api.patch("/v1/tenant", json!({ "rateLimit": 1 })).await.refused(400, "VALIDATION_FAILED");
}
