//! Erasing what runs hold about a person.

use super::*;

on_each_database!(also_in_redis: erasure_leaves_a_run_without_its_payloads_or_names);

async fn erasure_leaves_a_run_without_its_payloads_or_names(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    let (flow, api) = (deploy_payout(&fleet.api).await, &fleet.api);
    pay(&flow, "", &[ADA, BOB]).await;
    archived(&fleet).await;
    put_member(api, BOB, 0).await;
    pay(&flow, "", &[ADA, BOB, BOB]).await;
    let waiting = api.deploy_steps(json!([add_xp("pay", BOB, json!(1)), wait("ask")])).await;
    let open = waiting.start(json!({})).await;
    waiting.reached(&open, &["waiting"]).await;
    let runs = flow.runs().await;
    api.delete(&format!("/v1/members/{BOB}")).await.ok();

    let erase = async |api: &Api| api.post("/v1/runs/erase", json!({ "q": BOB })).await;
    erase(&fleet.key(TENANT, "workflowBuilder").await)
        .await
        .refused(403, "API_KEY_PERMISSION_DENIED");
    assert_eq!(erase(&fleet.tenant("other").await).await.ok()["erased"], 0);
    assert_eq!(erase(api).await.ok(), json!({ "erased": 2, "unfinished": 1 }));
    waiting.post(&format!("/runs/{open}/cancel"), json!({})).await.ok();
    assert_eq!(erase(api).await.ok(), json!({ "erased": 1, "unfinished": 0 }));

    for _ in ["in Redis", "in the database"] {
        assert_eq!(search(api, BOB).await.len(), 0);
        assert_eq!(column(&search(api, ADA).await, "recordId"), json!(["0"]));
        let run = flow.run(text(&runs[1]["id"])).await;
        let left = ["status", "erased", "unresolved", "trigger", "steps", "recordId"]
            .map(|name| &run[name]);
        assert_eq!(json!(left), json!(["failed", true, false, null, [], null]));
        ask_to_resume(&flow, &run, false).await.refused(409, "RUN_NOT_RETRYABLE");
        for path in ["/v1/runs?format=csv", "/v1/ledger?format=csv", "/v1/audit?format=csv"] {
            assert!(!api.get(path).await.text.contains(BOB), "{path}");
        }
        archived(&fleet).await;
    }
    assert_eq!(api.list(&format!("/v1/ledger?member={ADA}&workflowId={}", flow.id)).await.len(), 4);
    let with_sample = flow.post("/test", json!({ "mode": "dry-run" })).await.ok().to_string();
    assert!(!with_sample.contains(BOB), "{with_sample}");
    if let Some(database) = &fleet.database {
        assert_eq!(
            database
                .count("flumen_runs WHERE is_erased AND body IS NULL AND record_id IS NULL")
                .await,
            3
        );
        assert_eq!(
            database
                .count("flumen_search_keys JOIN flumen_runs ON id = run_id WHERE is_erased")
                .await,
            0
        );
        assert_eq!(database.count("flumen_ledger WHERE email IS NULL AND action = 'add'").await, 2);
    }
}
