//! A write that is sent again under its key happens once.

use flumen_tests::*;
use futures::future::join_all;

use super::{behind_webhook, set, text};

async fn post(api: &Api, path: &str, key: &str, body: &Value) -> Reply {
    send(api.request(Method::POST, path).header("idempotency-key", key).json(body)).await
}

#[tokio::test]
async fn a_repeat_gives_the_first_answer_less_its_minted_key() {
    let fleet = Fleet::builder().gateways(2).start().await;
    let (api, elsewhere) = (&fleet.api, fleet.api.via(&fleet.gateways[1]));
    let mut definition = behind_webhook(json!([set("a", json!(1))]));
    let mut first = post(api, WORKFLOWS, "create", &definition).await.ok();
    let hook_key = text(&first["trigger"]["options"]["key"]).to_owned();
    first["trigger"]["options"]["key"] = json!(["__REDACTED__"]);
    first["redactedPaths"] = json!(["trigger.options.key"]);

    let path = format!("{WORKFLOWS}/{}", text(&first["id"]));
    api.patch(&path, json!({ "name": "Changed since" })).await.ok();
    assert_eq!(post(&elsewhere, WORKFLOWS, "create", &definition).await.ok(), first);
    post(api, WORKFLOWS, "create", &json!({ "name": "Other" }))
        .await
        .refused(422, "IDEMPOTENCY_KEY_REUSED");
    assert_ne!(
        post(&fleet.tenant("other").await, WORKFLOWS, "create", &definition).await.ok()["id"],
        first["id"]
    );

    definition["idempotencyKey"] = "create".into();
    definition.sort_all_objects();
    assert_eq!(api.mcp(BUILDER_MCP).call("rai_create_workflow", definition).await.ok(), first);
    assert_eq!(api.list(WORKFLOWS).await.len(), 1);

    let grant = json!({ "name": "ci", "permissions": ["members"] });
    let mut minted = post(api, "/v1/keys", "key", &grant).await.ok();
    let api_key = minted.as_object_mut().unwrap().shift_remove("key").unwrap();
    assert_eq!(post(&elsewhere, "/v1/keys", "key", &grant).await.ok(), minted);
    let stored = super::credentials::all_that_is_stored(&fleet).await;
    assert!(!stored.contains(&hook_key) && !stored.contains(text(&api_key)));

    let delete = || send(api.request(Method::DELETE, &path).header("idempotency-key", "delete"));
    assert_eq!(delete().await.ok(), delete().await.ok());
}

#[tokio::test]
async fn writes_that_race_under_one_key_happen_once() {
    let fleet = Fleet::builder().gateways(2).workers(2).start().await;
    let receiver = Receiver::start();
    let flow = fleet.api.create(behind_webhook(json!([]))).await;
    let gateways: Vec<_> = fleet.gateways.iter().map(|gateway| fleet.api.via(gateway)).collect();
    let writes = [
        (
            flow.path("/nodes"),
            json!({ "type": "http", "options": { "url": receiver.url("/") } }),
            "revision",
        ),
        (flow.path("/test"), json!({ "payload": {} }), "id"),
        (flow.path("/duplicate"), json!({}), "id"),
        ("/v1/leaderboards".into(), json!({ "name": "Weekly" }), "id"),
    ];
    for (path, body, field) in writes {
        let replies =
            join_all(gateways.iter().cycle().take(8).map(|api| post(api, &path, &path, &body)))
                .await;
        let mut answers: Vec<_> =
            replies.into_iter().map(|reply| reply.ok()[field].take()).collect();
        answers.dedup();
        assert_eq!(answers.len(), 1, "{path}");
    }
    assert_eq!(flow.get("").await.ok()["revision"], 2);
    assert_eq!(receiver.count(), 1);
    assert_eq!(fleet.api.list(WORKFLOWS).await.len(), 2);
    assert_eq!(fleet.api.list("/v1/leaderboards").await.len(), 1);
}

#[tokio::test]
async fn a_refusal_frees_its_key_and_a_retry_keeps_its_own() {
    let fleet = Fleet::start().await;
    let flow = fleet
        .api
        .deploy_steps(json!([{ "type": "stop", "options": { "status": "failed" } }]))
        .await;
    let pause = flow.path("/pause");
    let run = flow.run_with(json!({})).await;
    post(&fleet.api, &pause, "k", &json!({ "revision": 1 })).await.refused(409, "VERSION_CONFLICT");
    assert_eq!(post(&fleet.api, &pause, "k", &json!({ "revision": 2 })).await.ok()["revision"], 3);

    let retry = flow.path(&format!("/runs/{}/retry", text(&run["id"])));
    let first = post(&fleet.api, &retry, "k", &json!({})).await.ok();
    let again =
        fleet.api.post(&retry, json!({ "idempotencyKey": "k", "from": "failed-step" })).await.ok();
    assert_eq!(again, json!({ "runId": first["runId"], "alreadyRequested": true }));
    post(&fleet.api, &retry, "other", &json!({})).await.refused(409, "RETRY_IN_PROGRESS");
}
