//! What a webhook makes of a request's body, headers and query.

use flumen_tests::*;

use super::{MULTIPART, echo, gzip, multipart};

#[tokio::test]
async fn bodies_arrive_as_their_senders_meant_them() {
    let fleet = Fleet::start().await;
    let flow = echo(&fleet.api, "webhook", json!({})).await;
    let form = json!({ "n": "a b&c", "t": ["1", "2"] });
    let mut with_file = form.clone();
    with_file["f"] = json!({
        "filename": "a.bin", "contentType": "application/octet-stream", "size": 4,
        "data": "AP8NCg==", "encoding": "base64",
    });
    let parts: [(&str, &[u8]); 4] =
        [("n", b"a b&c"), ("t", b"1"), ("t", b"2"), ("f; filename=\"a.bin\"", b"\0\xFF\r\n")];
    let cases = [
        ("application/json", b"\xEF\xBB\xBF{\"a\": 1}".to_vec(), json!({ "a": 1 })),
        ("application/json", br#"{"a": "a\u0000b"}"#.to_vec(), json!({ "a": "a\0b" })),
        ("application/x-www-form-urlencoded", b"n=a+b%26c&t=1&t=2".to_vec(), form),
        (MULTIPART, multipart(&parts), with_file),
        ("text/plain; charset=iso-8859-1", b"caf\xE9".to_vec(), json!("café")),
    ];
    for (content_type, body, expected) in cases {
        let request = || flow.hook().query(&[("wait", true)]).header("content-type", content_type);
        let zipped = request().header("content-encoding", "gzip").body(gzip(&body));
        for request in [request().body(body), zipped] {
            let result = send(request).await.ok();
            assert_eq!(result["output"]["body"], expected, "{content_type}");
            let run = flow.run(result["runId"].as_str().unwrap()).await;
            assert_eq!(run["trigger"]["body"], expected, "{content_type}");
        }
    }
}

#[tokio::test]
async fn a_body_that_cannot_be_read_starts_no_run() {
    let fleet = Fleet::builder().env("FLUMEN_MAX_BODY", "64KiB").start().await;
    let flow = echo(&fleet.api, "webhook", json!({})).await;
    let whole = gzip(br#"{"a": 1}"#);
    let cases = [
        ("gzip", whole[..whole.len() - 4].to_vec(), 400, "gzip"),
        ("gzip", gzip(&[b' '; 70_000]), 413, "maxBody"),
        ("identity", "[".repeat(101).into_bytes(), 413, "maxJsonDepth"),
        ("identity", b"{\"a\": ".to_vec(), 400, "not valid JSON"),
        ("br", b"{}".to_vec(), 400, "Content-Encoding"),
    ];
    for (encoding, body, status, cause) in cases {
        let request = flow.hook().header("content-type", "application/json");
        let reply = send(request.header("content-encoding", encoding).body(body)).await;
        assert!(reply.status == status && reply.text.contains(cause), "{cause}: {reply:?}");
    }
    assert_eq!(flow.runs().await, [] as [Value; 0]);
}

#[tokio::test]
async fn headers_and_query_come_without_credentials() {
    let fleet = Fleet::start().await;
    let flow = echo(&fleet.api, "webhook", json!({})).await;
    let request = (flow.hook().header("X-Event", "paid").header("Cookie", "session=1"))
        .header("X-Hub-Signature-256", "sha256=00")
        .header("X-Copy", format!("was {}", flow.hook_key))
        .query(&[
            ("wait", "true"),
            ("a", "1"),
            ("a", "2"),
            ("api_key", "k"),
            ("b", &flow.hook_key),
        ]);
    let output = &send(request).await.ok()["output"];
    assert_eq!(output["query"], json!({ "a": ["1", "2"] }));
    assert_eq!(output["headers"]["x-event"], "paid");
    for name in ["authorization", "cookie", "x-hub-signature-256", "x-copy"] {
        assert!(output["headers"].get(name).is_none(), "{name} is in {output}");
    }
}

#[tokio::test]
async fn a_long_id_keeps_every_digit_through_set_code_and_http() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let code = json!({ "code": "export const code = async ({ id }) => id;" });
    let nearly =
        json!({ "left": "{{steps.code}}", "op": "eq", "right": 9_007_199_254_740_992_u64 });
    let steps = json!([
        { "id": "set", "type": "set", "options": { "value": "{{trigger.body.id}}" } },
        { "id": "code", "type": "code", "options": { "inputs": { "id": "{{steps.set}}" }, "sourceCode": code } },
        { "id": "same", "type": "router", "branches": [{ "name": "Same", "when": { "operator": "AND", "conditions": [nearly] }, "steps": [] }] },
        { "type": "http", "options": { "method": "POST", "url": receiver.url("/"), "json": { "id": "{{steps.code}}" } } },
    ]);
    let body = json!({ "id": 9_007_199_254_740_993_u64 });
    let run = fleet.api.deploy_steps(steps).await.run_with(body.clone()).await;
    assert_eq!(receiver.requests()[0].text(), r#"{"id":9007199254740993}"#);
    assert_eq!((&run["trigger"]["body"], &run["steps"][1]["output"]), (&body, &body["id"]));
    assert_eq!(run["steps"][2]["output"]["branch"], Value::Null);
}

#[tokio::test]
async fn awkward_text_from_code_reads_back_as_json() {
    let fleet = Fleet::start().await;
    for source in [r#""\ud800""#, r#"{ throw new Error("😀".repeat(5000)); }"#] {
        let code = json!({ "code": format!("export const code = async () => {source};") });
        let steps = json!([{ "type": "code", "options": { "sourceCode": code } }]);
        let flow = fleet.api.deploy_steps(steps).await;
        let result = flow.call(json!({})).await;
        let run = flow.run(result["runId"].as_str().unwrap()).await;
        assert!(run["finishedAt"].is_string() && run["status"] == result["status"], "{run}");
    }
}
