//! Credentials go in and never come out; a webhook's key is shown once.

use flumen_tests::*;

use super::{behind_webhook, each, set, text};

const TOKEN: &str = "token-that-must-stay-hidden";

fn marker() -> Value {
    json!(["__REDACTED__"])
}

/// Every key's bytes, as text.
pub(super) async fn all_that_is_stored(fleet: &Fleet) -> String {
    let mut stored = Vec::new();
    for server in &fleet.redis.servers {
        if !server.tell("INFO replication").await.contains("role:master") {
            continue;
        }
        let _: () = server.query(&["CONFIG", "SET", "rdbcompression", "no"]).await;
        for key in server.query::<Vec<String>>(&["KEYS", "*"]).await {
            stored.extend(server.query::<Vec<u8>>(&["DUMP", &key]).await);
        }
    }
    String::from_utf8_lossy(&stored).into()
}

#[tokio::test]
async fn a_credential_is_kept_through_edits_and_copies_and_shown_nowhere() {
    let fleet = Fleet::start().await;
    let receiver = Receiver::start();
    let options = json!({ "url": receiver.url("/"), "auth": { "bearer": TOKEN } });
    let flow =
        fleet.api.deploy_steps(json!([{ "id": "pay", "type": "http", "options": options }])).await;
    let read = flow.get("").await.ok();
    assert_eq!(read["steps"][0]["options"]["auth"], marker());
    assert_eq!(read["redactedPaths"], json!(["trigger.options.key", "steps[0].options.auth"]));

    let sent_back =
        json!({ "options": read["steps"][0]["options"], "name": "Pay", "idempotencyKey": "k" });
    let edited = flow.patch("/nodes/pay", sent_back).await.ok();
    let run = flow.run_with(json!({})).await;
    let copy = flow.post("/duplicate", json!({})).await.ok();
    let tested = fleet
        .api
        .post(&format!("{WORKFLOWS}/{}/test", text(&copy["id"])), json!({ "payload": {} }))
        .await
        .ok();
    for request in receiver.await_requests(2).await {
        assert_eq!(request.header("authorization"), Some(&*format!("Bearer {TOKEN}")));
    }

    let exported = flow.get("/export").await.ok();
    let revisions = flow.get("/revisions").await.ok();
    let shown = json!([read, edited, run, copy, tested, exported, revisions]).to_string();
    let stored = all_that_is_stored(&fleet).await;
    assert!(stored.contains(&receiver.url("/")), "the scan reads definitions");
    for (place, contents) in [("replies", shown), ("Redis", stored), ("logs", fleet.logs())] {
        assert!(
            !contents.contains(TOKEN) && !contents.contains(&flow.hook_key),
            "a credential is in {place}"
        );
    }

    let imported =
        fleet.api.post(&format!("{WORKFLOWS}/import"), json!({ "document": exported })).await.ok();
    let validated = fleet
        .api
        .post(&format!("{WORKFLOWS}/{}/validate", text(&imported["id"])), json!({}))
        .await
        .ok();
    assert_eq!(each(&validated["warnings"], "code"), json!(["MISSING_SECRET"]));
}

#[tokio::test]
async fn copies_are_hidden_drafts_with_keys_of_their_own() {
    let fleet = Fleet::start().await;
    let mut definition = example("order");
    definition["settings"] = json!({ "exposeToAgents": true, "maxBacklog": 9 });
    let flow = fleet.api.deploy(definition).await;
    let document = flow.get("/export").await.ok();
    let imported = fleet
        .tenant("other")
        .await
        .post(&format!("{WORKFLOWS}/import"), json!({ "document": document }))
        .await
        .ok();
    for copy in [imported, flow.post("/duplicate", json!({})).await.ok()] {
        assert_eq!(copy["steps"], flow.created["steps"]);
        assert_eq!(copy["status"], "draft");
        assert_eq!(copy["settings"], json!({ "exposeToAgents": false, "maxBacklog": 9 }));
        assert_ne!(text(&copy["trigger"]["options"]["key"]), flow.hook_key);
        assert_eq!(
            copy["trigger"]["url"],
            format!("{}/v1/hooks/{}", fleet.api.url, text(&copy["id"]))
        );
    }
}

#[tokio::test]
async fn a_webhook_keeps_its_key_until_the_trigger_changes_type() {
    let fleet = Fleet::start().await;
    let mut flow = fleet.api.deploy(behind_webhook(json!([set("a", json!(1))]))).await;
    let path = flow.path("/trigger");
    let set_trigger = async |trigger| fleet.api.put(&path, trigger).await.ok()["trigger"].take();
    for options in [json!({}), json!({ "key": marker() }), json!({ "key": "my-own" })] {
        assert_eq!(
            set_trigger(json!({ "type": "webhook", "options": options })).await["options"]["key"],
            marker()
        );
        assert_eq!(flow.call(json!({})).await["output"], 1);
    }

    let ingest = set_trigger(json!({ "type": "event-ingest" })).await;
    assert_eq!(ingest["url"], format!("{}/v1/ingest/{}", fleet.api.url, flow.id));
    let minted = set_trigger(json!({ "type": "webhook" })).await;
    send(flow.hook().json(&json!({}))).await.refused(401, "UNAUTHORIZED");

    // Rolling back must not bring an ended key back to life.
    let restored = flow.post("/revisions/2/restore", json!({})).await.ok();
    assert_eq!(restored["trigger"]["options"]["key"], marker());
    send(flow.hook().json(&json!({}))).await.refused(401, "UNAUTHORIZED");
    flow.hook_key = text(&minted["options"]["key"]).into();
    assert_eq!(flow.call(json!({})).await["output"], 1);
}
