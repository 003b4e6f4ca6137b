//! Connections whose tokens expire, against a real authorization server.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures::future::join_all;

use super::*;

const HOUR: u32 = 3_600;

async fn call_api(flow: &Flow, provider: &Provider, times: usize) {
    for result in
        join_all((0..times).map(|_| flow.call(json!({ "url": provider.0.url("/api") })))).await
    {
        succeeded(result);
    }
}

/// Returns the token endpoint, which issues `access-1`, `access-2` and so on.
async fn connect_to_numbered_tokens(fleet: &Fleet, api: &Receiver, seconds: u32) -> Receiver {
    let mut issued = 0;
    let endpoint = Receiver::answering(move |_| {
        issued += 1;
        let token = format!("access-{issued}");
        Answer::status(200)
            .json(json!({ "access_token": token, "expires_in": seconds.to_string() }))
    });
    let connection = json!({ "type": "oauth2", "origins": [api.url("")], "tokenUrl": endpoint.url("/"), "clientId": "a" });
    connect(&fleet.api, "api", connection).await;
    endpoint
}

fn tokens_sent_to(api: &Receiver) -> Vec<u32> {
    let number = |header: &str| header.strip_prefix("Bearer access-").unwrap().parse().unwrap();
    api.requests().iter().map(|request| number(request.header("authorization").unwrap())).collect()
}

#[tokio::test]
async fn the_fleet_gets_one_token_and_one_more_after_a_401() {
    let fleet = Fleet::builder().workers(3).env("FLUMEN_CONCURRENCY", 4).start().await;
    let (provider, flow) = (Provider::start(&fleet.api, HOUR).await, getter(&fleet.api).await);
    let connection = provider.connection_with_new_grant().await;
    connect(&fleet.api, "api", connection.clone()).await;
    for refreshes in 1..=3 {
        call_api(&flow, &provider, 30).await;
        assert_eq!((provider.count("token"), provider.count("refused")), (refreshes, 0));
        // A deployment script stores it again, with the refresh token that has been used up.
        connect(&fleet.api, "api", connection.clone()).await;
        provider.control("/revoke").await;
    }
    let shown = all_that_is_shown(&fleet, &flow).await;
    let tokens = provider.0.events("token");
    for token in tokens
        .iter()
        .flat_map(|it| [&it["access"], &it["refresh"]])
        .chain([&connection["clientSecret"]])
    {
        assert!(!shown.contains(token.as_str().unwrap()));
    }
}

#[tokio::test]
async fn a_call_with_an_outdated_token_still_gets_a_new_one_if_the_stored_one_is_revoked() {
    let (fleet, gate) = (Fleet::start().await, Gate::default());
    let rejection = || Answer::status(401);
    let answers =
        vec![rejection().held(&gate), rejection(), Answer::ok(), rejection(), Answer::ok()];
    let (receiver, flow) = (Receiver::scripted(answers), getter(&fleet.api).await);
    let _endpoint = connect_to_numbered_tokens(&fleet, &receiver, HOUR).await;
    let slow = flow.start(json!({ "url": receiver.url("/") })).await;
    receiver.await_requests(1).await;
    succeeded(flow.call(json!({ "url": receiver.url("/") })).await);

    gate.open();
    assert_eq!(flow.finished(&slow).await["status"], "succeeded");
    assert_eq!(tokens_sent_to(&receiver), [1, 1, 2, 2, 3]);
}

#[tokio::test]
async fn a_revoked_token_that_worked_only_for_another_worker_is_replaced_at_once() {
    let mut fleet = Fleet::start().await;
    let answers = [401, 200, 401, 200].map(Answer::status).into();
    let (receiver, flow) = (Receiver::scripted(answers), getter(&fleet.api).await);
    let _endpoint = connect_to_numbered_tokens(&fleet, &receiver, HOUR).await;
    succeeded(flow.call(json!({ "url": receiver.url("/") })).await);
    fleet.workers[0].terminate().await;
    fleet.add_worker(&[]).await;

    succeeded(flow.call(json!({ "url": receiver.url("/") })).await);
    assert_eq!(tokens_sent_to(&receiver), [1, 2, 2, 3]);
}

#[tokio::test]
async fn calls_that_are_rejected_during_a_refresh_all_get_the_new_token() {
    let (fleet, gate) = (Fleet::start().await, Gate::default());
    let receiver = Receiver::answering(|request| match request.header("authorization") {
        Some("Bearer access-1") => Answer::status(401),
        _ => Answer::ok(),
    });
    let flow = getter(&fleet.api).await;
    let endpoint = connect_to_numbered_tokens(&fleet, &receiver, HOUR).await;
    let token = |text: &str| Answer::status(200).json(json!({ "access_token": text }));
    let mut answers = [token("access-1"), token("access-2").held(&gate)].into_iter();
    endpoint.answer(move |_| answers.next().unwrap());
    let mut runs = Vec::new();
    for count in 1..=3 {
        runs.push(flow.start(json!({ "url": receiver.url("/") })).await);
        receiver.await_requests(count).await;
        endpoint.await_requests(2).await;
    }

    gate.open();
    for run in runs {
        assert_eq!(flow.finished(&run).await["status"], "succeeded");
    }
    assert_eq!(tokens_sent_to(&receiver), [1, 1, 1, 2, 2, 2]);
}

#[tokio::test]
async fn an_api_that_rejects_every_token_gets_only_one_more() {
    let fleet = Fleet::start().await;
    let (receiver, flow) = (Receiver::answering(|_| Answer::status(401)), getter(&fleet.api).await);
    let _endpoint = connect_to_numbered_tokens(&fleet, &receiver, HOUR).await;
    for _ in 0..2 {
        assert_failed(&flow.call(json!({ "url": receiver.url("/") })).await, "HTTP_STATUS", "401");
    }
    assert_eq!(tokens_sent_to(&receiver), [1, 2, 2]);
}

#[tokio::test]
async fn a_token_is_replaced_before_it_expires() {
    let fleet = Fleet::builder().workers(2).start().await;
    let receiver = Receiver::start();
    let endpoint = connect_to_numbered_tokens(&fleet, &receiver, 2).await;
    let flow = getter(&fleet.api).await;
    until("the third token to be used, though none was rejected", async || {
        succeeded(flow.call(json!({ "url": receiver.url("/") })).await);
        receiver.requests().last().unwrap().header("authorization") >= Some("Bearer access-3")
    })
    .await;
    assert!(
        endpoint
            .requests()
            .iter()
            .all(|request| request.text().contains("grant_type=client_credentials"))
    );
}

#[tokio::test]
async fn a_worker_killed_in_a_refresh_costs_the_grant_only_if_the_providers_answer_is_lost() {
    let mut fleet = Fleet::builder().env("FLUMEN_LEASE", "2s").start().await;
    let (provider, flow) = (Provider::start(&fleet.api, HOUR).await, getter(&fleet.api).await);
    connect(&fleet.api, "api", provider.connection_with_new_grant().await).await;
    let mut outcomes = Vec::new();
    for (hangs, moment) in [(1, "before"), (2, "after")] {
        provider.control("/revoke").await;
        provider.control(&format!("/hang?at={moment}")).await;
        let run = flow.start(json!({ "url": provider.0.url("/api") })).await;
        until("the refresh to begin", async || provider.count("hanging") == hangs).await;
        fleet.workers[0].restart().await;
        outcomes.push(flow.finished(&run).await);
    }
    assert_eq!(outcomes[0]["status"], "succeeded");
    assert_failed(&outcomes[1], "CONNECTION_EXPIRED", "new refresh token");
    assert_eq!(fleet.api.list("/v1/connections").await[0]["status"], "expired");
    let again = flow.call(json!({ "url": provider.0.url("/api") })).await;
    assert_failed(&again, "CONNECTION_EXPIRED", "invalid_grant");
    assert_eq!(provider.count("refused"), 1, "a grant that has ended is not tried again");

    connect(&fleet.api, "api", provider.connection_with_new_grant().await).await;
    succeeded(resume(&flow, &outcomes[1]).await);
}

#[tokio::test]
async fn a_rotated_refresh_token_is_stored_before_its_access_token_is_used() {
    let (mut fleet, never) = (Fleet::start().await, Gate::default());
    let (provider, flow) = (Provider::start(&fleet.api, HOUR).await, getter(&fleet.api).await);
    let slow_api = Receiver::scripted(vec![Answer::ok().held(&never)]);
    let mut connection = provider.connection_with_new_grant().await;
    connection["origins"] = json!([provider.0.url(""), slow_api.url("")]);
    connect(&fleet.api, "api", connection).await;

    flow.start(json!({ "url": slow_api.url("/") })).await;
    slow_api.await_requests(1).await;
    fleet.workers[0].restart().await;
    provider.control("/revoke").await;
    call_api(&flow, &provider, 1).await;
    assert_eq!((provider.count("token"), provider.count("refused")), (2, 0));
}

#[tokio::test]
async fn client_credentials_work_and_a_wrong_secret_or_address_says_so() {
    let fleet = Fleet::builder().env("FLUMEN_EGRESS_ALLOW", "127.0.0.1").start().await;
    let (provider, flow) = (Provider::start(&fleet.api, HOUR).await, getter(&fleet.api).await);
    for (field, value, says) in [
        ("clientSecret", "wrong".to_owned(), "invalid_client"),
        (
            "tokenUrl",
            provider.0.url("/token").replace("127.0.0.1", "127.0.0.2"),
            "not a public address",
        ),
    ] {
        let mut connection = provider.connection();
        connection[field] = value.into();
        connect(&fleet.api, "api", connection).await;
        assert_failed(
            &flow.call(json!({ "url": provider.0.url("/api") })).await,
            "CONNECTION_UNAVAILABLE",
            says,
        );
    }
    connect(&fleet.api, "api", provider.connection()).await;
    call_api(&flow, &provider, 3).await;
    assert_eq!(provider.0.events("token")[0]["grant"], "client_credentials");
}

#[tokio::test]
async fn a_service_account_signs_its_request_for_a_token() {
    let (fleet, directory) = (Fleet::start().await, tempfile::tempdir().unwrap());
    let openssl = async |arguments: &str| {
        let mut command = std::process::Command::new("openssl");
        command.current_dir(&directory).args(arguments.split(' '));
        run(command).await.ok()
    };
    openssl("genpkey -quiet -algorithm RSA -out key.pem").await;
    let google = Receiver::answering(|_| {
        Answer::status(200).json(json!({ "access_token": "ya29.token", "expires_in": 3599 }))
    });
    let pem = std::fs::read_to_string(directory.path().join("key.pem")).unwrap();
    let key = json!({ "client_email": "bot@example.com", "private_key": pem, "token_uri": google.url("/token") });
    connect(&fleet.api, "api", json!({ "type": "service-account", "key": key, "scopes": ["a", "b"], "origins": [google.url("")] })).await;
    succeeded(getter(&fleet.api).await.call(json!({ "url": google.url("/api") })).await);
    assert_eq!(google.requests_to("/api")[0].header("authorization"), Some("Bearer ya29.token"));

    let form = google.requests_to("/token")[0].text();
    let (signed, signature) = form.split_once("assertion=").unwrap().1.rsplit_once('.').unwrap();
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.').unwrap().1).unwrap())
            .unwrap();
    assert_eq!(
        [&claims["iss"], &claims["scope"], &claims["aud"]],
        ["bot@example.com", "a b", &google.url("/token")]
    );
    std::fs::write(directory.path().join("signed"), signed).unwrap();
    std::fs::write(directory.path().join("signature"), URL_SAFE_NO_PAD.decode(signature).unwrap())
        .unwrap();
    assert_eq!(
        openssl("dgst -sha256 -prverify key.pem -signature signature signed").await.trim(),
        "Verified OK"
    );
}

#[tokio::test]
async fn a_person_connects_an_account_in_a_browser() {
    let fleet = Fleet::start().await;
    let provider = Provider::start(&fleet.api, HOUR).await;
    let mut connection = provider.connection();
    (connection["authorizeUrl"], connection["scopes"]) =
        (provider.0.url("/auth").into(), json!(["openid", "sheets"]));
    let mut browser = client("connect_account.mjs");
    browser.env("FLUMEN_URL", &fleet.api.url).env("FLUMEN_API_KEY", &fleet.api.key);
    browser.env("CONNECTION", connection.to_string());
    run(browser).await.ok();

    let options = json!({ "url": provider.0.url("/api"), "auth": { "connection": "sheets" } });
    let flow = fleet.api.deploy_steps(json!([step("call", "http", options)])).await;
    for _ in 0..2 {
        succeeded(flow.call(json!({})).await);
        provider.control("/revoke").await;
    }
    let grants: Vec<_> = provider.0.events("token").iter().map(|it| it["grant"].clone()).collect();
    assert_eq!(grants, ["authorization_code", "refresh_token"]);
}
