//! `flumen agents`, and `flumen mcp` over stdio.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::{Command, Stdio};

use flumen_tests::*;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use super::{echo_step, expose};

struct Session {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Session {
    async fn open(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut session = Self { child, replies };
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        assert!(session.ask("initialize", hello).await["result"]["instructions"].is_string());
        session.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })).await;
        session
    }

    async fn write(&mut self, message: Value) {
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    /// Fails if anything but the reply is written to standard output.
    async fn ask(&mut self, method: &str, params: Value) -> Value {
        self.write(json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).await;
        let line = tokio::time::timeout(DEADLINE, self.replies.next_line()).await.unwrap();
        line.unwrap().unwrap().parse().unwrap()
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> ToolResult {
        let reply = self.ask("tools/call", json!({ "name": tool, "arguments": arguments })).await;
        let text = reply["result"]["content"][0]["text"].as_str().unwrap().to_owned();
        ToolResult {
            is_error: reply["result"]["isError"] == true,
            json: text.parse().unwrap(),
            text,
        }
    }
}

fn token(dev: &Dev) -> String {
    fs::read_to_string(dev.data_dir.join("agent-token")).unwrap()
}

async fn status_with(dev: &Dev, token: &str) -> u16 {
    dev.api.with_key(token).mcp(AGENTS_MCP).rpc("tools/list", json!({})).await.status
}

#[tokio::test]
async fn each_change_ends_the_old_token_and_a_running_session_carries_on() {
    let mut dev = Dev::start(&[]).await;
    expose(&dev.api, "Echo", json!({}), echo_step()).await;
    let mut session = Session::open(dev.command(&["mcp"])).await;
    let mut echo = async || session.call("echo", json!({ "text": "hi" })).await;
    assert!(echo().await.refused("AGENTS_DISABLED").to_string().contains("flumen agents enable"));

    run(dev.command(&["agents", "enable"])).await.ok();
    let first = token(&dev);
    let mode = fs::metadata(dev.data_dir.join("agent-token")).unwrap().permissions().mode();
    assert_eq!((mode & 0o777, hex::decode(&first).unwrap().len()), (0o600, 32));
    assert_eq!(echo().await.ok()["output"]["text"], "hi");
    let status = run(dev.command(&["agents", "status"])).await.ok();
    assert!(
        status.contains(&dev.api.url) && status.contains(&first[..4]) && !status.contains(&first)
    );
    let proxied = dev.api.with_key(&first).mcp(AGENTS_MCP).request("tools/list", json!({}));
    send(proxied.header("x-forwarded-for", "192.0.2.1")).await.refused(401, "UNAUTHORIZED");

    run(dev.command(&["agents", "rotate"])).await.ok();
    assert_eq!(status_with(&dev, &first).await, 401);
    echo().await.ok();

    let second = token(&dev);
    dev.terminate().await;
    assert!(echo().await.refused("UNAVAILABLE").to_string().contains("flumen dev --agents"));
    assert!(
        run(dev.command(&["agents", "rotate"])).await.refused().contains("flumen dev --agents")
    );
    dev.restart().await;
    assert_eq!(status_with(&dev, &second).await, 401);
    echo().await.ok();

    let third = token(&dev);
    run(dev.command(&["agents", "disable"])).await.ok();
    assert_eq!(status_with(&dev, &third).await, 401);
    echo().await.refused("AGENTS_DISABLED");
}

#[tokio::test]
async fn files_are_read_only_from_under_their_directory() {
    let dev = Dev::start(&["--agents"]).await;
    let flow = expose(&dev.api, "Read", json!({ "inputType": "file" }), echo_step()).await;
    let parent = tempfile::tempdir().unwrap();
    let (shared, private) = (parent.path().join("shared"), parent.path().join("shared.txt"));
    fs::create_dir(&shared).unwrap();
    fs::write(&private, "private").unwrap();
    fs::write(shared.join("dot.png"), b"\x89PNG").unwrap();
    symlink("dot.png", shared.join("alias.png")).unwrap();
    symlink(&private, shared.join("link.txt")).unwrap();
    symlink("..", shared.join("up")).unwrap();
    let mut session =
        Session::open(dev.command(&["mcp", "--files", shared.to_str().unwrap()])).await;

    for path in
        ["../shared.txt", private.to_str().unwrap(), "link.txt", "up/shared.txt", ".", "none"]
    {
        let refusal = session.call("read", json!({ "filePath": path })).await;
        assert_eq!(refusal.refused("VALIDATION_FAILED")["path"], "filePath", "{path}");
    }
    assert_eq!(flow.runs().await, [] as [Value; 0]);
    for path in ["alias.png", shared.join("dot.png").to_str().unwrap()] {
        let output = &session.call("read", json!({ "filePath": path })).await.ok()["output"];
        let file =
            [&output["data"], &output["encoding"], &output["contentType"], &output["filePath"]];
        assert_eq!(file, ["iVBORw==", "base64", "image/png", path]);
    }
    let direct = dev.api.mcp(AGENTS_MCP).call("read", json!({ "filePath": private })).await;
    assert_eq!(direct.ok()["output"]["data"], Value::Null, "the server opens no path");
}

#[tokio::test]
async fn what_connect_prints_starts_a_working_server() {
    let dev = Dev::start_in("it's data", |command| _ = command.arg("--agents")).await;
    for client in ["claude-code", "claude-desktop", "cursor", "vscode", "codex"] {
        let setup = run(dev.command(&["agents", "connect", client])).await.ok();
        assert!(!setup.contains(&token(&dev)));
        let mut command = Command::new("sh");
        match setup.parse::<Value>() {
            Err(_) => {
                command.args(["-c", &format!("exec {}", setup.split_once(" -- ").unwrap().1)])
            }
            Ok(file) => {
                let server =
                    &file[if client == "vscode" { "servers" } else { "mcpServers" }]["flumen"];
                command = Command::new(server["command"].as_str().unwrap());
                command.args(server["args"].as_array().unwrap().iter().flat_map(Value::as_str))
            }
        };
        Session::open(command).await.call("list_workflows", json!({})).await.ok();
    }

    let mut remote = flumen(&["mcp", "--builder"]);
    remote.env("FLUMEN_URL", &dev.api.url).env("FLUMEN_API_KEY", &dev.api.key);
    for command in [dev.command(&["mcp", "--builder"]), remote] {
        let listed = Session::open(command).await.ask("tools/list", json!({})).await;
        assert_eq!(listed["result"]["tools"].as_array().map(Vec::len), Some(27), "{listed}");
    }
}
