//! The links in `{{run.signalUrls.NAME}}`.

use flumen_tests::*;

#[tokio::test]
async fn a_link_shows_a_page_and_signals_once() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let ask =
        json!({ "method": "POST", "url": receiver.url("/"), "text": "{{run.signalUrls.refund}}" });
    let steps = json!([{ "type": "http", "options": ask }, { "type": "wait", "options": { "signal": "refund" } }]);
    let definition =
        json!({ "name": "<b>Refund</b>", "trigger": { "type": "webhook" }, "steps": steps });
    let flow = fleet.api.deploy(definition).await;
    let answers = [
        (
            "application/x-www-form-urlencoded",
            "approved=false",
            json!({ "approved": false }),
            "Declined",
        ),
        (
            "application/json",
            r#"{"approved": true, "by": "Ann"}"#,
            json!({ "approved": true, "by": "Ann" }),
            "Approved",
        ),
    ];
    for (index, (content_type, body, data, receipt)) in answers.into_iter().enumerate() {
        let run = flow.start(json!({})).await;
        let link = receiver.await_requests(index + 1).await[index].text();
        let page = send(http().get(&link)).await;
        assert!(page.text.contains("&lt;b&gt;Refund") && page.text.contains("Decline"), "{page:?}");
        assert_eq!(page.header("cache-control"), Some("no-store"));
        assert_eq!(page.header("referrer-policy"), Some("no-referrer"));
        send(http().post(format!("{link}x"))).await.refused(404, "NOT_FOUND");
        flow.reached(&run, &["waiting"]).await;

        let answer = || http().post(&link).header("content-type", content_type).body(body);
        assert!(send(answer().header("accept", "text/html")).await.text.contains(receipt));
        assert_eq!(send(answer()).await.refused(409, "ALREADY_ANSWERED")["answer"], data);
        assert_eq!(flow.finished(&run).await["output"], data);
        assert!(!send(http().get(&link)).await.text.contains("<form"));
    }
}
