//! Approval links that the release sent out.

use flumen_tests::release::workflows::SECRET;

use super::*;

/// The release answers 404, and later builds say which answer stands.
#[track_caller]
fn assert_already_used(reply: Reply) {
    let refusal = (reply.status, reply.json["code"].as_str().unwrap_or_default());
    assert!(matches!(refusal, (404, "NOT_FOUND") | (409, "ALREADY_ANSWERED")), "{reply:?}");
}

#[tokio::test]
async fn an_open_link_works_once_and_a_used_one_stays_used() {
    let mut fixture = Fixture::start_without_worker().await;
    for name in ["link-used", "link-just-used"] {
        assert_already_used(stored(&fixture, name).answer_link(false).await);
    }
    fixture.fleet.add_worker(&[]).await;

    for (name, approved) in
        [("link-to-approve", true), ("link-to-decline", false), ("link-of-resumed", true)]
    {
        let run = stored(&fixture, name);
        let page = fixture.fleet.api.with_key("").get(run.case.link.as_ref().unwrap()).await;
        assert!(page.status == 200 && page.text.contains("Approve"), "{page:?}");
        run.answer_link(approved).await.ok();
        assert_already_used(run.answer_link(!approved).await);
    }

    for name in ["link-to-approve", "link-of-resumed", "link-just-used"] {
        let run = stored(&fixture, name);
        let shown = run.reached("succeeded").await;
        run.assert_outcome(10, &["grant"]).await;
        // The release stored this token encrypted, because it holds a secret.
        assert_eq!(run.calls()[0].json()["token"], format!("session-of-{SECRET}"));
        assert!(!shown.to_string().contains(SECRET), "{shown:#}");
    }
    for (name, paid) in [("link-to-decline", 0), ("link-used", 10)] {
        let run = stored(&fixture, name);
        run.reached("succeeded").await;
        run.assert_outcome(paid, &[]).await;
    }
    assert_all_ended(&fixture.flow("approval"), [5, 1, 0]).await;
}

#[tokio::test]
async fn a_link_in_a_loop_answers_its_own_pass_and_no_later_one() {
    let fixture = Fixture::start().await;
    let (open, used) = (stored(&fixture, "loop-link-open"), stored(&fixture, "loop-link-used"));
    open.answer_link(true).await.ok();
    until("the second pass to ask", async || !open.calls().is_empty()).await;

    for (run, calls) in [(&open, &["ask.1"][..]), (&used, &[])] {
        run.reached("waiting").await;
        assert_already_used(run.answer_link(true).await);
        run.assert_outcome(5, calls).await;
        run.signal("answer", json!({ "approved": true })).await;
        run.reached("succeeded").await;
        run.assert_outcome(2505, calls).await;
    }
    assert_all_ended(&open.flow, [2, 0, 0]).await;
}
