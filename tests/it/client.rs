//! The commands that talk to the REST API: `workflow`, `run`, `ingest` and `completions`.

use std::process::Command;

use flumen_tests::*;
use tempfile::TempDir;

/// Someone at a shell, with `FLUMEN_URL` and `FLUMEN_API_KEY` set and a directory of their own.
struct User {
    api: Api,
    directory: TempDir,
}

impl User {
    fn of(api: &Api) -> Self {
        Self { api: api.clone(), directory: TempDir::new().unwrap() }
    }

    fn write(&self, file: &str, content: impl ToString) {
        std::fs::write(self.directory.path().join(file), content.to_string()).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = flumen(&words.iter().map(String::as_str).collect::<Vec<_>>());
        command.env("FLUMEN_URL", &self.api.url).env("FLUMEN_API_KEY", &self.api.key);
        command.current_dir(&self.directory);
        command
    }

    async fn run(&self, line: &str) -> Output {
        run(self.command(line)).await
    }

    async fn apply(&self, document: &Value) -> Value {
        self.write("workflow.json", document);
        self.run("workflow apply workflow.json --deploy --json").await.json()
    }
}

/// Asserts the exit code of a bad result, and gives all that was printed.
#[track_caller]
fn bad(output: Output) -> String {
    assert_eq!(output.code, Some(3), "{output:?}");
    output.stdout + &output.stderr
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn payout(url: &str) -> Value {
    json!({
        "name": "Payout",
        "trigger": { "type": "webhook", "options": { "signature": { "scheme": "github", "secret": "signing-secret" } } },
        "steps": [
            { "id": "amount", "type": "set", "options": { "value": "{{trigger.body.amount}}" } },
            { "id": "pay", "type": "http", "options": { "method": "POST", "url": url, "auth": { "bearer": "bank-token" }, "json": { "amount": "{{steps.amount}}" } } },
        ],
    })
}

fn trades(ids: std::ops::Range<u32>) -> String {
    ids.fold("trade_id,email\n".into(), |file, id| format!("{file}{id},ann@example.com\n"))
}

#[tokio::test]
async fn apply_makes_one_revision_for_a_change_and_none_otherwise() {
    let fleet = Fleet::start().await;
    let user = User::of(&fleet.api);
    for name in ["order", "vip-bonus", "refund-approval", "review-digest", "subscription-sync"] {
        let mut document = example(name);
        document["settings"]["exposeToAgents"] = true.into();
        let (first, second) = (user.apply(&document).await, user.apply(&document).await);
        assert_eq!([&first["result"], &second["result"]], ["created", "unchanged"], "{name}");
        assert_eq!(first["settings"]["exposeToAgents"], true);
        for (form, file) in [("", "a.json"), ("--yaml", "a.yaml")] {
            let export = user.run(&format!("workflow export {} {form}", text(&first["id"]))).await;
            user.write(file, export.stdout);
            let again = user.run(&format!("workflow apply {file} --json")).await.json();
            assert_eq!(again["revision"], first["revision"], "{name} as {file}: {again}");
        }
    }
    assert_eq!(fleet.api.list(WORKFLOWS).await.len(), 5);

    let before = user.run("workflow get Order --json").await.json();
    user.write("new.yaml", "name: Orders\nsteps:\n- {type: set, options: {value: [no, 007]}}\n");
    let report = user.run("workflow apply new.yaml --to Order").await;
    assert_has(&report.stderr, &["TRIGGER_REQUIRED"]);
    assert_has(&report.ok(), &["updated", "Renamed", "Removed the trigger", "Removed step total"]);
    let after = user.run("workflow get Orders --json").await.json();
    assert_eq!(after["revision"], before["revision"].as_u64().unwrap() + 1);
    assert_eq!([&after["id"], &after["status"]], [&before["id"], &before["status"]]);
    assert_eq!(after["steps"][0]["options"]["value"], json!(["no", "007"]));
    assert_has(&user.run("workflow apply new.yaml").await.ok(), &["unchanged"]);
}

#[tokio::test]
async fn apply_keeps_credentials_and_shows_a_webhook_key_once() {
    let (fleet, bank) = (Fleet::start().await, Receiver::start());
    let user = User::of(&fleet.api);
    let created = user.apply(&payout(&bank.url("/old"))).await;
    let (id, hook_key) = (text(&created["id"]), text(&created["trigger"]["options"]["key"]));
    let mut export = user.run("workflow export Payout").await.json();
    assert!(!export.to_string().contains("bank-token"));

    export["steps"][1]["options"]["url"] = bank.url("/new").into();
    let updated = user.apply(&export).await;
    assert_eq!(updated["changes"], json!(["Changed step pay: options.url"]));
    assert!(!updated.to_string().contains(hook_key));
    let hook = format!("/v1/hooks/{id}?wait=true");
    fleet.api.with_key(hook_key).post(&hook, json!({ "amount": 5 })).await.ok();
    assert_eq!(bank.requests_to("/new")[0].header("authorization"), Some("Bearer bank-token"));

    // Elsewhere, the export's credentials arrive unset, and it is still safe to repeat.
    let elsewhere = User::of(&fleet.tenant("elsewhere").await);
    assert_eq!(elsewhere.apply(&export).await["warnings"][0]["code"], "MISSING_SECRET");
    assert_eq!(elsewhere.apply(&export).await["result"], "unchanged");
    let (path, body) = (format!("{WORKFLOWS}/{id}"), json!({ "document": export }));
    elsewhere.api.put(&path, body).await.refused(404, "NOT_FOUND");
    let stale = json!({ "document": export, "revision": 1 });
    fleet.api.put(&path, stale).await.refused(409, "VERSION_CONFLICT");

    // With its uid, a renamed step keeps its credential. Without, it is a new step.
    export["steps"][1]["id"] = "renamed".into();
    assert_eq!(user.apply(&export).await["changes"], json!(["Renamed step pay to renamed"]));
    (export["steps"][1]["id"], export["steps"][1]["uid"]) = ("other".into(), Value::Null);
    user.write("renamed.json", &export);
    let refusal = user.run("workflow apply renamed.json").await.refused();
    assert_has(&refusal, &["steps[1].options.auth", "REDACTED_VALUE_WITHOUT_STORED_SECRET"]);

    user.apply(&json!({ "name": "Payout", "trigger": { "type": "event-ingest" } })).await;
    user.write("hooked.yaml", "name: Payout\ntrigger: {type: webhook}");
    assert_has(&user.run("workflow apply hooked.yaml").await.ok(), &["shown only now: flw_"]);
    assert!(!user.run("workflow apply hooked.yaml").await.ok().contains("flw_"));
}

#[tokio::test]
async fn bad_input_is_refused_by_its_cause_and_changes_nothing() {
    let fleet = Fleet::start().await;
    let user = User::of(&fleet.api);
    let order = fleet.api.create(example("order")).await;
    let twin = fleet.api.create(json!({ "name": "Twin" })).await;
    fleet.api.create(json!({ "name": "Twin" })).await;
    user.write("order.json", example("order"));
    user.write("comma.json", "{\n\"name\": \"Order\",\n}");
    user.write(
        "bare.yaml",
        "name: Order\nsteps:\n- type: set\n  options:\n    value: {{run.id}}\n",
    );
    user.write("twice.yaml", "name: Order\nname: Other\n");
    user.write("typo.yaml", "name: Order\nsteps:\n- {type: delay, options: {fro: 1s}}\n");
    user.write("nameless.yaml", "steps: []");
    user.write("list.json", "[]");
    user.write("remark.json", "// Orders\n{}");
    user.write("spaced.yaml", "name: \"Order\u{a0}\"");
    user.write("empty.yaml", "");
    for (line, cause) in [
        ("workflow apply missing.json", "missing.json: Cannot open"),
        ("workflow apply order.json comma.json", "line 3"),
        ("workflow apply bare.yaml", "needs quotes"),
        ("workflow apply twice.yaml", "line 2"),
        ("workflow apply typo.yaml", "typo.yaml: steps[0].options.fro"),
        ("workflow apply nameless.yaml", "`name`"),
        ("workflow apply list.json", "not one workflow"),
        ("workflow apply remark.json", "JSON has no //"),
        ("workflow apply spaced.yaml", "only in its spaces"),
        ("workflow apply empty.yaml", "empty"),
        ("workflow apply order.json typo.yaml", "both name"),
        ("workflow get order", "no workflow named \"order\""),
        ("workflow get Twin", &twin.id),
        ("workflow deploy Order --revision 9", "VERSION_CONFLICT"),
        ("workflow test Order --payload [1]", "not an object"),
        ("workflow test Order --mock nowhere=1", "NODE_NOT_IN_WORKFLOW"),
        ("workflow list --api-key wrong", "FLUMEN_API_KEY"),
        ("workflow list --url localhost:7070", "http://"),
        ("run start Order", "flumen workflow deploy"),
        ("run get 12", "<RUN>"),
        (&format!("run watch {}", order.id), "NOT_FOUND"),
        ("ingest order.json -w Order", "event-ingest"),
    ] {
        assert_has(&user.run(line).await.refused(), &[cause]);
    }
    assert_eq!(order.get("").await.ok()["revision"], 1);
    assert_eq!(fleet.api.list(WORKFLOWS).await.len(), 3);

    let (closed, stranger) = (Port::reserve(), Receiver::answering(|_| Answer::status(404)));
    for (url, cause) in [
        (format!("http://{}", closed.address()), "Cannot reach"),
        (stranger.url(""), "not a gateway"),
    ] {
        assert_has(&user.run(&format!("workflow list --url {url}")).await.refused(), &[cause]);
    }
}

#[tokio::test]
async fn a_workflow_is_tested_dry_then_run_and_repaired() {
    let (fleet, bank) = (Fleet::start().await, Receiver::answering(|_| Answer::status(500)));
    let user = User::of(&fleet.api);
    let flow = fleet.api.create(payout(&bank.url("/pay"))).await;
    assert_eq!(user.run("workflow validate Payout").await.ok(), "No warnings.");
    user.write("event.yaml", "body: {amount: 5}");
    let dry = user.run("workflow test Payout --payload @event.yaml --mock amount=7").await.ok();
    assert_has(&dry, &["dry run", "mocked", "simulated", r#"{"amount":7}"#]);
    assert_eq!(bank.count(), 0);
    let live = bad(user.run("workflow test Payout --live --payload @event.yaml").await);
    assert_has(&live, &["step pay", "HTTP_STATUS"]);
    assert_eq!(bank.count(), 1);

    user.run("workflow deploy Payout").await.ok();
    let start = "run start Payout --payload @event.yaml --idempotency-key once";
    let failed = user.run(start).await.ok();
    assert_has(&bad(user.run(&format!("{start} --wait")).await), &[&failed, "HTTP_STATUS"]);
    assert_has(&bad(user.run(&format!("run watch {failed}")).await), &["amount", "Status: failed"]);
    assert_has(&user.run(&format!("run get {failed} --step pay")).await.ok(), &["Input", "/pay"]);
    assert_has(&bad(user.run(&format!("run cancel {failed}")).await), &["had failed"]);
    let stranger = User::of(&fleet.tenant("stranger").await);
    assert_has(&stranger.run(&format!("run get {failed}")).await.refused(), &["NOT_FOUND"]);

    bank.answer(|_| Answer::ok());
    assert_eq!(user.run(&format!("run retry {failed} --wait")).await.json()["status"], 200);
    let keys: Vec<_> =
        bank.requests().iter().map(|it| it.header("idempotency-key").map(String::from)).collect();
    assert!(keys.len() == 3 && keys[1] == keys[2], "a retry resumes by default: {keys:?}");
    let listed = user.run("run list Payout --status failed --limit 1 --json").await.json();
    assert_eq!(
        listed.as_array().unwrap().iter().map(|it| &it["id"]).collect::<Vec<_>>(),
        [&json!(failed)]
    );

    flow.post("/nodes", json!({ "type": "set", "options": { "value": "{{steps.gone}}" } }))
        .await
        .ok();
    assert_has(&bad(user.run("workflow validate Payout").await), &["REFERENCE_UNRESOLVABLE"]);
}

#[tokio::test]
async fn watching_lasts_until_the_run_ends() {
    let fleet = Fleet::start().await;
    let user = User::of(&fleet.api);
    let hold = json!({ "id": "hold", "type": "wait", "options": { "signal": "go" } });
    let flow = fleet.api.deploy_steps(json!([hold])).await;
    let (signalled, cancelled) = (flow.start(json!({})).await, flow.start(json!({})).await);
    let mut watch = Process::spawn("watch", user.command(&format!("run watch {signalled}")));
    watch.logged_after(0, "waiting").await;
    flow.post(&format!("/runs/{signalled}/signal"), json!({ "signal": "go", "data": 42 }))
        .await
        .ok();
    assert!(watch.exited().await.success());
    assert_has(&watch.log(), &["Output of hold: 42"]);

    user.run(&format!("run cancel {cancelled}")).await.ok();
    assert_has(&bad(user.run(&format!("run watch {cancelled}")).await), &["Status: cancelled"]);
}

#[tokio::test]
async fn a_file_is_ingested_once_and_its_faults_are_mended() {
    let fleet = Fleet::start().await;
    let flow = fleet.api.deploy(example("vip-bonus")).await;
    fleet
        .api
        .put("/v1/members/ann@example.com", json!({ "fields": { "total_xp": 150 } }))
        .await
        .ok();
    let user = User::of(&fleet.key(TENANT, "eventIngest").await);
    let ingest = format!("ingest trades.csv -w {} --wait", flow.id);
    user.write("trades.csv", trades(0..2) + "2,anne@example.com\n3\n");
    let by_name = user.run("ingest trades.csv -w 'VIP bonus'").await.refused();
    assert_has(&by_name, &["give the workflow's id"]);

    let first = bad(user.run(&ingest).await);
    assert_has(&first, &["Rejected line 5", "3 accepted, 0 duplicates", "2 succeeded, 1 failed"]);
    let second: Value =
        serde_json::from_str(&bad(user.run(&format!("{ingest} --json")).await)).unwrap();
    assert_eq!(
        [&second["accepted"], &second["duplicates"], &second["counts"]["failed"]],
        [0, 3, 1]
    );

    user.write("trades.csv", trades(0..4).replace("1,", "1.0,"));
    assert_has(&user.run(&format!("{ingest} --redo-failed")).await.refused(), &["--batch-id"]);
    let redo = format!("{ingest} --redo-failed --batch-id {}", text(&second["batchId"]));
    assert_has(&user.run(&redo).await.ok(), &["2 accepted (1 redone)", "4 succeeded, 0 failed"]);
    let ann = fleet.api.get("/v1/members/ann@example.com").await.ok();
    assert_eq!(ann["fields"]["total_xp"], 190);
}

#[tokio::test]
async fn an_upload_that_is_cut_short_resumes_without_a_repeat() {
    let mut fleet = Fleet::builder().env("FLUMEN_MAX_UPLOAD", "1MiB").start().await;
    let user = User::of(&fleet.api);
    let definition = json!({
        "name": "Slow",
        "trigger": { "type": "event-ingest" },
        "steps": [{ "type": "set", "options": { "value": "{{trigger.record.trade_id}}" } }],
        "settings": { "maxBacklog": 20 },
    });
    let flow = fleet.api.deploy(definition).await;
    flow.post("/pause", json!({})).await.ok();
    user.write("trades.csv", trades(0..30));
    let cut_short = user.run("ingest trades.csv -w Slow --retry-for 0s").await.refused();
    assert_has(&cut_short, &["20 records", "BACKLOG_FULL"]);

    let command = user.command("ingest trades.csv -w Slow --wait --retry-for 5m");
    let mut ingest = Process::spawn("ingest", command);
    ingest.logged_after(0, "Trying again").await;
    fleet.gateways[0].kill();
    ingest.logged_after(0, "broke").await;
    fleet.gateways[0].restart().await;
    flow.post("/resume", json!({})).await.ok();
    assert!(ingest.exited().await.success());
    assert_has(&ingest.log(), &["10 accepted, 20 duplicates", "30 succeeded"]);
    assert_eq!(flow.runs().await.len(), 30);

    user.write("huge.csv", "trade_id\n".repeat(2 << 20));
    assert_has(&user.run("ingest huge.csv -w Slow").await.refused(), &["maxUpload"]);
}

#[tokio::test]
async fn no_text_of_a_user_controls_the_terminal() {
    const SLY: &str = "a\u{1b}[2J\u{1b}]0;title\u{7}\u{9b}31m\u{7f}\u{85}\r\n\tb";
    let fleet = Fleet::start().await;
    let user = User::of(&fleet.api);
    let code = format!(
        "export const code = async () => {{\n\tconsole.log({0});\r\n\tthrow Error({0}); }};",
        json!(SLY)
    );
    let document = json!({
        "name": SLY,
        "description": SLY,
        "trigger": { "type": "event-ingest", "options": { "recordIdPath": "id" } },
        "steps": [
            { "id": "echo", "name": SLY, "type": "set", "options": { "value": SLY } },
            { "id": "fail", "type": "code", "options": { "sourceCode": { "code": code } } },
        ],
    });
    let id = user.apply(&document).await["id"].as_str().unwrap().to_owned();
    user.write("records.json", json!([{ "id": SLY }]));
    user.write("wrong.json", json!({ "name": SLY, SLY: 1 }));
    bad(user.run(&format!("ingest records.json -w {id} --wait")).await);
    let runs = user.run(&format!("run list {id} --json")).await.json();
    assert_eq!(runs[0]["recordId"], SLY);
    let run = text(&runs[0]["id"]);
    for line in [
        "workflow list".into(),
        "workflow list --json".into(),
        "workflow apply workflow.json".into(),
        "workflow apply wrong.json".into(),
        format!("workflow get {id}"),
        format!("workflow export {id} --yaml"),
        format!("workflow test {id}"),
        format!("run start {id} --wait"),
        format!("run list {id}"),
        format!("run get {run}"),
        format!("run get {run} --step fail"),
        format!("run watch {run}"),
        format!("ingest records.json -w {id} --batch-id '{SLY}' --wait"),
    ] {
        let Output { stdout, stderr, .. } = user.run(&line).await;
        let printed = stdout + &stderr;
        assert_has(&printed, &["[2J"]);
        assert!(
            !printed.contains(|it: char| it.is_control() && !"\n\t".contains(it)),
            "{printed:?}"
        );
    }
    user.write("export.yaml", user.run(&format!("workflow export {id} --yaml")).await.stdout);
    assert_has(&user.run("workflow apply export.yaml").await.ok(), &["unchanged"]);
}

#[tokio::test]
async fn without_a_url_the_commands_find_flumen_dev() {
    let mut dev = Dev::start(&[]).await;
    let payload = r#"{"body": {"id": 1, "items": [{"price": 45, "qty": 3}]}}"#;
    let order = dev.command(&["run", "start", "Order", "--wait", "--payload", payload]);
    assert_eq!(run(order).await.json()["total"], 135);
    assert_has(&run(dev.command(&["workflow", "list"])).await.ok(), &["NAME", "VIP bonus"]);
    dev.terminate().await;
    assert_has(&run(dev.command(&["workflow", "list"])).await.refused(), &["flumen dev"]);
}

#[tokio::test]
async fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&run(flumen(&["completions", shell])).await.ok(), &["apply", "redo-failed"]);
    }
}
