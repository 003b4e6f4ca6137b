//! Settings, and how a gateway or a worker starts and stops.

use std::collections::BTreeSet;
use std::fs;

use flumen_tests::*;

const SECRET: &str = "hunter2";

/// Every subcommand that `flumen --help` lists.
async fn commands() -> Vec<String> {
    let help = run(flumen(&["--help"])).await.ok();
    let listed = help.split("\n\n").find_map(|section| section.strip_prefix("Commands:")).unwrap();
    let names = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(Into::into).collect()
}

#[tokio::test]
async fn a_wrong_setting_is_refused_by_name_and_no_secret_is_repeated() {
    let fleet = Fleet::builder().gateways(0).workers(0).env("FLUMEN_SMTP_FROM", "a@example.com");
    let fleet = fleet.start().await;
    for (role, variable, value, advice) in [
        ("gateway", "FLUMEN_REDIS", "http://:hunter2@localhost", "redis://"),
        ("gateway", "FLUMEN_SECRET_KEY", SECRET, "openssl rand"),
        ("gateway", "FLUMEN_OPERATOR_KEY", SECRET, "too short"),
        ("gateway", "FLUMEN_PUBLIC_URL", "https://me:hunter2@example.com", "https://"),
        ("gateway", "FLUMEN_SYNC_WAIT", "55", "a number and a unit"),
        ("gateway", "FLUMEN_PARTITIONS", "0", "1..=256"),
        ("gateway", "FLUMEN_MAX_BODY", "big", "--max-body"),
        ("worker", "FLUMEN_SMTP_URL", "mail://me:hunter2@localhost", "smtp"),
        ("worker", "FLUMEN_EGRESS_ALLOW", "127.0.0.0/33", "--egress-allow"),
        ("worker", "FLUMEN_CONCURRENCY", "0", "--concurrency"),
        ("worker", "FLUMEN_LEASE", "", "--lease"),
        ("worker", "FLUMEN_CONCURENCY", "5", "did you mean FLUMEN_CONCURRENCY"),
    ] {
        let mut command = fleet.command(&[role, "--listen", "127.0.0.1:0"]);
        command.env(variable, value);
        let refusal = run(command).await.refused();
        let is_clear = refusal.contains(variable) && refusal.contains(advice);
        assert!(is_clear && !refusal.contains(SECRET), "{variable}: {refusal}");
    }
    for role in ["gateway", "worker"] {
        for variable in ["FLUMEN_REDIS", "FLUMEN_SECRET_KEY"] {
            let mut command = fleet.command(&[role, "--listen", "127.0.0.1:0"]);
            command.env_remove(variable);
            assert!(run(command).await.refused().contains(variable));
        }
        let no_host = fleet.cli(&[role, "--listen", "7070"]).await.refused();
        assert!(no_host.contains("FLUMEN_LISTEN") && no_host.contains("HOST:PORT"), "{no_host}");
    }
}

#[tokio::test]
async fn the_manual_lists_every_setting_with_its_default() {
    let manual = fs::read_to_string(repository("docs/settings.md")).unwrap();
    let rows = manual.lines().filter(|line| line.starts_with("| `FLUMEN_"));
    let rows: Vec<Vec<_>> = rows.map(|row| row.split('|').map(str::trim).collect()).collect();
    let mut unseen: BTreeSet<_> = rows.iter().map(|row| row[1].trim_matches('`')).collect();
    for command in commands().await {
        let help = run(flumen(&[&command, "--help"])).await.ok();
        for entry in help.split("\n      --").skip(1) {
            let entry = entry.split_whitespace().collect::<Vec<_>>().join(" ");
            let flag = entry.split(' ').next().unwrap();
            let after = |label| Some(entry.split_once(label)?.1.split([']', '=']).next().unwrap());
            let Some(variable) = after("[env: ") else {
                assert!(!["gateway", "worker"].contains(&&*command), "--{flag} has no variable");
                continue;
            };
            assert_eq!(variable, format!("FLUMEN_{}", flag.to_uppercase().replace('-', "_")));
            let row = rows.iter().find(|row| row[1] == format!("`{variable}`"));
            let row = row.unwrap_or_else(|| panic!("docs/settings.md lacks {variable}"));
            if let Some(default) = after("] [default: ") {
                assert!(row[2].contains(&format!("`{default}`")), "{variable} is {default}");
            }
            unseen.remove(variable);
        }
    }
    assert_eq!(unseen, BTreeSet::new(), "no command has these settings");
}

#[tokio::test]
async fn help_shows_no_secret_from_the_environment() {
    let secrets = ["REDIS", "REDIS_PASSWORD", "SECRET_KEY", "OPERATOR_KEY", "SMTP_URL", "API_KEY"];
    for command in commands().await {
        let mut help = flumen(&[&command, "--help"]);
        help.envs(secrets.map(|name| (format!("FLUMEN_{name}"), SECRET)));
        assert!(!run(help).await.ok().contains(SECRET), "{command}");
    }
}

#[tokio::test]
async fn a_process_that_starts_before_redis_is_alive_then_ready() {
    let mut fleet = Fleet::start().await;
    fleet.redis.stop().await;
    for node in fleet.gateways.iter_mut().chain(&mut fleet.workers) {
        node.respawn();
    }
    let status = async |node: &Node, path| {
        let reply = http().get(format!("{}{path}", node.url)).send().await;
        reply.map_or(0, |reply| reply.status().as_u16())
    };
    for node in [&fleet.gateways[0], &fleet.workers[0]] {
        until("it to be alive", async || status(node, "/healthz").await == 200).await;
        assert_eq!(status(node, "/readyz").await, 503);
    }
    let refusal = Api::new(&fleet.api.url, &fleet.api.key).get(WORKFLOWS).await;
    assert!(refusal.header("retry-after").is_some());
    refusal.refused(503, "UNAVAILABLE");
    assert!(fleet.workers[0].terminate().await.success());

    fleet.redis.restart().await;
    until("it to be ready", async || status(&fleet.gateways[0], "/readyz").await == 200).await;
    fleet.api.get(WORKFLOWS).await.ok();
    assert!(fleet.gateways[0].terminate().await.success());
}

#[tokio::test]
async fn the_second_address_answers_probes_before_redis_does() {
    let mut fleet = Fleet::builder().gateways(0).workers(0).start().await;
    fleet.redis.stop().await;
    let probes = Port::reserve();
    let address = probes.address().to_string();
    let words = ["gateway", "--listen", "127.0.0.1:0", "--metrics-listen", &address];
    let _gateway = Process::spawn("gateway", fleet.command(&words));
    let answers = async |path| {
        let reply = http().get(format!("http://{address}{path}")).send().await;
        reply.is_ok_and(|reply| reply.status() == 200)
    };
    until("it to be alive", async || answers("/healthz").await).await;
    fleet.redis.restart().await;
    until("it to be ready", async || answers("/readyz").await).await;
}
