//! Batches, as messages and as files.

use flumen_tests::*;

use super::{MULTIPART, echo, gzip, multipart};

async fn upload(flow: &Flow, query: &str, content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    let request = flow.api.request(Method::POST, &format!("/v1/ingest/{}{query}", flow.id));
    send(request.header("content-type", content_type).body(body.into())).await
}

/// Accepted, duplicates and rejected.
fn tally(reply: Reply) -> (u64, u64, usize) {
    assert_eq!(reply.status, 202, "{}", reply.text);
    let count = |name: &str| reply.json[name].as_u64().unwrap();
    (count("accepted"), count("duplicates"), reply.json["rejected"].as_array().unwrap().len())
}

fn numbered_rows(count: usize) -> String {
    (0..count).fold("id\n".to_owned(), |file, id| file + &format!("{id}\n"))
}

#[tokio::test]
async fn a_record_is_the_same_in_every_wrapping() {
    let fleet = Fleet::start().await;
    let options = json!({ "batchIdPath": "metadata.batch", "recordIdPath": "id" });
    let flow = echo(&fleet.api, "event-ingest", options).await;
    let csv = b"\xEF\xBB\xBFID;amount\r\n1;007\r\n;5\r\n2;1,50\r\n";
    let reply = upload(&flow, "?batchId=b1", "application/vnd.ms-excel", csv).await;
    let rejection = &reply.json["rejected"][0];
    assert_eq!((&rejection["index"], &rejection["line"]), (&json!(1), &json!(3)));
    assert_eq!(tally(reply), (2, 0, 1));
    let runs = flow.await_runs("succeeded", 2).await;
    let first = runs.iter().find(|run| run["recordId"] == "1").unwrap();
    assert_eq!((&first["batchId"], &first["source"]), (&json!("b1"), &json!("event-ingest")));
    let output = json!({ "record": { "id": "1", "amount": "007" }, "metadata": { "batch": "b1" } });
    assert_eq!(flow.run(first["id"].as_str().unwrap()).await["output"], output);

    let message = json!({ "data": [{ "id": 1 }, 5, { "id": 2 }], "metadata": { "batch": "b1" } });
    let parts: [(&str, &[u8]); 2] =
        [("data; filename=\"a.csv.gz\"", &gzip(csv)), ("metadata", br#"{"batch": "b1"}"#)];
    let repeats = [
        ("", "application/json", message.to_string().into_bytes()),
        ("?batchId=b1", "application/x-ndjson", b"{\"id\": 1}\n{oops\n{\"id\": 2}\n".to_vec()),
        ("?batchId=b1", "application/gzip", gzip(csv)),
        ("", MULTIPART, multipart(&parts)),
    ];
    for (query, content_type, body) in repeats {
        assert_eq!(
            tally(upload(&flow, query, content_type, body).await),
            (0, 2, 1),
            "{content_type}"
        );
    }
    assert_eq!(tally(upload(&flow, "", "text/csv", csv).await), (2, 0, 1), "named by its hash");
    assert_eq!(tally(upload(&flow, "", "text/csv", csv).await), (0, 2, 1));
}

#[tokio::test]
async fn what_counts_as_a_duplicate_follows_the_trigger() {
    let fleet = Fleet::start().await;
    let options = json!({ "recordIdPath": "id", "dedupe": "record" });
    let by_record = echo(&fleet.api, "event-ingest", options).await;
    assert_eq!(
        tally(upload(&by_record, "?batchId=a", "text/csv", "id\n1\n2\n1\n").await),
        (2, 1, 0)
    );
    assert_eq!(tally(upload(&by_record, "?batchId=b", "text/csv", "id\n2\n3\n").await), (1, 1, 0));

    let without_ids = echo(&fleet.api, "event-ingest", json!({})).await;
    let send = async |file| tally(upload(&without_ids, "?batchId=a", "text/csv", file).await);
    assert_eq!(send("n\n1\n1\n").await, (2, 0, 0), "two alike are two records");
    assert_eq!(send("n\n1\n1\n").await, (0, 2, 0));
    assert_eq!(send("n\n2\n").await, (1, 0, 0), "a later part of the batch");
}

#[tokio::test]
async fn an_upload_refused_as_a_whole_stores_nothing() {
    let limited =
        Fleet::builder().env("FLUMEN_MAX_RECORDS", 1000).env("FLUMEN_MAX_UPLOAD", "32KiB");
    let fleet = limited.start().await;
    let options = json!({ "batchIdPath": "metadata.batch", "recordIdPath": "id" });
    let flow = echo(&fleet.api, "event-ingest", options).await;
    let cut_short =
        format!("{{\"metadata\": {{\"batch\": 1}}, \"data\": [{}", "{\"id\": 1},".repeat(900));
    let cases = [
        ("", numbered_rows(1001).into_bytes(), 413, "maxRecords"),
        ("", gzip(format!("id\n1{}", "\n".repeat(40_000)).as_bytes()), 413, "maxUpload"),
        ("", cut_short.into_bytes(), 400, "not valid JSON"),
        ("", br#"{"data": [{"id": 1}]}"#.to_vec(), 400, "metadata.batch"),
        ("?batchid=1", b"id\n1".to_vec(), 400, "batchId"),
        ("?redo=all", b"id\n1".to_vec(), 400, "failed"),
    ];
    for (query, body, status, cause) in cases {
        let reply = upload(&flow, query, "text/plain", body).await;
        assert!(reply.status == status && reply.text.contains(cause), "{cause}: {reply:?}");
    }
    let builder = Flow { api: fleet.key(TENANT, "workflowBuilder").await, ..flow.clone() };
    upload(&builder, "", "text/csv", "id\n1").await.refused(403, "API_KEY_PERMISSION_DENIED");
    let stranger = Flow { api: fleet.tenant("other").await, ..flow.clone() };
    upload(&stranger, "", "text/csv", "id\n1").await.refused(404, "NOT_FOUND");
    flow.post("/undeploy", json!({})).await.ok();
    upload(&flow, "", "text/csv", "id\n1").await.refused(409, "NOT_DEPLOYED");
    assert_eq!(flow.runs().await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_batch_cut_short_by_a_full_backlog_is_safe_to_send_again() {
    let fleet = Fleet::start().await;
    let flow = echo(&fleet.api, "event-ingest", json!({ "recordIdPath": "id" })).await;
    flow.patch("/settings", json!({ "maxBacklog": 700 })).await.ok();
    flow.post("/pause", json!({})).await.ok();
    let send = || upload(&flow, "?batchId=b", "text/csv", numbered_rows(1200));
    let refusal = send().await;
    assert!(
        refusal.header("retry-after").is_some() && refusal.text.contains("700 records"),
        "{refusal:?}"
    );
    refusal.refused(429, "BACKLOG_FULL");

    let succeeded =
        async |count: u64| flow.get("/batches/b").await.ok()["counts"]["succeeded"] == count;
    flow.post("/resume", json!({})).await.ok();
    until("the backlog to run", async || succeeded(700).await).await;
    assert_eq!(tally(send().await), (500, 700, 0));
    until("the rest to run", async || succeeded(1200).await).await;
}

#[tokio::test]
async fn corrected_rows_resume_failed_runs_and_pay_nobody_twice() {
    let fleet = Fleet::start().await;
    for name in ["ann", "bob", "referrer"] {
        fleet.api.put(&format!("/v1/members/{name}@example.com"), json!({})).await.ok();
    }
    let pay = |email: &str| {
        let options =
            json!({ "action": "add", "member": { "email": email }, "field": "xp", "value": 10 });
        json!({ "type": "platform-action", "options": options })
    };
    let trigger = json!({ "type": "event-ingest", "options": { "recordIdPath": "id" } });
    let steps = [pay("referrer@example.com"), pay("{{trigger.record.email}}")];
    let flow = fleet.api.deploy(json!({ "name": "Pay", "trigger": trigger, "steps": steps })).await;
    let file = "Id,Email\n1,ann@example.com\n2,bbo@example.com\n";
    upload(&flow, "?batchId=b", "text/csv", file).await.ok();
    tokio::join!(flow.await_runs("failed", 1), flow.await_runs("succeeded", 1));

    let unnamed = upload(&flow, "?redo=failed", "text/csv", file.replace("bbo", "bob")).await;
    assert_eq!(unnamed.refused(400, "VALIDATION_FAILED")["path"], "batchId");
    let redo = || upload(&flow, "?batchId=b&redo=failed", "text/csv", file.replace("bbo", "bob"));
    assert_eq!(tally(redo().await), (1, 1, 0));
    assert_eq!(tally(redo().await), (0, 2, 0));
    flow.await_runs("succeeded", 2).await;
    for (name, xp) in [("ann", 10), ("bob", 10), ("referrer", 20)] {
        let member = fleet.api.get(&format!("/v1/members/{name}@example.com")).await.ok();
        assert_eq!(member["fields"]["total_xp"], xp, "{name}");
    }
}

#[tokio::test]
async fn what_could_be_misread_is_read_as_declared_or_named() {
    let fleet = Fleet::start().await;
    let flow = echo(&fleet.api, "event-ingest", json!({ "recordIdPath": "id" })).await;
    let line = r#"{"id": 1, "data": [{"id": 2}, {"id": 3}]}"#;
    assert_eq!(tally(upload(&flow, "", "application/x-ndjson", line).await), (1, 0, 0));

    let clash = upload(&flow, "", "text/csv", "id,to\n1,ann\n2,bob\n2,bob\n1,eve\n").await.ok();
    let warning = clash["warnings"][0].as_str().unwrap();
    assert!(warning.contains("first \"1\"") && warning.contains("so 1 counted"), "{clash}");

    let commented = "// exported\n[\n  {\"id\": 4,\n  \"to\": \"ann\"}\n]";
    let refusal =
        upload(&flow, "", "text/plain", commented).await.refused(400, "VALIDATION_FAILED");
    assert!(refusal["message"].as_str().unwrap().contains("Remove that line"), "{refusal}");

    let hook = echo(&fleet.api, "webhook", json!({})).await.hook();
    let as_curl_sends = hook.header("content-type", "application/x-www-form-urlencoded");
    send(as_curl_sends.body(commented)).await.refused(400, "VALIDATION_FAILED");
}
