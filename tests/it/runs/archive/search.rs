//! Finding runs.

use super::*;

on_each_database!(also_in_redis: a_run_is_found_by_each_of_its_names, filters_narrow_a_list_and_an_export);

async fn a_run_is_found_by_each_of_its_names(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    let api = &fleet.api;
    let trigger = json!({ "type": "webhook", "options": { "dedupePath": "body.event" } });
    let settings = json!({ "searchKeys": { "order": "{{trigger.body.order}}", "city": "{{trigger.body.city}}" } });
    let steps = json!([add_xp("pay", "{{trigger.body.email}}", json!(1))]);
    let flow = api
        .deploy(
            json!({ "name": "Orders", "trigger": trigger, "settings": settings, "steps": steps }),
        )
        .await;
    put_member(api, ADA, 0).await;
    put_member(api, BOB, 0).await;
    let wanted = json!({ "event": "Evt_1", "order": 123, "city": "KÖLN \"Süd\"", "email": "Ada@Example.com" });
    let id = text(&flow.run_with(wanted).await["id"]).to_owned();
    flow.run_with(json!({ "event": "evt_12", "order": 1234, "email": BOB, "note": ADA })).await;
    let member = api.put(&format!("/v1/members/{ADA}"), json!({})).await.ok();

    for _ in ["in Redis", "in the database"] {
        let names = [
            &id,
            &id[..8].to_uppercase(),
            "evt_1",
            " 123 ",
            "köln \"süd\"",
            ADA,
            text(&member["id"]),
        ];
        for name in names {
            assert_eq!(column(&search(api, name).await, "id"), json!([id]), "{name}");
        }
        for other in ["12", "köln", "example.com", "%", "' OR 1=1 --"] {
            assert_eq!(search(api, other).await.len(), 0, "{other}");
        }
        archived(&fleet).await;
    }
    api.get("/v1/runs?q=%20").await.refused(400, "VALIDATION_FAILED");
    let late = json!({ "searchKeys": { "paid": "{{steps.pay.value}}" } });
    assert_eq!(
        flow.patch("/settings", late).await.refused(400, "VALIDATION_FAILED")["path"],
        "searchKeys.paid"
    );

    let fewer = flow.patch("/settings", json!({ "searchKeys": { "city": null } })).await.ok();
    assert_eq!(fewer["settings"]["searchKeys"], json!({ "order": "{{trigger.body.order}}" }));
    let none = flow.patch("/settings", json!({ "searchKeys": null })).await.ok();
    assert_eq!(none["settings"]["searchKeys"], Value::Null);

    api.put(&format!("/v1/members/{ADA}"), json!({ "email": "new@example.com" })).await.ok();
    archived(&fleet).await;
    assert_eq!(column(&search(api, "new@example.com").await, "id"), json!([id]));
}

async fn filters_narrow_a_list_and_an_export(fleet: FleetBuilder) {
    let fleet = fleet.start().await;
    let (flow, api) = (deploy_payout(&fleet.api).await, &fleet.api);
    pay(&flow, "", &[ADA, BOB, ADA]).await;
    let formulas = json!([{ "n": "=1+1", "email": ADA }, { "n": "-5", "email": ADA }, { "n": "é,\"x\"", "email": ADA }]);
    flow.ingest(json!({ "metadata": { "batch": "@Other" }, "data": formulas })).await.ok();
    all_ended(&flow).await;
    let first_of_other =
        flow.get("/runs?recordId=%3D1%2B1").await.ok()["items"][0]["createdAt"].take();

    for _ in ["in Redis", "in the database"] {
        for (query, records) in [
            ("batchId=b".into(), json!(["2", "1", "0"])),
            ("q=B&status=succeeded".into(), json!(["2", "0"])),
            ("recordId=2".into(), json!(["2"])),
            ("q=1".into(), json!(["1"])),
            ("errorCode=MEMBER_NOT_FOUND".into(), json!(["1"])),
            ("unresolved=true".into(), json!(["1"])),
            ("unresolved=false&batchId=b".into(), json!(["2", "0"])),
            ("status=waiting".into(), json!([])),
            (format!("since={}", text(&first_of_other)), json!(["é,\"x\"", "-5", "=1+1"])),
            ("until=2020-01-01T00:00:00Z".into(), json!([])),
        ] {
            for path in ["/v1/runs".into(), flow.path("/runs")] {
                let runs = api.list(&format!("{path}?limit=2&{query}")).await;
                assert_eq!(column(&runs, "recordId"), records, "{path}?{query}");
            }
        }
        let export = api.request(Method::GET, "/v1/runs?format=csv&q=@other").send().await.unwrap();
        assert_eq!(export.headers()["content-type"], "text/csv; charset=utf-8");
        let file = String::from_utf8(export.bytes().await.unwrap().into()).unwrap();
        let lines: Vec<_> = file.split_terminator("\r\n").collect();
        assert!(lines.len() == 4 && lines[0].starts_with("\u{feff}id,workflowId,"), "{file}");
        for (line, cells) in
            lines[1..].iter().zip([",'@Other,\"é,\"\"x\"\"\",", ",'@Other,-5,", ",'@Other,'=1+1,"])
        {
            assert!(line.contains(cells), "{line}");
        }
        archived(&fleet).await;
    }
    api.get("/v1/runs?format=xml").await.refused(400, "VALIDATION_FAILED");
    api.get("/v1/runs?cursor=later").await.refused(400, "VALIDATION_FAILED");
}
