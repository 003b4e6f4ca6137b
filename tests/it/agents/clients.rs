//! The official MCP clients call workflows by name.

use std::process::Command;

use flumen_tests::*;

use super::{echo_step, expose, wait_step};

/// Runs a client's journey on a `dev` that has the workflows that it expects.
async fn journey(script: &str, connect: impl FnOnce(&Dev, &mut Command)) {
    let dev = Dev::start(&["--agents", "--sync-wait", "500ms"]).await;
    for kind in ["text", "json", "file"] {
        expose(&dev.api, &format!("Echo {kind}"), json!({ "inputType": kind }), echo_step()).await;
    }
    let slow = expose(&dev.api, "Slow", json!({}), wait_step()).await;
    let hidden = dev.api.deploy(example("order")).await;
    let mut command = client(script);
    command.env("HIDDEN_ID", &hidden.id).env("OWNER_KEY", &dev.api.key);
    command.env("SLOW_RUNS_URL", format!("{}{}", dev.api.url, slow.path("/runs")));
    connect(&dev, &mut command);
    run(command).await.ok();
    assert_eq!((slow.runs().await.len(), hidden.runs().await.len()), (1, 0));
}

#[tokio::test]
async fn the_typescript_client_over_stdio() {
    let files = tempfile::tempdir().unwrap();
    std::fs::write(files.path().join("notes.md"), "# Notes").unwrap();
    journey("agent_tools.mjs", |dev, command| {
        command.arg(binary()).args(["mcp", "--data-dir"]).arg(&dev.data_dir);
        command.arg("--files").arg(files.path());
    })
    .await;
}

#[tokio::test]
async fn the_python_client_over_http() {
    journey("agent_tools.py", |dev, command| {
        let token = std::fs::read_to_string(dev.data_dir.join("agent-token")).unwrap();
        command.env("FLUMEN_URL", &dev.api.url).env("FLUMEN_API_KEY", token);
    })
    .await;
}
