//! The README, the tutorial and the recipes do what they say. Their workflows and commands are read from the pages.

mod recipes;
mod tutorial;

use std::process::Command;
use std::{env, fs};

use flumen_tests::*;
use tempfile::TempDir;

fn page(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

fn code_blocks<'a>(text: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = text.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn from_yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The definition with its calls to `origin` sent to the receiver instead.
fn redirected(definition: &Value, origin: &str, receiver: &Receiver) -> Value {
    definition.to_string().replace(origin, &receiver.url("")).parse().unwrap()
}

async fn deploy_without_warnings(api: &Api, definition: Value) -> Flow {
    let flow = api.deploy(definition).await;
    assert_eq!(flow.post("/validate", json!({})).await.ok()["warnings"], json!([]));
    flow
}

async fn coins(api: &Api, email: &str) -> Value {
    api.get(&format!("/v1/members/{email}")).await.ok()["fields"]["total_coins"].take()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// A reader's terminal beside `flumen dev`. Variables and functions last from one block of commands to the next.
struct Terminal {
    directory: TempDir,
}

impl Terminal {
    const PRELUDE: &str = r#"
        flumen() { "$PROGRAM" "$@"; }
        trap '{ export -p; declare -f; } >.shell' EXIT
        source ./.shell
        set -aeo pipefail
    "#;

    fn open() -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join(".shell"), "").unwrap();
        Self { directory }
    }

    /// Stops at the first command that fails.
    async fn paste(&self, dev: &Dev, commands: &str) -> Output {
        let commands = commands.replace("http://127.0.0.1:7070", &dev.api.url);
        let mut shell = Command::new("bash");
        shell.arg("-c").arg(format!("{}\n{commands}", Self::PRELUDE));
        shell.current_dir(&self.directory).env_clear().env("PATH", env::var_os("PATH").unwrap());
        shell.env("PROGRAM", binary().canonicalize().unwrap());
        shell.env("FLUMEN_DATA_DIR", &dev.data_dir);
        run(shell).await
    }
}

#[tokio::test]
async fn the_readmes_workflow_welcomes_a_customer_once() {
    let readme = page("README.md");
    let workflows = code_blocks(&readme, "yaml");
    assert_eq!(workflows.len(), 1, "each workflow in the README needs a test");
    let (mail, crm) = (MailServer::start().await, Receiver::scripted(vec![Answer::status(503)]));
    let fleet = mail.serve(Fleet::builder()).start().await;
    let definition = redirected(&from_yaml(workflows[0]), "https://crm.example.com", &crm);
    let flow = deploy_without_warnings(&fleet.api, definition).await;

    let customer = json!({ "email": "ann@example.com" });
    let run = flow.start(customer.clone()).await;
    assert_eq!(flow.start(customer.clone()).await, run);
    // The run also waits between its two calls to the CRM, so its status alone does not say where it is.
    until("the run to reach its delay", async || {
        let run = flow.run(&run).await;
        run["status"] == "waiting" && run["steps"][2]["id"] == "delay"
    })
    .await;
    let calls = crm.requests();
    assert_eq!((calls.len(), calls[1].json()), (2, customer));
    assert_eq!(calls[0].headers["idempotency-key"], calls[1].headers["idempotency-key"]);
    assert!(mail.messages().is_empty());

    fleet.redis.age_waiting_run(&flow.id, &run, 72).await;
    flow.reached(&run, &["succeeded"]).await;
    assert_eq!(mail.await_message().await["recipients"], json!(["ann@example.com"]));
    assert_eq!(coins(&fleet.api, "ann@example.com").await, 100);
}

#[tokio::test]
async fn every_whole_workflow_in_the_manual_can_be_saved() {
    let fleet = Fleet::start().await;
    let mut saved = 0;
    for file in fs::read_dir(repository("docs")).unwrap() {
        let path = file.unwrap().path();
        if path.extension().is_none_or(|extension| extension != "md") {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        for block in code_blocks(&text, "json") {
            if block.starts_with("{\n  \"name\":") {
                let reply = fleet.api.post(WORKFLOWS, block.parse().unwrap()).await;
                assert_eq!(reply.status, 200, "{}: {}", path.display(), reply.text);
                saved += 1;
            }
        }
    }
    assert!(saved > 0);
}
