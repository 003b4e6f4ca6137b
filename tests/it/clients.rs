//! Outside programs against a running fleet: MCP clients, the conformance runner and a fuzzer.

use std::process::Command;

use flumen_tests::*;
use futures::future::join_all;
use tempfile::TempDir;

/// The others need prompts, resources, logging, sessions or the runner's own fixture tools.
const SCENARIOS_FOR_STATELESS_TOOLS: [&str; 4] =
    ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"];

fn client_of(api: &Api, script: &str) -> Command {
    let mut command = client(script);
    command.env("FLUMEN_URL", &api.url).env("FLUMEN_API_KEY", &api.key);
    command
}

#[tokio::test]
async fn the_typescript_client_deploys_an_order_that_curl_runs() {
    let fleet = Fleet::builder().workers(2).start().await;
    let trigger = run(client_of(&fleet.api, "order.mjs")).await.json();
    let (url, key) =
        (trigger["url"].as_str().unwrap(), trigger["options"]["key"].as_str().unwrap());
    let order = json!({ "id": 7, "items": [{ "price": 30, "qty": 2 }, { "price": 25, "qty": 3 }] });
    let mut curl = tool("curl");
    curl.args(["--fail", &format!("{url}?wait=true"), "-H", &format!("x-api-key: {key}")]);
    curl.args(["-H", "content-type: application/json", "-d", &order.to_string()]);
    let answer = run(curl).await.json();
    assert_eq!(answer["output"], json!({ "id": 7, "total": 135, "tier": "priority" }));
}

async fn builds_and_pays_the_vip_bonus(script: &str) {
    let fleet = Fleet::builder().workers(2).start().await;
    for (name, xp) in [("rich", 150), ("poor", 50)] {
        let path = format!("/v1/members/{name}@example.com");
        fleet.api.put(&path, json!({ "fields": { "total_xp": xp } })).await.ok();
    }
    run(client_of(&fleet.api, script)).await.ok();
    assert_eq!(fleet.api.get("/v1/members/rich@example.com").await.ok()["fields"]["total_xp"], 160);
}

#[tokio::test]
async fn the_typescript_client_builds_and_pays_the_vip_bonus() {
    builds_and_pays_the_vip_bonus("vip_bonus.mjs").await;
}

#[tokio::test]
async fn the_python_client_builds_and_pays_the_vip_bonus() {
    builds_and_pays_the_vip_bonus("vip_bonus.py").await;
}

#[tokio::test]
async fn the_builder_passes_the_mcp_conformance_runner() {
    let port = Port::reserve();
    let origin = format!("http://{}", port.address());
    let fleet = Fleet::builder().workers(0).env("FLUMEN_PUBLIC_URL", &origin).start().await;
    let mut command = client_of(&fleet.api, "key_proxy.mjs");
    command.arg(port.number().to_string());
    let mut proxy = Process::spawn("the proxy that adds the key", command);
    proxy.ready_when(async || std::net::TcpStream::connect(port.address()).is_ok()).await;

    let reports = join_all(SCENARIOS_FOR_STATELESS_TOOLS.map(|scenario| {
        let mut runner = tool("conformance");
        runner.args(["server", "--url", &format!("{origin}{BUILDER_MCP}"), "--scenario", scenario]);
        run(runner)
    }));
    for report in reports.await.into_iter().map(Output::ok) {
        assert!(report.contains(" 0 failed") && !report.contains("Passed: 0/"), "{report}");
    }
}

/// A made-up `http` step could name any host, so none may ever run. One tenant's fuzzer writes
/// definitions and can neither deploy nor test them; the other's only runs the order example.
#[tokio::test]
async fn schemathesis_finds_no_server_error() {
    let fleet = Fleet::start().await;
    let draft = fleet.api.create(example("order")).await;
    let deployed = fleet.tenant("runner").await.deploy(example("order")).await;
    let run_id = deployed.start(json!({})).await;
    let running = "/(deploy|test|runs|retries|batches)|^/v1/(hooks|ingest|signals)";
    let spared = r"/mcp$";
    tokio::join!(
        fuzz(&draft, &run_id, vec!["--exclude-path-regex".into(), format!("{running}|{spared}")]),
        fuzz(&deployed, &run_id, vec!["--include-path-regex".into(), running.into()]),
    );
}

async fn fuzz(flow: &Flow, run_id: &str, selection: Vec<String>) {
    let directory = TempDir::new().unwrap();
    let mut fuzzer = tool("schemathesis");
    fuzzer.current_dir(&directory).arg("--config-file");
    fuzzer.arg(repository("tests/clients/schemathesis.toml"));
    fuzzer.args(["run", &format!("{}/openapi.json", flow.api.url), "--url", &flow.api.url]);
    fuzzer.args(selection).env("FLUMEN_API_KEY", &flow.api.key);
    fuzzer.env("WORKFLOW_ID", &flow.id).env("RUN_ID", run_id);
    let report = run(fuzzer).await.ok();
    assert!(report.contains("Tested: "), "{report}");
    // Had it lost its key or its workflow, the fuzzer would have seen only refusals.
    flow.get("").await.ok();
}

#[tokio::test]
async fn the_configuration_that_dev_prints_works_as_pasted() {
    let dev = Dev::start(&[]).await;
    let mut script = client("pasted_configuration.mjs");
    script.arg(dev.log().lines().find(|line| line.contains("mcpServers")).unwrap());
    assert!(run(script).await.ok().lines().any(|name| name == "Order"));
}
