//! The recipes' commands, and live runs of the recipes that `jobs.rs` does not run.

use hmac::{Hmac, Mac};
use sha2::Sha256;

use super::*;

const RECIPES: &str = "docs/recipes.md";
const API: &str = "https://api.example.com";
const SECRET: &str = "the-recipes-secret";

/// The heading of each recipe that has commands, and parts of what they print.
const PRINTED: [(&str, &[&str]); 12] = [
    ("Compute an answer for the caller", &[r#""total": 135"#, r#""tier": "priority""#]),
    ("Pay from a spreadsheet", &[" 160 "]),
    ("Cap a reward", &[r#""value": 500"#]),
    ("Ask a person before a refund", &[r#""form":{"payment_intent":"pi_1","amount":1250}"#]),
    ("Handle each customer's events in order", &["/customers/cus_1/subscription", "past_due"]),
    ("Email a digest every morning", &["waiting for review: 1", "Fix the login (3 days)"]),
    ("Copy changes from a paged API", &["failures.csv", "1,No such customer."]),
    ("Undo earlier steps when one fails", &[r#""caught":null"#, "Output of booked"]),
    ("Send a reminder unless another event arrives", &["Your cart is waiting", "/carts/7"]),
    ("Classify a message with a model", &[r#"{"title":"Invoice","kind":"billing"}"#]),
    ("Save a form to a sheet", &[r#""Ann","ann@example.com"]]"#]),
    ("Get an email when a run fails", &["Order failed with TIMEOUT"]),
];

/// The workflows that the page writes out. Each has a test below.
const WRITTEN_OUT: [&str; 3] = ["Forward contacts", "Reindex a document", "Export a report"];

fn written_out() -> Vec<Value> {
    code_blocks(&page(RECIPES), "yaml").into_iter().map(from_yaml).collect()
}

fn recipe(name: &str, api: &Receiver) -> Value {
    let definition = written_out().into_iter().find(|definition| definition["name"] == name);
    redirected(&definition.unwrap(), API, api)
}

/// Replaces a wait that is too long for a test.
fn shorten(definition: &mut Value, pointer: &str, written: &str, short: &str) {
    let wait = definition.pointer_mut(pointer).unwrap();
    assert_eq!(*wait, written);
    *wait = short.into();
}

async fn store_secret(api: &Api, name: &str) {
    api.put(&format!("/v1/secrets/{name}"), json!({ "value": SECRET })).await.ok();
}

#[tokio::test]
async fn each_recipes_commands_give_what_it_describes() {
    let (dev, terminal, recipes) = (Dev::start(&[]).await, Terminal::open(), page(RECIPES));
    let mut sections = recipes.split("\n## ");
    terminal.paste(&dev, &code_blocks(sections.next().unwrap(), "sh").concat()).await.ok();

    let mut expected = PRINTED.into_iter();
    for section in sections {
        let commands = code_blocks(section, "sh").concat();
        if !commands.is_empty() {
            let (heading, parts) = expected.next().expect("each recipe has a row in PRINTED");
            assert_eq!(section.lines().next(), Some(heading));
            assert_has(&terminal.paste(&dev, &commands).await.ok(), parts);
        }
    }
    assert_eq!(expected.next(), None);
}

#[test]
fn no_workflow_is_left_without_a_recipe_or_a_test() {
    let names: Vec<_> =
        written_out().into_iter().map(|definition| definition["name"].clone()).collect();
    assert_eq!(names, WRITTEN_OUT);
    let recipes = page(RECIPES);
    for file in fs::read_dir(repository("examples")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        assert!(recipes.contains(&format!("(../examples/{name})")), "{name} has no recipe");
    }
}

#[tokio::test]
async fn every_contact_is_forwarded_once_although_the_api_refuses_a_call() {
    let (fleet, api) = (Fleet::start().await, Receiver::scripted(vec![Answer::status(429)]));
    store_secret(&fleet.api, "API_KEY").await;
    let flow = deploy_without_warnings(&fleet.api, recipe("Forward contacts", &api)).await;
    for id in (0..7).chain(0..7) {
        flow.start(json!({ "eventId": id, "contact": { "id": id } })).await;
    }
    flow.await_runs("succeeded", 7).await;

    let calls = api.requests();
    assert_eq!((flow.runs().await.len(), calls.len()), (7, 8));
    assert_eq!(api.requests_to(&calls[0].path).len(), 2);
    for call in &calls {
        assert_eq!(call.path, format!("/contacts/{}", call.json()["id"]));
        assert_eq!(call.headers["authorization"], format!("Bearer {SECRET}"));
    }
}

#[tokio::test]
async fn only_the_last_of_a_burst_of_saves_is_indexed() {
    let (mut fleet, api) = (Fleet::start().await, Receiver::start());
    let mut definition = recipe("Reindex a document", &api);
    shorten(&mut definition, "/settings/debounce/for", "30s", "200ms");
    let flow = deploy_without_warnings(&fleet.api, definition).await;

    // With no worker, the first save cannot start before the last arrives, however slow the machine is.
    fleet.workers[0].terminate().await;
    for version in 1..=3 {
        flow.start(json!({ "id": "doc", "version": version })).await;
    }
    fleet.add_worker(&[]).await;
    flow.await_runs("cancelled", 2).await;
    flow.await_runs("succeeded", 1).await;
    let indexed: Vec<_> = api.requests_to("/index/doc").iter().map(Received::json).collect();
    assert_eq!(indexed, [json!({ "id": "doc", "version": 3 })]);
}

#[tokio::test]
async fn an_export_is_polled_until_it_is_done() {
    let replies = [
        json!({ "id": "e1" }),
        json!({ "status": "working" }),
        json!({ "status": "done", "downloadUrl": "https://files.example.com/e1" }),
    ];
    let api = Receiver::scripted(replies.map(|body| Answer::status(200).json(body)).into());
    let fleet = Fleet::start().await;
    let mut definition = recipe("Export a report", &api);
    shorten(&mut definition, "/steps/1/options/every", "30s", "10ms");
    let flow = deploy_without_warnings(&fleet.api, definition).await;

    let result = flow.call(json!({ "month": "2027-01" })).await;
    assert_eq!(result["output"], "https://files.example.com/e1", "{result}");
    assert_eq!(api.requests()[0].json(), json!({ "month": "2027-01" }));
    assert_eq!((api.count(), api.requests_to("/exports/e1").len()), (3, 2));
}

#[tokio::test]
async fn only_an_approved_refund_is_sent() {
    let (mail, stripe) = (MailServer::start().await, Receiver::start());
    let fleet = mail.serve(Fleet::builder()).start().await;
    store_secret(&fleet.api, "STRIPE_API_KEY").await;
    let definition = redirected(&example("refund-approval"), "https://api.stripe.com", &stripe);
    let flow = deploy_without_warnings(&fleet.api, definition).await;

    for (index, approved) in [false, true].into_iter().enumerate() {
        let run =
            flow.start(json!({ "payment_intent": format!("pi_{index}"), "amount": 700 })).await;
        flow.reached(&run, &["waiting"]).await;
        let email = eventually("the email", async || mail.messages().into_iter().nth(index)).await;
        let link = email["parts"]["text/plain"].as_str().unwrap().lines().next_back().unwrap();
        send(http().post(link).json(&json!({ "approved": approved }))).await.ok();
        flow.reached(&run, &["succeeded"]).await;
    }
    let refunds: Vec<_> = stripe.requests().iter().map(Received::text).collect();
    assert_eq!(refunds, ["payment_intent=pi_1&amount=700"]);
}

#[tokio::test]
async fn a_customers_second_event_waits_while_the_first_is_retried() {
    let (fleet, app) = (Fleet::start().await, Receiver::scripted(vec![Answer::status(503)]));
    store_secret(&fleet.api, "STRIPE_WEBHOOK_SECRET").await;
    store_secret(&fleet.api, "APP_API_KEY").await;
    let mut definition = redirected(&example("subscription-sync"), "https://app.example.com", &app);
    shorten(&mut definition, "/steps/0/branches/0/steps/0/retry/backoff", "5s", "500ms");
    let flow = deploy_without_warnings(&fleet.api, definition).await;

    for status in ["past_due", "active"] {
        let subscription = json!({ "id": "sub_1", "customer": "cus_1", "status": status });
        let event = json!({
            "id": status, "type": "customer.subscription.updated", "created": 1,
            "data": { "object": subscription },
        });
        let now = jiff::Timestamp::now().as_second();
        let mac = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes()).unwrap();
        let signature =
            hex::encode(mac.chain_update(format!("{now}.{event}")).finalize().into_bytes());
        let request = http().post(flow.created["trigger"]["url"].as_str().unwrap()).json(&event);
        send(request.header("stripe-signature", format!("t={now},v1={signature}"))).await.ok();
    }
    flow.await_runs("succeeded", 2).await;
    let statuses: Vec<_> = app.requests().iter().map(|call| call.json()["status"].take()).collect();
    assert_eq!(statuses, ["past_due", "past_due", "active"]);
}

#[tokio::test]
async fn the_digest_lists_only_the_quiet_pull_requests() {
    let pulls = json!([
        { "title": "Quiet", "html_url": "URL", "updated_at": "2027-01-05T08:00:00Z" },
        { "title": "Busy", "html_url": "URL", "updated_at": "2027-01-07T08:00:00Z" },
    ]);
    let github = Receiver::answering(move |_| Answer::status(200).json(pulls.clone()));
    let mail = MailServer::start().await;
    let fleet = mail.serve(Fleet::builder()).start().await;
    store_secret(&fleet.api, "GITHUB_TOKEN").await;
    // It stays a draft, so that its real schedule sends nothing.
    let definition = redirected(&example("review-digest"), "https://api.github.com", &github);
    let flow = fleet.api.create(definition).await;

    let tick = json!({ "mode": "live", "payload": { "scheduledAt": "2027-01-08T09:00:00Z" } });
    assert_eq!(flow.post("/test", tick).await.ok()["status"], "succeeded");
    let email = mail.await_message().await;
    let lines: Vec<_> = email["parts"]["text/plain"].as_str().unwrap().lines().collect();
    assert_eq!(lines, ["Quiet (3 days)", "URL"]);
}

#[tokio::test]
async fn a_failed_run_is_reported_by_email() {
    let mail = MailServer::start().await;
    let fleet = mail.serve(Fleet::builder()).start().await;
    deploy_without_warnings(&fleet.api, example("failure-alert")).await;
    let order = fleet.api.deploy(example("order")).await;

    let failed = order.call(json!({ "id": "an order without items" })).await;
    let email = mail.await_message().await;
    assert_eq!(email["headers"]["subject"], "Order failed with REFERENCE_MISSING");
    assert_has(
        email["parts"]["text/plain"].as_str().unwrap(),
        &[failed["runId"].as_str().unwrap()],
    );
}
