//! Each example workflow, as the release stored it, ends its stored run and takes a new event.

use flumen_tests::release::PUBLIC_URL;
use flumen_tests::release::workflows::SECRET;
use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::*;

/// The calls to `path`, which must all have been authorised by the secret.
fn authorised_calls(fixture: &Fixture, path: &str) -> Vec<Received> {
    let calls = fixture.receiver.requests_to(path);
    for call in &calls {
        assert_eq!(call.headers["authorization"], format!("Bearer {SECRET}"));
    }
    calls
}

#[tokio::test]
async fn order() {
    let fixture = Fixture::start().await;
    let queued = stored(&fixture, "order-queued");
    let output = queued.reached("succeeded").await["output"].take();
    assert_eq!(output, json!({ "id": "A-2", "total": 90, "tier": "standard" }));
    let new = queued.flow.call(json!({ "id": "A-3", "items": [{ "price": 60, "qty": 2 }] })).await;
    assert_eq!(new["output"], json!({ "id": "A-3", "total": 120, "tier": "priority" }));
    assert_all_ended(&queued.flow, [3, 0, 0]).await;
}

#[tokio::test]
async fn vip_bonus() {
    let fixture = Fixture::start().await;
    let queued = stored(&fixture, "bonus-queued");
    queued.reached("succeeded").await;
    assert_eq!(balance(&fixture, "vip").await, 160);
    let trade = json!({ "trade_id": 1, "email": "vip@example.com" });
    queued.flow.ingest(json!({ "metadata": { "batch_id": "may" }, "data": [trade] })).await.ok();
    queued.flow.await_runs("succeeded", 2).await;
    assert_eq!(balance(&fixture, "vip").await, 170);
    assert_all_ended(&queued.flow, [2, 0, 0]).await;
}

#[tokio::test]
async fn refund_approval() {
    let fixture = Fixture::start().await;
    let waiting = stored(&fixture, "refund-waiting");
    waiting.answer_link(true).await.ok();
    waiting.reached("succeeded").await;

    let new = waiting.flow.start(json!({ "payment_intent": "pi_2", "amount": 700 })).await;
    waiting.flow.reached(&new, &["waiting"]).await;
    let email = eventually("the email about the new refund", async || {
        let is_new = |email: &Value| text(&email["headers"]["subject"]).contains("pi_2");
        fixture.mail.messages().into_iter().find(is_new)
    })
    .await;
    let (_, link) = text(&email["parts"]["text/plain"]).split_once(PUBLIC_URL).unwrap();
    fixture.fleet.api.with_key("").post(link, json!({ "approved": true })).await.ok();
    waiting.flow.reached(&new, &["succeeded"]).await;

    let refunds = authorised_calls(&fixture, "/v1/refunds");
    let bodies: Vec<_> = refunds.iter().map(Received::text).collect();
    assert_eq!(bodies, ["payment_intent=pi_1&amount=1250", "payment_intent=pi_2&amount=700"]);
    assert_eq!(refunds[0].headers["idempotency-key"], waiting.key("refund"));
    assert!(!json!(fixture.mail.messages()).to_string().contains("pi_1"), "it asked again");
    assert_all_ended(&waiting.flow, [2, 0, 0]).await;
}

#[tokio::test]
async fn subscription_sync() {
    let fixture = Fixture::start().await;
    let queued = stored(&fixture, "sync-queued");
    let subscription = json!({ "id": "sub_1", "customer": "cus_1", "status": "active" });
    let event = json!({
        "id": "evt_2", "type": "customer.subscription.updated", "created": 2,
        "data": { "object": subscription },
    });
    let now = jiff::Timestamp::now().as_second();
    let mac = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
    let signature = hex::encode(mac.chain_update(format!("{now}.{event}")).finalize().into_bytes());
    let path = format!("/v1/hooks/{}?wait=true", queued.flow.id);
    let request = fixture.fleet.api.with_key("").request(Method::POST, &path).json(&event);
    let new = send(request.header("stripe-signature", format!("t={now},v1={signature}"))).await;
    assert_eq!(new.ok()["status"], "succeeded");

    let calls = authorised_calls(&fixture, "/api/customers/cus_1/subscription");
    let statuses: Vec<_> = calls.iter().map(|call| call.json()["status"].take()).collect();
    assert_eq!(statuses, ["past_due", "active"]);
    assert_eq!(calls[0].headers["idempotency-key"], queued.key("sync"));
    assert_all_ended(&queued.flow, [2, 0, 0]).await;
}

#[tokio::test]
async fn review_digest() {
    let fixture = Fixture::start().await;
    let queued = stored(&fixture, "digest-queued");
    queued.reached("succeeded").await;
    let tick = json!({ "payload": { "scheduledAt": "2020-01-09T09:00:00Z" }, "wait": true });
    assert_eq!(queued.flow.post("/runs", tick).await.ok()["status"], "succeeded");

    // The real schedule may add a digest of its own, so look for these two among any others.
    let sent = |digest: &str| {
        let messages = fixture.mail.messages();
        messages.iter().filter(|email| text(&email["parts"]["text/plain"]).contains(digest)).count()
    };
    until("the second digest", async || sent("Fix (4 days)") == 1).await;
    assert_eq!(sent("Fix (3 days)"), 1);
    assert!(authorised_calls(&fixture, "/repos/OWNER/REPOSITORY/pulls").len() >= 2);
}
