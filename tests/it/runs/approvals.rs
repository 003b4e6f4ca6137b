//! Each answer belongs to one wait in one pass, and the first answer stands.

use futures::future::join_all;

use super::*;

/// For each amount it sends a link to `/ask`, waits, and if approved posts the amount to `/pay`.
async fn refunds(api: &Api, receiver: &Receiver, concurrency: u32) -> Flow {
    let (mut ask, mut pay, mut approval) =
        (post("ask", receiver), post("pay", receiver), wait("approval"));
    ask["options"]["json"] = json!({ "amount": "{{loop.item}}", "link": "{{run.signalUrls.go}}" });
    pay["options"]["json"] = "{{loop.item}}".into();
    approval["options"]["prompt"] =
        json!({ "title": "Refund {{loop.item}}?", "details": { "Why": "<b>late</b>" } });
    let when = json!({ "conditions": [{ "left": "{{steps.approval.approved}}", "op": "eq", "right": true }] });
    let decide =
        json!({ "type": "router", "branches": [{ "name": "yes", "when": when, "steps": [pay] }] });
    api.deploy_steps(json!([each(
        "all",
        "{{trigger.body}}",
        concurrency,
        json!([ask, approval, decide])
    )]))
    .await
}

fn link_for(receiver: &Receiver, amount: u64) -> String {
    let mut asks = receiver.requests_to("/ask").into_iter().map(|request| request.json());
    text(&asks.find(|ask| ask["amount"] == amount).unwrap()["link"]).to_owned()
}

fn paid(receiver: &Receiver) -> Vec<Value> {
    receiver.requests_to("/pay").iter().map(Received::json).collect()
}

async fn answer(link: &str, approved: bool) -> Reply {
    send(http().post(link).json(&json!({ "approved": approved }))).await
}

/// Waits until the run sleeps with open waits in exactly these passes.
async fn waiting_in(flow: &Flow, id: &str, passes: &[u64]) -> Value {
    eventually(&format!("open waits in passes {passes:?}"), async || {
        let run = flow.run(id).await;
        let mut open: Vec<_> = run["waitingOn"]
            .as_array()?
            .iter()
            .flat_map(|wait| wait["loopPath"][0].as_u64())
            .collect();
        open.sort();
        (run["status"] == "waiting" && open == passes).then_some(run)
    })
    .await
}

#[tokio::test]
async fn each_concurrent_pass_has_its_own_link_and_prompt() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let flow = refunds(&fleet.api, &receiver, 3).await;
    let id = flow.start(json!([10, 20, 30])).await;
    waiting_in(&flow, &id, &[0, 1, 2]).await;
    let page = send(http().get(link_for(&receiver, 30))).await.text;
    assert!(page.contains("Refund 30?") && page.contains("&lt;b&gt;late"), "{page}");

    answer(&link_for(&receiver, 30), true).await.ok();
    waiting_in(&flow, &id, &[0, 1]).await;
    assert_eq!(paid(&receiver), [30]);
    answer(&link_for(&receiver, 10), false).await.ok();
    let open = &waiting_in(&flow, &id, &[1]).await["waitingOn"][0];
    assert_eq!(
        json!([open["nodeId"], open["signal"], open["prompt"]["title"]]),
        json!(["approval", "go", "Refund 20?"])
    );
    answer(&link_for(&receiver, 20), true).await.ok();
    assert!(!flow.finished(&id).await.to_string().contains("flsig_"));
    assert_eq!(paid(&receiver), [30, 20]);
}

#[tokio::test]
async fn an_answer_by_any_route_closes_the_others() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let flow = refunds(&fleet.api, &receiver, 1).await;
    let id = flow.start(json!([5, 6, 2500])).await;
    let signal = async |body: Value| {
        flow.post(&format!("/runs/{id}/signal"), with(body, "data", json!({ "approved": true })))
            .await
    };
    let first = json!({ "nodeId": "approval", "loopPath": [0] });
    for (pass, amount, target) in [(0, 5, first.clone()), (1, 6, json!({ "signal": "go" }))] {
        waiting_in(&flow, &id, &[pass]).await;
        assert_eq!(signal(target).await.ok()["loopPath"], json!([pass]));
        let refusal =
            answer(&link_for(&receiver, amount), false).await.refused(409, "ALREADY_ANSWERED");
        assert_eq!(refusal["answer"], json!({ "approved": true }));
    }
    waiting_in(&flow, &id, &[2]).await;
    signal(first).await.refused(409, "ALREADY_ANSWERED");
    let page = send(http().get(link_for(&receiver, 5))).await.text;
    assert!(page.contains("Already approved") && !page.contains("<form"), "{page}");
    assert_eq!(paid(&receiver), [5, 6]);

    for (body, path) in [
        (json!({}), "signal"),
        (json!({ "nodeId": "approval" }), "loopPath"),
        (json!({ "nodeId": "ask", "loopPath": [2] }), "nodeId"),
        (json!({ "nodeId": "approval", "loopPath": [2], "signal": "other" }), "signal"),
    ] {
        assert_eq!(signal(body).await.refused(400, "VALIDATION_FAILED")["path"], path);
    }
}

#[tokio::test]
async fn of_answers_that_come_together_one_stands_for_each_wait() {
    let (fleet, receiver) = (Fleet::builder().gateways(2).start().await, Receiver::start());
    let flow = refunds(&fleet.api, &receiver, 20).await;
    let amounts: Vec<u64> = (0..20).collect();
    let id = flow.start(json!(amounts)).await;
    waiting_in(&flow, &id, &amounts).await;
    let other_gateway = flow.via(&fleet.gateways[1]);
    let races = amounts.iter().map(async |amount| {
        let decline =
            json!({ "nodeId": "approval", "loopPath": [amount], "data": { "approved": false } });
        let (link, route) = (link_for(&receiver, *amount), format!("/runs/{id}/signal"));
        let (approval, refusal) =
            tokio::join!(answer(&link, true), other_gateway.post(&route, decline));
        assert!(
            matches!((approval.status, refusal.status), (200, 409) | (409, 200)),
            "{approval:?} {refusal:?}"
        );
        (approval.status == 200).then_some(*amount)
    });
    let approved: Vec<_> = join_all(races).await.into_iter().flatten().collect();
    flow.finished(&id).await;
    let mut paid: Vec<_> = paid(&receiver).iter().flat_map(Value::as_u64).collect();
    paid.sort();
    assert_eq!(paid, approved);
}

#[tokio::test]
async fn one_link_passes_one_wait_and_follows_a_rename_and_a_resume() {
    let (fleet, receiver) = (Fleet::start().await, Receiver::start());
    let mut ask = post("ask", &receiver);
    ask["options"]["json"] = json!({ "amount": 1, "link": "{{run.signalUrls.go}}" });
    let flow = fleet.api.deploy_steps(json!([ask, wait("first"), wait("second")])).await;
    let id = flow.start(json!({})).await;
    flow.reached(&id, &["waiting"]).await;
    flow.post(&format!("/runs/{id}/cancel"), json!({})).await.ok();
    let link = link_for(&receiver, 1);
    answer(&link, true).await.refused(404, "NOT_FOUND");

    flow.patch("/nodes/first", json!({ "id": "manager" })).await.ok();
    let resumed = ask_to_resume(&flow, &flow.run(&id).await, false).await.ok();
    answer(&link, true).await.ok();
    eventually("the second wait", async || {
        (flow.run(text(&resumed["runId"])).await["waitingOn"][0]["nodeId"] == "second")
            .then_some(())
    })
    .await;
    answer(&link, true).await.refused(409, "ALREADY_ANSWERED");
}

#[tokio::test]
async fn a_link_does_not_answer_a_retry_from_the_start() {
    let refuse_once = std::sync::Once::new();
    let receiver = Receiver::answering(move |_| {
        let mut answer = Answer::ok();
        refuse_once.call_once(|| answer = Answer::status(503));
        answer
    });
    let fleet = Fleet::start().await;
    let flow = refunds(&fleet.api, &receiver, 1).await;
    let failed = flow.run_with(json!([10])).await;
    let route = format!("/runs/{}/retry", text(&failed["id"]));
    let retry = flow.post(&route, json!({ "from": "start" })).await.ok();
    waiting_in(&flow, text(&retry["runId"]), &[0]).await;
    assert_eq!(answer(&link_for(&receiver, 10), true).await.status, 404);
    waiting_in(&flow, text(&retry["runId"]), &[0]).await;
}
