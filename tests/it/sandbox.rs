//! The processes that run code: their limits, their confinement and their fairness.

use flumen_tests::*;

use crate::code::{deploy, module, step};

async fn deploy_timed(api: &Api, body: &str, timeout: &str) -> Flow {
    let mut step = step(&module(body));
    step["timeout"] = timeout.into();
    api.deploy_steps(json!([step])).await
}

#[tokio::test]
async fn runaway_code_fails_while_other_runs_go_on() {
    let fleet = Fleet::builder().env("FLUMEN_MAX_CODE_MEMORY", "32MiB").start().await;
    let neighbour = deploy(&fleet.tenant("neighbour").await, "body.n + 1").await;
    for (body, timeout, code) in [
        ("{ for (;;); }", "300ms", "TIMEOUT"),
        ("{ for (;;) try { await 0 } catch {} }", "300ms", "TIMEOUT"),
        ("/(a+)+$/.test('a'.repeat(99) + 'b')", "300ms", "TIMEOUT"),
        ("{ const all = []; for (;;) all.push(new Array(1e4).fill(0)) }", "60s", "OUT_OF_MEMORY"),
        ("{ try { new ArrayBuffer(1e9) } catch {} return 1 }", "60s", "OUT_OF_MEMORY"),
        ("new Array(4e9).join('')", "300ms", "TIMEOUT"),
    ] {
        let flow = deploy_timed(&fleet.api, body, timeout).await;
        let (runaway, other) =
            tokio::join!(flow.call(json!({})), neighbour.call(json!({ "n": 1 })));
        assert_eq!(runaway["error"]["code"], code, "{body}: {runaway}");
        assert_eq!(other["output"], 2, "{body}: {other}");
    }
}

#[tokio::test]
async fn code_that_is_slow_or_large_but_within_its_limits_succeeds_and_logs_once() {
    let fleet = Fleet::start().await;
    for work in ["for (let i = 0; i < 3e6; i++);", "new Uint8Array(64e6).fill(1);"] {
        let flow = deploy(&fleet.api, &format!("{{ console.log('once'); {work} return 1 }}")).await;
        let run = flow.run_with(json!({})).await;
        assert_eq!((&run["output"], &run["steps"][0]["logs"]), (&json!(1), &json!(["once"])));
    }
}

#[tokio::test]
async fn spinning_tenants_hold_up_no_short_call() {
    let fleet = Fleet::start().await;
    let mut spinning = Vec::new();
    for api in [fleet.api.clone(), fleet.tenant("loud").await] {
        let flow = deploy_timed(&api, "{ for (;;); }", "60s").await;
        for _ in 0..100 {
            flow.start(json!({})).await;
        }
        spinning.push(flow);
    }
    for api in [fleet.tenant("quiet").await, fleet.api.clone()] {
        assert_eq!(deploy(&api, "1").await.call(json!({})).await["output"], 1);
    }
    for flow in spinning {
        assert_eq!(flow.get("/stats").await.ok()["failed"], 0, "a spinning run ended first");
    }
}

#[tokio::test]
async fn time_in_the_queue_does_not_count() {
    let fleet = Fleet::builder().env("FLUMEN_SANDBOX_PROCESSES", 1).start().await;
    let body = "{ for (const end = Date.now() + 300; Date.now() < end; ); }";
    let flow = deploy_timed(&fleet.api, body, "2s").await;
    let mut runs = Vec::new();
    for _ in 0..8 {
        runs.push(flow.start(json!({})).await);
    }
    for run in runs {
        flow.reached(&run, &["succeeded"]).await;
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::process::Command;

    use nix::unistd::Pid;

    use super::*;

    fn children(worker: &Process) -> Vec<i32> {
        let parent = format!("\nPPid:\t{}\n", worker.pid());
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let pids = processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|pid| is_alive(*pid) && read(*pid, "status").contains(&parent)).collect()
    }

    fn read(pid: i32, file: &str) -> String {
        fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default()
    }

    fn is_alive(pid: i32) -> bool {
        let status = read(pid, "status");
        !status.is_empty() && !status.contains("(zombie)")
    }

    #[tokio::test]
    async fn a_process_is_confined_and_without_sharing_serves_one_tenant() {
        let fleet = Fleet::builder().env("FLUMEN_SANDBOX_SHARING", false).start().await;
        for api in [fleet.api.clone(), fleet.tenant("other").await] {
            assert_eq!(deploy(&api, "1").await.call(json!({})).await["output"], 1);
        }
        let children = children(&fleet.workers[0]);
        assert_eq!(children.len(), 2);
        for child in children {
            let status = read(child, "status");
            assert!(
                status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"),
                "{status}"
            );
            assert_eq!(read(child, "environ"), "");
            for open in fs::read_dir(format!("/proc/{child}/fd")).unwrap() {
                let target = fs::read_link(open.unwrap().path()).unwrap().display().to_string();
                assert!(target.starts_with("pipe:") || target == "/dev/null", "{target}");
            }
        }
    }

    #[tokio::test]
    async fn spinning_code_dies_with_its_worker() {
        let mut fleet = Fleet::builder().env("FLUMEN_SANDBOX_SHARING", false).start().await;
        deploy_timed(&fleet.api, "{ for (;;) new Array(4e9).join('') }", "60s")
            .await
            .start(json!({}))
            .await;
        let child = eventually("a child to have used 200 ms of CPU", async || {
            let user_ticks = |pid| read(pid, "stat").split(' ').nth(13)?.parse::<u32>().ok();
            children(&fleet.workers[0]).into_iter().find(|child| user_ticks(*child) > Some(20))
        })
        .await;
        fleet.workers[0].kill();
        until("the child to end", async || !is_alive(child)).await;
    }

    #[tokio::test]
    async fn a_killed_process_is_replaced_even_after_the_binary_was() {
        let fleet = Fleet::builder().workers(0).start().await;
        let directory = tempfile::tempdir_in(binary().parent().unwrap()).unwrap();
        let installed = directory.path().join("flumen");
        fs::hard_link(binary(), &installed).unwrap();
        let mut command = Command::new(&installed);
        let usual = fleet.command(&["worker", "--listen", "127.0.0.1:0"]);
        command.args(usual.get_args()).env_clear();
        command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let worker = Process::spawn("the worker", command);
        let definition = json!({ "name": "Probe" });
        until("the worker to join", async || {
            fleet.api.post(WORKFLOWS, definition.clone()).await.status < 300
        })
        .await;

        let flow = deploy(&fleet.api, "1").await;
        assert_eq!(flow.call(json!({})).await["output"], 1);
        fs::remove_file(&installed).unwrap();
        fs::write(&installed, "not a program").unwrap();
        let first = children(&worker);
        assert!(!first.is_empty());
        for child in first {
            nix::sys::signal::kill(Pid::from_raw(child), Signal::SIGKILL).unwrap();
        }
        assert_eq!(flow.call(json!({})).await["output"], 1);
    }
}
