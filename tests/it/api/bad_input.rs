//! Bad input gets the error object, with its path, and stores nothing.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use flumen_tests::*;

use super::{behind_webhook, set, text};

#[tokio::test]
async fn a_wrong_argument_is_named_alike_on_both_faces() {
    let fleet = Fleet::start().await;
    let second = |step: Value| behind_webhook(json!([set("a", json!(1)), step]));
    let nested = (0..150).fold(json!(1), |inner, _| json!([inner]));
    let board = json!({ "leaderboardId": "none", "action": "read", "member": { "email": "a@example.com" } });
    let marked = json!({ "url": "https://example.com", "auth": ["__REDACTED__"] });
    let invalid = (400, "VALIDATION_FAILED");
    #[rustfmt::skip]
    let cases = [
        (json!({}), invalid, Some("name"), "name"),
        (json!({ "name": 7 }), invalid, Some("name"), "not a number"),
        (json!({ "name": "x", "stepz": [] }), invalid, Some("stepz"), "steps"),
        (json!({ "name": "x", "trigger": { "type": "webhok" } }), invalid, Some("trigger.type"), "webhook"),
        (second(json!({ "type": "htp" })), invalid, Some("steps[1].type"), "http"),
        (second(json!({ "type": "http", "options": { "uri": "https://example.com" } })), invalid, Some("steps[1].options.uri"), "url"),
        (second(json!({ "type": "set", "options": { "value": 1 }, "timeout": "30" })), invalid, Some("steps[1].timeout"), "30s"),
        (json!({ "name": "x", "settings": { "outputNode": "b" } }), (400, "NODE_NOT_IN_WORKFLOW"), Some("settings.outputNode"), "b"),
        (second(json!({ "type": "leaderboard", "options": board })), (400, "LEADERBOARD_NOT_IN_COMMUNITY"), Some("steps[1].options.leaderboardId"), "none"),
        (second(json!({ "type": "http", "options": marked })), (400, "REDACTED_VALUE_WITHOUT_STORED_SECRET"), Some("steps[1].options.auth"), "none is stored"),
        (second(set("deep", nested)), (413, "LIMIT_EXCEEDED"), None, "maxJsonDepth (100)"),
    ];
    for (arguments, (status, code), path, words) in cases {
        let error = fleet.api.post(WORKFLOWS, arguments.clone()).await.refused(status, code);
        assert_eq!(error["path"].as_str(), path, "{error}");
        assert!(text(&error["message"]).contains(words), "{error}");
        assert_eq!(
            fleet.api.mcp(BUILDER_MCP).call("rai_create_workflow", arguments).await.refused(code),
            error
        );
    }
    assert_eq!(fleet.api.list(WORKFLOWS).await.len(), 0);
}

#[tokio::test]
async fn what_a_url_gets_wrong_is_named() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy_steps(json!([set("a", json!(1))])).await;
    let other = fleet.api.deploy_steps(json!([set("a", json!(1))])).await;
    let run = flow.start(json!({})).await;
    #[rustfmt::skip]
    let cases = [
        (Method::GET, "/v1/nothing".into(), 404, "NOT_FOUND", None),
        (Method::GET, format!("{WORKFLOWS}/not-an-id"), 404, "NOT_FOUND", None),
        (Method::GET, format!("{WORKFLOWS}/node-types/htp"), 400, "VALIDATION_FAILED", Some("type")),
        (Method::GET, flow.path("/runs/%FF%00"), 404, "NOT_FOUND", None),
        (Method::GET, other.path(&format!("/runs/{run}")), 404, "NOT_FOUND", None),
        (Method::POST, other.path(&format!("/runs/{run}/cancel")), 404, "NOT_FOUND", None),
        (Method::POST, other.path(&format!("/runs/{run}/retry")), 404, "NOT_FOUND", None),
        (Method::POST, other.path(&format!("/runs/{run}/signal?signal=go")), 404, "NOT_FOUND", None),
        (Method::GET, flow.path("/batches/none"), 404, "NOT_FOUND", None),
        (Method::PUT, flow.path("/deploy"), 405, "METHOD_NOT_ALLOWED", None),
        (Method::GET, flow.path("/runs?limit=0"), 400, "VALIDATION_FAILED", Some("limit")),
        (Method::GET, flow.path("/runs?limit=1&limit=2"), 400, "VALIDATION_FAILED", Some("limit")),
        (Method::GET, flow.path("/runs?cursor=nonsense"), 400, "VALIDATION_FAILED", Some("cursor")),
        (Method::GET, flow.path("/runs?statsu=failed"), 400, "VALIDATION_FAILED", Some("statsu")),
        (Method::GET, flow.path(&format!("/runs/{run}?nodeId=b")), 400, "NODE_NOT_IN_WORKFLOW", Some("nodeId")),
        (Method::DELETE, flow.path("/nodes/b"), 400, "NODE_NOT_IN_WORKFLOW", Some("nodeId")),
        (Method::DELETE, flow.path("/nodes/a/branches/x"), 400, "VALIDATION_FAILED", Some("branchIndex")),
        (Method::POST, flow.path("/nodes?type=set&timeout=30"), 400, "VALIDATION_FAILED", Some("timeout")),
        (Method::POST, flow.path("/retries?since=yesterday"), 400, "VALIDATION_FAILED", Some("since")),
    ];
    for (method, path, status, code, argument) in cases {
        let error = send(fleet.api.request(method, &path)).await.refused(status, code);
        assert_eq!(error["path"].as_str(), argument, "{path}: {error}");
    }
    assert_eq!(fleet.api.put(&flow.path("/deploy"), json!({})).await.header("allow"), Some("POST"));
    assert_eq!(flow.post("/test?mode=dry-run", json!({})).await.ok()["mode"], "dry-run");
}

#[tokio::test]
async fn a_body_is_read_whole_or_refused() {
    let fleet = Fleet::builder().workers(0).env("FLUMEN_MAX_BODY", "64KiB").start().await;
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let good = br#"{"name": "Weekly"}"#;
    let long = json!({ "name": "x".repeat(70_000) }).to_string().into_bytes();
    let cases = [
        (good.to_vec(), "identity", 200, "Weekly"),
        ([b"\xEF\xBB\xBF", &good[..]].concat(), "identity", 200, "Weekly"),
        (gzip(good), "gzip", 200, "Weekly"),
        (gzip(good)[..20].to_vec(), "gzip", 400, "gzip"),
        (good.to_vec(), "br", 400, "Content-Encoding br"),
        (good[..9].to_vec(), "identity", 400, "not valid JSON"),
        (b"[1]".to_vec(), "identity", 400, "JSON object"),
        (b"{\"name\": \"\xE9\"}".to_vec(), "identity", 400, "UTF-8"),
        (gzip(&long), "gzip", 413, "maxBody (65536 bytes)"),
        (long, "identity", 413, "maxBody (65536 bytes)"),
    ];
    for (body, encoding, status, words) in cases {
        let request = fleet
            .api
            .request(Method::POST, "/v1/leaderboards")
            .header("content-encoding", encoding);
        let reply = send(request.body(body)).await;
        assert!(
            reply.status == status && reply.text.contains(words),
            "expected {words}: {reply:?}"
        );
    }
    assert_eq!(fleet.api.list("/v1/leaderboards").await.len(), 3);
}
