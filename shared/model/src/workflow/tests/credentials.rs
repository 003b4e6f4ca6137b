use super::*;
use crate::protocol::StepErrorCode;
use crate::workflow::credentials::{
    is_credential_header, literal_values, marker, redact, redact_input,
};

fn call(options: Value) -> Value {
    step("call", "http", with(options, "url", json!("https://example.com")))
}

fn start() -> Definition {
    let call = call(json!({
        "auth": { "username": "ada", "password": "private-1" },
        "headers": { "X-Api-Key": "private-2", "Accept": "text/plain" },
        "query": { "access_token": "private-3", "pageToken": "7" },
    }));
    try_create(json!({
        "name": "Test",
        "trigger": { "type": "webhook", "options": { "signature": { "scheme": "github", "secret": "private-4" } } },
        "steps": [router("r", always(), json!([call]), json!([]))],
        "settings": { "exposeToAgents": true },
    }))
    .unwrap()
}

fn as_read(definition: &Definition) -> Value {
    let mut definition = definition.clone();
    redact(&mut definition);
    json!(definition)
}

fn key(definition: &Definition) -> &str {
    definition.trigger.as_ref().unwrap().webhook().unwrap().key().unwrap()
}

#[test]
fn credentials_read_back_as_the_marker_and_are_listed() {
    let mut definition = start();
    let key = key(&definition).to_owned();
    assert!(
        ["private-1", "private-2", "private-3", "private-4", &key]
            .iter()
            .all(|text| literal_values(&definition).contains(&text.to_string()))
    );
    let credentials = redact(&mut definition);
    let paths = credentials.paths();
    assert_eq!(
        paths,
        [
            "trigger.options.key",
            "trigger.options.signature.secret",
            "steps[0].branches[0].steps[0].options.auth",
            "steps[0].branches[0].steps[0].options.headers.X-Api-Key",
            "steps[0].branches[0].steps[0].options.query.access_token",
        ]
    );
    let read = json!(definition);
    assert!(
        paths.iter().all(|path| FieldPath::parse(path).unwrap().find(&read) == Some(&marker()))
    );
    let shown = format!("{read} {credentials:?}");
    assert!(!shown.contains("private") && !shown.contains(&key), "{shown}");
}

#[test]
fn references_alone_stay_readable() {
    for (value, is_redacted) in [
        ("{{secrets.A}}", false),
        ("Bearer {{secrets.A}}", false),
        ("token {{steps.login.body.token}}", false),
        ("Bearer abc", true),
        ("abc {{secrets.A}}", true),
        ("{{secrets.A | default('abc')}}", true),
        ("{{'abc'}}", true),
    ] {
        let options = json!({ "headers": { "authorization": value }, "auth": { "username": "ada", "password": value } });
        let credentials = redact(&mut with_steps(json!([call(options)])));
        assert_eq!(credentials.paths().len(), if is_redacted { 3 } else { 1 }, "{value}");
    }
}

#[test]
fn header_names_that_carry_credentials() {
    for name in [
        "Authorization",
        "proxy-authorization",
        "Cookie",
        "x-api-key",
        "X-Auth-Token",
        "X-Functions-Key",
        "Stripe-Signature",
        "X-Hub-Signature-256",
    ] {
        assert!(is_credential_header(name), "{name}");
    }
    for name in [
        "Accept",
        "Content-Type",
        "Idempotency-Key",
        "X-Next-Page-Token",
        "X-Author",
        "X-GitHub-Event",
    ] {
        assert!(!is_credential_header(name), "{name}");
    }
}

#[test]
fn the_marker_keeps_the_stored_value_however_it_is_sent_back() {
    let stored = start();
    let read = as_read(&stored);
    let branch = &read["steps"][0]["branches"][0];
    let update = |options: Value| ("updateNode", json!({ "nodeId": "call", "options": options }));
    for (kind, arguments) in [
        update(branch["steps"][0]["options"].clone()),
        update(json!({ "auth": { "username": "ada", "password": marker() } })),
        update(
            json!({ "auth": marker().to_string(), "headers": { "X-Api-Key": marker().to_string(), "Accept": "text/plain" } }),
        ),
        ("updateNode", json!({ "nodeId": "r", "branches": read["steps"][0]["branches"] })),
        ("updateBranch", json!({ "nodeId": "r", "branchIndex": 0, "steps": branch["steps"] })),
        ("setTrigger", json!({ "type": "webhook", "options": read["trigger"]["options"] })),
    ] {
        let mut definition = stored.clone();
        edit(&mut definition, kind, arguments.clone()).unwrap();
        assert_eq!(definition, stored, "{arguments}");
    }
}

#[test]
fn the_marker_is_refused_where_nothing_is_stored() {
    let code = ErrorCode::RedactedValueWithoutStoredSecret;
    let update = |options: Value| json!({ "nodeId": "call", "options": options });
    for (kind, arguments, path) in [
        ("addNode", call(json!({ "auth": marker() })), "options.auth"),
        ("updateNode", update(json!({ "auth": { "bearer": marker() } })), "options.auth.bearer"),
        (
            "updateNode",
            update(json!({ "headers": { "Authorization": marker() } })),
            "options.headers.Authorization",
        ),
        ("updateNode", update(json!({ "json": { "leak": marker() } })), "options.json.leak"),
    ] {
        assert_refused(
            edit(&mut start(), kind, arguments).unwrap_err(),
            code,
            path,
            "none is stored",
        );
    }
    for (options, path) in [
        (json!({ "key": marker() }), "trigger.options.key"),
        (
            json!({ "signature": { "scheme": "stripe", "secret": marker() } }),
            "trigger.options.signature.secret",
        ),
    ] {
        let error = try_create(
            json!({ "name": "Test", "trigger": { "type": "webhook", "options": options } }),
        );
        assert_refused(error.unwrap_err(), code, path, "none is stored");
    }
}

#[test]
fn the_webhook_key_is_minted_once_and_kept_until_the_type_changes() {
    let mut definition = start();
    let first = key(&definition).to_owned();
    let chosen = json!({ "type": "webhook", "options": { "key": "chosen" } });
    assert!(!edit(&mut definition, "setTrigger", chosen.clone()).unwrap().minted_key);
    assert_eq!(key(&definition), first);
    assert!(!edit(&mut definition, "setTrigger", json!({ "type": "input" })).unwrap().minted_key);
    assert!(edit(&mut definition, "setTrigger", chosen).unwrap().minted_key);
    assert!(![first.as_str(), "chosen"].contains(&key(&definition)));
}

#[test]
fn imported_credentials_arrive_unset_and_nothing_is_sent_without_them() {
    let mut from_api = with(with(as_read(&start()), "id", json!("1")), "revision", json!(3));
    from_api["trigger"]["url"] = json!("https://example.com/v1/hooks/1");
    for document in [export(&start()), export(&start()).to_string().into(), from_api] {
        let (mut definition, edited) =
            create(import(document, Some("New".into()), &LIMITS).unwrap(), &LIMITS).unwrap();
        assert!(
            edited.minted_key && definition.name == "New" && !definition.settings.expose_to_agents
        );

        let options = json!(definition.find("call").unwrap().options);
        edit(&mut definition, "updateNode", json!({ "nodeId": "call", "options": options }))
            .unwrap();
        let codes: Vec<_> =
            warnings_of(&definition, None).iter().map(|warning| warning.code).collect();
        assert_eq!(codes, [WarningCode::MissingSecret; 4]);
        let template = definition.find("call").unwrap().options_template().unwrap();
        assert_eq!(
            failure(template.render(&TestRun(json!({})))).code,
            StepErrorCode::MissingSecret
        );
    }
}

#[test]
fn a_wrong_document_is_refused_with_its_path() {
    for (document, path, words) in [
        (
            json!({ "formatVersion": 2, "name": "A" }),
            "document.formatVersion",
            "only formatVersion 1",
        ),
        (json!({ "name": "A", "nodes": [] }), "document.nodes", "not a known key"),
        (
            json!({ "name": "A", "steps": [{ "type": "http" }] }),
            "document.steps[0].options.url",
            "required",
        ),
        (json!([]), "document", "an object"),
    ] {
        assert_refused(
            import(document, None, &LIMITS).unwrap_err(),
            ErrorCode::ValidationFailed,
            path,
            words,
        );
    }
}

#[test]
fn a_duplicate_keeps_step_credentials_but_not_the_key_or_the_exposure() {
    let original = start();
    let (copy, edited) = create(duplicate(&original, None), &LIMITS).unwrap();
    assert_eq!((copy.name.as_str(), &copy.steps), ("Test (copy)", &original.steps));
    assert!(edited.minted_key && key(&copy) != key(&original) && !copy.settings.expose_to_agents);
}

#[test]
fn a_recorded_input_gives_up_each_form_of_its_credentials() {
    let mut input = json!({
        "auth": { "username": "ada", "password": "pw" },
        "headers": { "Authorization": "Bearer abc", "Accept": "text/plain" },
    });
    assert_eq!(redact_input(StepType::Http, &mut input), ["YWRhOnB3", "pw", "Bearer abc", "abc"]);
    assert_eq!(
        input,
        json!({ "auth": marker(), "headers": { "Authorization": marker(), "Accept": "text/plain" } })
    );
}
