//! The revision lock, edits in one piece, and rolling back.

use flumen_tests::*;
use futures::future::join_all;

use super::{behind_webhook, each, set, text};

#[tokio::test]
async fn a_hundred_writers_at_one_revision_have_one_winner() {
    let fleet = Fleet::builder().gateways(2).workers(2).start().await;
    let flow = fleet.api.create(behind_webhook(json!([]))).await;
    let write = async |writer: usize| {
        let rename = json!({ "name": format!("Writer {writer}"), "revision": 1 });
        (writer, flow.via(&fleet.gateways[writer % 2]).patch("", rename).await)
    };
    let replies = join_all((0..100).map(write)).await;
    let (won, lost): (Vec<_>, Vec<_>) =
        replies.into_iter().partition(|(_, reply)| reply.status == 200);
    assert_eq!(won.len(), 1);
    for (_, reply) in lost {
        assert_eq!(reply.refused(409, "VERSION_CONFLICT")["currentRevision"], 2);
    }
    let stored = flow.get("").await.ok();
    assert_eq!(
        (&stored["name"], &stored["revision"]),
        (&json!(format!("Writer {}", won[0].0)), &json!(2))
    );

    fleet.api.delete(&flow.path("?revision=1")).await.refused(409, "VERSION_CONFLICT");
    flow.post("/deploy", json!({ "revision": 1 })).await.refused(409, "VERSION_CONFLICT");
}

#[tokio::test]
async fn writers_without_a_revision_all_land() {
    let fleet = Fleet::builder().gateways(2).workers(2).start().await;
    let flow = fleet.api.create(behind_webhook(json!([]))).await;
    let add = async |writer: usize| {
        let added = flow
            .via(&fleet.gateways[writer % 2])
            .post("/nodes", set("step", json!(writer)))
            .await
            .ok();
        assert_eq!(added["node"]["options"]["value"], writer);
        added["revision"].as_u64().unwrap()
    };
    let mut revisions = join_all((0..20).map(add)).await;
    revisions.sort();
    assert_eq!(revisions, (2..22).collect::<Vec<_>>());
    assert_eq!(flow.get("").await.ok()["steps"].as_array().unwrap().len(), 20);
}

#[tokio::test]
async fn edits_land_together_or_not_at_all_and_can_be_rolled_back() {
    let fleet = Fleet::builder().gateways(2).start().await;
    let made = fleet
        .api
        .post("/v1/keys", json!({ "name": "Night shift", "permissions": ["workflowBuilder"] }))
        .await
        .ok();
    let flow =
        fleet.api.with_key(text(&made["key"])).deploy_steps(json!([set("a", json!("old"))])).await;
    let elsewhere = flow.via(&fleet.gateways[1]);
    assert_eq!(elsewhere.call(json!({})).await["output"], "old");

    let edit = |tool: &str, arguments: Value| json!({ "tool": tool, "arguments": arguments });
    let add = edit("rai_add_node", set("b", json!("new")));
    let faults = [
        (
            edit("rai_delete_node", json!({ "nodeId": "c" })),
            "NODE_NOT_IN_WORKFLOW",
            "edits[1].arguments.nodeId",
        ),
        (
            edit("rai_delete_node", json!({ "node": "a" })),
            "VALIDATION_FAILED",
            "edits[1].arguments.node",
        ),
        (edit("rai_deploy_workflow", json!({})), "VALIDATION_FAILED", "edits[1].tool"),
    ];
    for (fault, code, path) in faults {
        assert_eq!(
            flow.post("/edits", json!({ "edits": [add, fault] })).await.refused(400, code)["path"],
            path
        );
    }
    assert_eq!(each(&flow.get("").await.ok()["steps"], "id"), json!(["a"]));

    let delete = edit("rai_delete_node", json!({ "workflowId": flow.id, "nodeId": "a" }));
    assert_eq!(
        flow.post("/edits", json!({ "edits": [add, delete], "revision": 2 })).await.ok()["revision"],
        3
    );
    assert_eq!(elsewhere.call(json!({})).await["output"], "new");

    flow.post("/revisions/9/restore", json!({})).await.refused(404, "NOT_FOUND");
    let restored = flow.post("/revisions/1/restore", json!({ "revision": 3 })).await.ok();
    assert_eq!((&restored["revision"], &restored["status"]), (&json!(4), &json!("deployed")));
    assert_eq!(elsewhere.call(json!({})).await["output"], "old");

    let log = Value::from(fleet.api.list(&flow.path("/revisions?limit=3")).await);
    assert_eq!(each(&log, "revision"), json!([4, 3, 2, 1]));
    assert!(text(&log[1]["author"]).contains("Night shift"));
    assert_eq!(log[1]["changes"].as_array().unwrap().len(), 2, "{log:#}");
}

#[tokio::test]
async fn settings_merge_and_null_gives_a_default_back() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.create(behind_webhook(json!([]))).await;
    let change = async |settings| flow.patch("/settings", settings).await.ok()["settings"].take();
    change(json!({ "exposeToAgents": true, "maxBacklog": 5 })).await;
    assert_eq!(
        change(json!({ "timeout": "5s" })).await,
        json!({ "exposeToAgents": true, "maxBacklog": 5, "timeout": "5s" })
    );
    assert_eq!(
        change(json!({ "exposeToAgents": null, "maxBacklog": null })).await,
        json!({ "exposeToAgents": false, "timeout": "5s" })
    );
}
