//! Previewing edits against past runs.

use super::*;

/// The VIP bonus, run once for members with 50, 150 and 250 XP.
async fn after_three_runs(fleet: &Fleet) -> Flow {
    let flow = fleet.api.deploy(example("vip-bonus")).await;
    let mut data = Vec::new();
    for xp in [50, 150, 250] {
        put_member(&fleet.api, &format!("m{xp}@example.com"), xp).await;
        data.push(json!({ "trade_id": xp, "email": format!("m{xp}@example.com") }));
    }
    flow.ingest(json!({ "metadata": { "batch_id": "b" }, "data": data })).await.ok();
    flow.await_runs("succeeded", 3).await;
    flow
}

async fn preview(flow: &Flow, tool: &str, arguments: Value) -> Value {
    flow.post(
        "/preview",
        json!({ "edits": [{ "tool": tool, "arguments": arguments }], "last": 10 }),
    )
    .await
    .ok()
}

#[tokio::test]
async fn a_higher_threshold_shows_who_would_not_have_been_paid() {
    let fleet = Fleet::start().await;
    let flow = after_three_runs(&fleet).await;
    // The balance then decides, and 160 now would pass.
    let when = json!({ "operator": "AND", "conditions": [{ "left": "{{steps.read_xp.value}}", "op": "gt", "right": 155 }] });
    let report = preview(
        &flow,
        "rai_update_branch",
        json!({ "nodeId": "check", "branchIndex": 0, "when": when }),
    )
    .await;
    assert_eq!(
        (&report["replayed"], &report["changed"], &report["runs"][0]["recordId"]),
        (&json!(3), &json!(1), &json!("150"))
    );
    assert_eq!(report["payouts"], json!([{ "target": "xp", "before": 20, "after": 10 }]));
    let [branch, effect] = &report["runs"][0]["differences"].as_array().unwrap()[..] else {
        panic!("{report:#}")
    };
    assert_eq!(
        *branch,
        json!({ "kind": "branch", "nodeId": "check", "before": "XP over 100", "after": "Otherwise" })
    );
    assert_eq!(
        (&effect["kind"], &effect["before"]["member"]["email"]),
        (&json!("effectRemoved"), &json!("m150@example.com"))
    );
    assert_eq!(
        (flow.runs().await.len(), flow.get("").await.ok()["revision"].take()),
        (3, report["revision"].clone())
    );
}

#[tokio::test]
async fn changed_and_added_effects_are_reported_and_not_performed() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let flow = after_three_runs(&fleet).await;
    let report = preview(
        &flow,
        "rai_update_node",
        json!({ "nodeId": "bonus", "options": { "value": 12.5 } }),
    )
    .await;
    assert_eq!(
        report["summary"],
        json!([{ "kind": "effectChanged", "nodeId": "bonus", "runs": 2 }])
    );
    assert_eq!(report["payouts"][0]["after"], 25);
    let report = preview(&flow, "rai_add_node", post_record("tell", &receiver)).await;
    assert_eq!(report["summary"], json!([{ "kind": "effectAdded", "nodeId": "tell", "runs": 3 }]));
    let report =
        preview(&flow, "rai_add_node", set("broken", json!("{{trigger.record.phone}}"))).await;
    assert_eq!(report["runs"][0]["differences"][0]["after"]["code"], "REFERENCE_MISSING");
    assert_eq!((receiver.count(), xp_of(&fleet.api, "m150@example.com").await), (0, json!(160)));
}

#[tokio::test]
async fn chance_and_renamed_branches_are_no_difference_but_edited_code_is() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let source = |body: &str| json!({ "sourceCode": { "code": format!("export const code = async () => {body};") } });
    let mut send = post("send", &receiver);
    send["options"]["json"] = "{{steps.draw}}".into();
    let draw = json!({ "id": "draw", "type": "code", "options": source("crypto.randomUUID()") });
    let flow =
        fleet.api.deploy_steps(json!([draw, if_over_100("check", "101", json!([send]))])).await;
    flow.call(json!({})).await;
    let report = preview(
        &flow,
        "rai_update_branch",
        json!({ "nodeId": "check", "branchIndex": 0, "name": "Renamed" }),
    )
    .await;
    assert_eq!((&report["replayed"], &report["changed"]), (&json!(1), &json!(0)), "{report:#}");
    let report = preview(
        &flow,
        "rai_update_node",
        json!({ "nodeId": "draw", "options": source("'fixed'") }),
    )
    .await;
    assert_eq!(report["runs"][0]["differences"][0]["after"]["json"], "fixed");
}
