//! What this build does with data that a later release has stored.

use flumen_tests::*;

const FLEET_SETTINGS: &str = "flumen:{fleet}:settings";
const NEWER: u64 = 99;

async fn deploy(fleet: &Fleet) -> Flow {
    fleet.api.deploy_steps(json!([{ "type": "set", "options": { "value": "done" } }])).await
}

/// Sets `format` in the JSON that a hash holds in `field`, and gives the format that it had.
async fn set_format(fleet: &Fleet, key: &str, field: &str, format: Value) -> Value {
    let server = fleet.redis.holder_of(key).await;
    let stored: String = server.query(&["HGET", key, field]).await;
    let mut stored: Value = serde_json::from_str(&stored).unwrap();
    let before = std::mem::replace(&mut stored["format"], format);
    assert!(before.is_u64(), "{field} of {key} has no format");
    server.query::<()>(&["HSET", key, field, &stored.to_string()]).await;
    before
}

#[tokio::test]
async fn the_runs_of_a_newer_workflow_stay_queued_while_others_go_on() {
    // In one partition, the worker meets the newer workflow whenever it looks for the other's runs.
    let redis = Topology::Single.start(Security::None, &[]).await;
    let mut fleet = Fleet::builder().start_on(redis).await;
    let (newer, other) = (deploy(&fleet).await, deploy(&fleet).await);
    fleet.workers[0].terminate().await;
    let left_alone = newer.start(json!({})).await;
    let key = partition_key(&newer.id, &format!("workflow:{}", newer.id));
    let current = set_format(&fleet, &key, "control", NEWER.into()).await;

    fleet.workers[0].restart().await;
    for _ in 0..3 {
        assert_eq!(other.run_with(json!({})).await["status"], "succeeded");
    }
    let run = newer.run(&left_alone).await;
    assert_eq!((&run["status"], &run["steps"]), (&json!("queued"), &json!([])));

    // The run is still on offer to a worker that reads its format.
    set_format(&fleet, &key, "control", current).await;
    assert_eq!(newer.finished(&left_alone).await["status"], "succeeded");
}

#[tokio::test]
async fn a_newer_definition_is_refused_with_its_format() {
    let mut fleet = Fleet::start().await;
    let (newer, other) = (deploy(&fleet).await, deploy(&fleet).await);
    let revision = newer.get("").await.ok()["revision"].to_string();
    let key = partition_key(&newer.id, &format!("workflow:{}:revisions", newer.id));
    set_format(&fleet, &key, &revision, NEWER.into()).await;
    // A running gateway has the revision in its cache.
    fleet.gateways[0].restart().await;

    for reply in [newer.get("").await, send(newer.hook().json(&json!({}))).await] {
        let error = reply.refused(500, "INTERNAL");
        let message = error["message"].as_str().unwrap();
        assert!(message.contains("format 99") && message.contains("newer release"), "{error}");
    }
    assert_eq!(other.run_with(json!({})).await["status"], "succeeded");
}

#[tokio::test]
async fn no_process_starts_on_a_newer_store() {
    let fleet = Fleet::builder().gateways(0).workers(0).start().await;
    let server = fleet.redis.holder_of(FLEET_SETTINGS).await;
    server.query::<()>(&["HSET", FLEET_SETTINGS, "format", &NEWER.to_string()]).await;
    for role in ["gateway", "worker"] {
        let refusal = fleet.cli(&[role, "--listen", "127.0.0.1:0"]).await.refused();
        assert!(refusal.contains("format 99") && refusal.contains("newer"), "{role}: {refusal}");
    }
    assert_eq!(server.query::<u64>(&["HGET", FLEET_SETTINGS, "format"]).await, NEWER);
}
