//! The ledger and the audit log.

use super::*;

on_each_database!(also_in_redis: the_ledger_adds_up_to_the_balance, the_audit_log_names_the_key_and_no_secret);

async fn the_ledger_adds_up_to_the_balance(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    let api = &fleet.api;
    let board = api.post("/v1/leaderboards", json!({ "name": "Weekly" })).await.ok()["id"].take();
    let mut charge = add_xp("charge", ADA, json!(0.1));
    charge["options"]["action"] = "subtract".into();
    let options =
        json!({ "action": "add", "leaderboardId": board, "member": { "email": ADA }, "value": 2 });
    let steps = json!([add_xp("pay", ADA, json!(0.3)), charge, { "id": "score", "type": "leaderboard", "options": options }]);
    let flow = deploy_ingest(api, steps).await;
    put_member(api, ADA, 5).await;
    put_member(api, BOB, 7).await;
    ingest_numbered(&flow, 400).await;
    all_ended(&flow).await;
    flow.post("/test", json!({ "mode": "dry-run" })).await.ok();

    for _ in ["in Redis", "in the database"] {
        let entries = api.list("/v1/ledger?member=ADA@example.com&field=xp&limit=300").await;
        let tenths: f64 =
            entries.iter().map(|entry| (entry["amount"].as_f64().unwrap() * 10.0).round()).sum();
        assert_eq!(
            (entries.len(), tenths, &entries[0]["value"]),
            (801, 850.0, &xp_of(api, ADA).await)
        );
        let newest = ["action", "amount", "field", "workflowId", "batchId", "keyId"]
            .map(|name| &entries[0][name]);
        assert_eq!(json!(newest), json!(["subtract", -0.1, "total_xp", flow.id, "b", null]));
        assert_eq!(flow.run(text(&entries[0]["runId"])).await["recordId"], entries[0]["recordId"]);
        assert_eq!(
            (&entries[800]["action"], &entries[800]["keyName"]),
            (&json!("set"), &json!("Unnamed key"))
        );
        for (query, count) in [
            (format!("field={}", text(&board)), 400),
            ("batchId=b".into(), 1_200),
            ("member=nobody@example.com".into(), 0),
            ("until=2020-01-01T00:00:00Z".into(), 0),
        ] {
            assert_eq!(
                api.list(&format!("/v1/ledger?limit=1000&{query}")).await.len(),
                count,
                "{query}"
            );
        }
        assert_eq!(api.get("/v1/ledger?format=csv").await.text.lines().count(), 1 + 1_202);
        archived(&fleet).await;
    }
    assert_eq!(
        fleet.tenant("other").await.list(&format!("/v1/ledger?workflowId={}", flow.id)).await.len(),
        0
    );

    let cli = async |arguments: &[&str]| {
        let mut command = flumen(arguments);
        command.env("FLUMEN_URL", &api.url).env("FLUMEN_API_KEY", &api.key);
        run(command).await.ok()
    };
    let table = cli(&["ledger", BOB, "--since", "1h"]).await;
    assert!(table.lines().count() == 2 && table.contains("total_xp"), "{table}");
    assert_eq!(cli(&["ledger", "--workflow", "Batch", "--csv"]).await.lines().count(), 1 + 1_200);
    let found: Value = cli(&["run", "search", "399", "--json"]).await.parse().unwrap();
    assert_eq!(column(found.as_array().unwrap(), "recordId"), json!(["399"]));
}

async fn the_audit_log_names_the_key_and_no_secret(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    let api = &fleet.api;
    let key = api
        .post("/v1/keys", json!({ "name": "Support", "permissions": ["workflowBuilder"] }))
        .await
        .ok();
    api.put("/v1/secrets/TOKEN", json!({ "value": "the-secret" })).await.ok();
    let support = api.with_key(text(&key["key"]));
    let flow = support.deploy_steps(json!([wait("ask"), stop("no", "failed")])).await;
    let id = flow.start(json!({})).await;
    flow.reached(&id, &["waiting"]).await;
    let answer = json!({ "nodeId": "ask", "data": { "approved": true, "note": "private" } });
    flow.post(&format!("/runs/{id}/signal"), answer).await.ok();
    let retry = resume(&flow, &flow.finished(&id).await).await;
    flow.post("/test", json!({ "mode": "dry-run" })).await.ok();
    flow.post("/deploy", json!({ "revision": 77 })).await.refused(409, "VERSION_CONFLICT");
    support.delete(&flow.path("")).await.ok();
    support.get("/v1/audit").await.refused(403, "API_KEY_PERMISSION_DENIED");

    for _ in ["in Redis", "in the database"] {
        let entries = api.list(&format!("/v1/audit?limit=2&workflowId={}", flow.id)).await;
        let actions = json!([
            "delete_workflow",
            "retry_run",
            "signal_run",
            "deploy_workflow",
            "create_workflow"
        ]);
        assert_eq!(column(&entries, "action"), actions);
        assert!(
            entries
                .iter()
                .all(|entry| entry["keyId"] == key["id"] && entry["keyName"] == "Support")
        );
        assert_eq!(
            (&entries[1]["runId"], &entries[1]["details"]["runId"]),
            (&json!(id), &retry["id"])
        );
        assert_eq!(entries[2]["details"]["approved"], true);
        assert_eq!(
            column(&api.list("/v1/audit?action=create_key").await, "keyName"),
            json!(["Unnamed key", "Operator"])
        );
        let all = api.get("/v1/audit?format=csv").await.text;
        assert!(all.contains("TOKEN"), "{all}");
        for secret in ["the-secret", "private", text(&key["key"]), &flow.hook_key] {
            assert!(!all.contains(secret), "{secret} is in {all}");
        }
        archived(&fleet).await;
    }
}

#[tokio::test]
async fn the_ledger_leaves_out_a_text_that_holds_a_secret() {
    let fleet = sqlite().start().await;
    let api = &fleet.api;
    api.put("/v1/secrets/CODE", json!({ "value": "s3cret-voucher" })).await.ok();
    let field = json!({ "readKey": "note", "writeKey": "note", "type": "text" });
    api.post("/v1/fields", field).await.ok();
    put_member(api, ADA, 0).await;
    let set = |id: &str, value: &str| {
        let options =
            json!({ "action": "set", "field": "note", "member": { "email": ADA }, "value": value });
        json!({ "id": id, "type": "platform-action", "options": options })
    };
    let steps = json!([set("plain", "gold"), set("secret", "Use {{secrets.CODE}}")]);
    assert_eq!(api.deploy_steps(steps).await.run_with(json!({})).await["status"], "succeeded");
    archived(&fleet).await;
    let entries = api.list("/v1/ledger?field=note").await;
    assert_eq!(column(&entries, "value"), json!([null, "gold"]));
    assert_eq!(column(&entries, "action"), json!(["set", "set"]));
    let member = api.get(&format!("/v1/members/{ADA}")).await.ok();
    assert_eq!(member["fields"]["note"], "Use s3cret-voucher");
}
