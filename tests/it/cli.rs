//! The operator's commands: `tenant`, `key` and `status`.

use std::time::Duration;

use flumen_tests::*;

#[tokio::test]
async fn tenants_are_made_changed_and_deleted() {
    let fleet = Fleet::start().await;
    let tenant = async |line: &str| {
        fleet.cli(&format!("tenant {line} --json").split(' ').collect::<Vec<_>>()).await
    };
    let allowances =
        |tenant: Value| json!([tenant["rateLimit"], tenant["weight"], tenant["storage"]]);

    assert_eq!(allowances(tenant("create acme --weight 3").await.json()), json!([6000, 3, null]));
    let updated = tenant("update acme --rate-limit 900 --storage 2MiB").await.json();
    assert_eq!(allowances(updated), json!([900, 3, 2 << 20]));
    let reset = tenant("update acme --storage default").await.json();
    assert_eq!(allowances(reset), json!([900, 3, null]));
    for (line, cause) in [
        ("create acme", "exists already"),
        ("create other --weight 0", "weight"),
        ("create other --rate-limit fast", "--rate-limit"),
        ("update acme", "--weight"),
        ("update acme --storage lots", "--storage"),
        ("update nobody --weight 2", "flumen tenant list"),
        ("delete nobody", "flumen tenant list"),
    ] {
        let refusal = tenant(line).await.refused();
        assert!(refusal.contains(cause), "{line}: {refusal}");
    }
    let table = fleet.cli(&["tenant", "list"]).await.ok();
    let names: Vec<_> = table.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["NAME", "acme", TENANT]);

    let acme = fleet.key("acme", "workflowBuilder").await;
    let order = acme.deploy(example("order")).await;
    tenant("delete acme").await.ok();
    until("its key to end", async || acme.get(WORKFLOWS).await.status == 401).await;
    until("its webhook to end", async || send(order.hook().json(&json!({}))).await.status >= 400)
        .await;
    assert_eq!(fleet.tenant("acme").await.list(WORKFLOWS).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_key_is_shown_once_and_has_only_its_permissions() {
    let fleet = Fleet::builder().workers(0).start().await;
    let create = ["key", "create", "--tenant", TENANT, "--name", "CRM", "--permissions"];
    let printed = fleet.cli(&[&create[..], &["members,eventIngest"]].concat()).await.stdout;
    assert_eq!(printed.lines().count(), 1);
    let api = fleet.api.with_key(printed.trim());
    api.get("/v1/members").await.ok();
    api.get(WORKFLOWS).await.refused(403, "API_KEY_PERMISSION_DENIED");

    for list in [&["key", "list"][..], &["key", "list", "--tenant", TENANT, "--json"]] {
        let listed = fleet.cli(list).await.ok();
        assert!(listed.contains("CRM") && !listed.contains(&api.key), "{listed}");
    }
    let misspelt = fleet.cli(&[&create[..], &["member"]].concat()).await.refused();
    assert!(misspelt.contains("members"), "{misspelt}");
}

#[tokio::test]
async fn a_revoked_key_stops_at_every_gateway_within_two_seconds() {
    let fleet = Fleet::builder().gateways(2).workers(0).start().await;
    let other = fleet.tenant("other").await;
    let clients = |api: &Api| fleet.gateways.iter().map(|at| api.via(at)).collect::<Vec<_>>();
    let both = [clients(&fleet.api), clients(&other)].concat();
    for api in &both {
        api.get(WORKFLOWS).await.ok();
    }
    let keys = fleet.cli(&["key", "list", "--tenant", TENANT, "--json"]).await.json();
    let id = keys[0]["id"].as_str().unwrap();
    fleet.cli(&["key", "revoke", id, "--tenant", "other"]).await.refused();
    fleet.cli(&["key", "revoke", id]).await.ok();
    fleet.cli(&["key", "revoke", &other.key]).await.ok();
    // The promise is about what happens after this long, so a slow machine cannot break it.
    tokio::time::sleep(Duration::from_secs(2)).await;
    for api in &both {
        api.get(WORKFLOWS).await.refused(401, "UNAUTHORIZED");
    }
    let again = fleet.cli(&["key", "revoke", &other.key]).await.refused();
    assert!(again.contains("no such key") && !again.contains(&other.key), "{again}");
}

#[tokio::test]
async fn status_shows_workers_backlog_and_unsafe_settings() {
    let fleet = Fleet::builder().env("FLUMEN_CONCURRENCY", 7).redis_args(&["--appendonly", "no"]);
    let mut fleet = fleet.start().await;
    let order = fleet.api.deploy(example("order")).await;
    let shown = fleet.cli(&["status"]).await.ok();
    assert!(shown.contains("0 of 7") && shown.contains("appendonly is no"), "{shown}");

    fleet.workers[0].terminate().await;
    order.start(json!({ "id": 1, "items": [] })).await;
    let idle = fleet.cli(&["status", "--json"]).await;
    let status: Value = serde_json::from_str(&idle.stdout).unwrap();
    assert_eq!((&status["workers"], &status["backlog"]["queued"]), (&json!([]), &json!(1)));
    assert!(idle.refused().contains("flumen worker"));

    fleet.redis.stop().await;
    let down = fleet.cli(&["status"]).await.refused();
    assert!(down.contains(&fleet.redis.port.address().to_string()), "{down}");
}
