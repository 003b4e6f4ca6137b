//! Erasing what runs hold about a person.

use super::*;

on_each_database!(also_in_redis:
    erasure_leaves_a_run_without_its_payloads_or_names,
    erasure_follows_a_members_names_and_spares_others_who_had_them,
);

async fn erasure_follows_a_members_names_and_spares_others_who_had_them(fleet: FleetBuilder) {
    const MOVED: &str = "moved@example.com";
    let fleet = fleet.start().await;
    let api = &fleet.api;
    let mut by_id = add_xp("pay", "", json!(1));
    by_id["options"]["member"] = json!({ "id": "{{trigger.body.id}}" });
    let by_id = api.deploy_steps(json!([by_id])).await;
    let by_email =
        api.deploy_steps(json!([add_xp("pay", "{{trigger.body.email}}", json!(1))])).await;
    let pay_twice = async |email: &str| {
        let member = api.put(&format!("/v1/members/{email}"), json!({})).await.ok();
        let body = json!({ "id": member["id"], "email": email });
        [
            by_id.run_with(body.clone()).await["id"].take(),
            by_email.run_with(body).await["id"].take(),
        ]
    };
    let erase = async |email: &str| {
        api.delete(&format!("/v1/members/{email}")).await.ok();
        api.post("/v1/runs/erase", json!({ "q": email })).await.ok()["erased"].take()
    };
    let is_erased = async |[one, other]: &[Value; 2]| {
        [by_id.run(text(one)).await, by_email.run(text(other)).await]
            .map(|run| run["erased"] == true)
    };

    // Ada and Bob each give up an address, which a new member takes.
    let mut runs = Vec::new();
    for email in [ADA, BOB] {
        let moved = format!("{}{MOVED}", &email[..3]);
        put_member(api, email, 0).await;
        api.put(&format!("/v1/members/{email}"), json!({ "email": moved })).await.ok();
        runs.push([pay_twice(&moved).await, pay_twice(email).await]);
    }
    assert_eq!(erase(&format!("ada{MOVED}")).await, 2);
    assert_eq!(erase(BOB).await, 2);
    let expected = [[true, false], [false, true]];
    for (runs, expected) in runs.iter().flatten().zip(expected.into_iter().flatten()) {
        assert_eq!(is_erased(runs).await, [expected; 2]);
    }
}

#[tokio::test]
async fn erasure_drops_a_sample_that_has_outlasted_its_run() {
    let fleet = sqlite().env("FLUMEN_KEEP_RESULT_FOR", "1s").start().await;
    let flow = deploy_payout(&fleet.api).await;
    flow.patch("/settings", json!({ "retention": { "failed": "2s" } })).await.ok();
    pay(&flow, "", &["Bob@Example.com"]).await;
    eventually("the run to expire", async || flow.runs().await.is_empty().then_some(())).await;
    let erase = async |q: &str| {
        fleet.api.post("/v1/runs/erase", json!({ "q": q })).await.ok();
        flow.post("/test", json!({ "mode": "dry-run" })).await.text.contains("Bob@Example.com")
    };
    assert!(erase(ADA).await, "another person's sample stays");
    assert!(!erase(BOB).await);
}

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
