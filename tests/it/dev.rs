//! `flumen dev` and the quick start.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use flumen_tests::*;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use tempfile::TempDir;

/// Runs the curl line in `printed` as a person would paste it.
async fn paste_curl_line(printed: &str) -> Value {
    let line = printed.lines().rfind(|line| line.trim().starts_with("curl ")).expect("a curl line");
    let mut shell = tool("sh");
    shell.args(["-c", line]);
    run(shell).await.json()
}

/// Redis holds this lock for as long as it lives.
fn redis_is_gone(data_dir: &Path) -> bool {
    File::open(data_dir.join("redis/lock")).unwrap().try_lock().is_ok()
}

fn dev_in(directory: &TempDir, listen: &str) -> Command {
    flumen(&["dev", "--listen", listen, "--data-dir", directory.path().to_str().unwrap()])
}

#[tokio::test]
async fn a_first_start_is_ready_to_use() {
    // Variables that were exported for a real fleet are left out of it.
    let elsewhere = [("FLUMEN_REDIS", "not a URL"), ("FLUMEN_SECRET_KEY", "not a key")];
    let dev = Dev::start_in("data", |command| _ = command.envs(elsewhere)).await;

    let answer = paste_curl_line(&dev.log()).await;
    assert_eq!(answer["output"], json!({ "id": "A-1", "total": 135, "tier": "priority" }));
    let samples = dev.api.list(WORKFLOWS).await;
    assert_eq!(samples.len(), fs::read_dir(repository("examples")).unwrap().count());
    for sample in samples {
        assert_eq!(sample["status"] == "deployed", sample["name"] == "Order", "{sample}");
    }
    for name in ["", "dev.json", "secrets.json", "redis", "redis.sock"] {
        let mode = fs::metadata(dev.data_dir.join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "others can reach {name:?}");
    }
    assert!(!dev.log().contains(&dev.api.key));
    dev.api.get("/v1/fleet").await.ok();
    assert_eq!(run(dev.command(&["tenant", "list", "--json"])).await.json()[0]["name"], "dev");
}

#[tokio::test]
async fn steps_reach_loopback_and_mail_lands_in_the_directory() {
    let (dev, receiver) = (Dev::start(&[]).await, Receiver::start());
    let steps = json!([
        { "type": "http", "options": { "method": "GET", "url": receiver.url("/") } },
        { "type": "email", "options": { "to": "a@example.com", "subject": "Hi", "text": "Paid" } },
    ]);
    let result = dev.api.deploy_steps(steps).await.call(json!({})).await;
    assert_eq!((&result["status"], receiver.count()), (&json!("succeeded"), 1), "{result}");
    let mail = fs::read_dir(dev.data_dir.join("mail")).unwrap().next().unwrap().unwrap();
    assert!(fs::read_to_string(mail.path()).unwrap().contains("Subject: Hi"));
}

#[tokio::test]
async fn a_restart_keeps_workflows_runs_and_keys() {
    let mut dev = Dev::start(&[]).await;
    let order = dev.api.deploy(example("order")).await;
    let workflows = dev.api.list(WORKFLOWS).await;
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGKILL] {
        let run = order.run_with(json!({ "id": 1, "items": [] })).await;
        assert_eq!(run["status"], "succeeded");
        dev.signal(signal);
        let status = dev.exited().await;
        if signal != Signal::SIGKILL {
            assert!(status.success(), "{signal}: {status}");
            assert!(redis_is_gone(&dev.data_dir) && !dev.data_dir.join("dev.json").exists());
        }
        dev.restart().await;
        assert_eq!(dev.api.key, order.api.key);
        assert_eq!(dev.api.list(WORKFLOWS).await, workflows);
        assert_eq!(order.run(run["id"].as_str().unwrap()).await, run);
    }
    assert_eq!(paste_curl_line(&dev.log()).await["output"]["total"], 135);
}

#[tokio::test]
async fn redis_outlasts_the_drain() {
    let (mut dev, gate) = (Dev::start(&[]).await, Gate::default());
    let held = Answer::ok().held(&gate);
    let receiver = Receiver::answering(move |_| held.clone());
    let pay =
        json!([{ "type": "http", "options": { "method": "POST", "url": receiver.url("/") } }]);
    let flow = dev.api.deploy_steps(pay).await;
    let id = flow.start(json!({})).await;
    receiver.await_requests(1).await;
    dev.signal(Signal::SIGINT);
    dev.logged_after(0, "draining").await;
    gate.open();
    assert!(dev.exited().await.success());
    dev.restart().await;
    assert_eq!(flow.finished(&id).await["status"], "succeeded");
    assert_eq!(receiver.count(), 1);
}

#[tokio::test]
async fn no_redis_is_left_after_sigkill_even_under_a_long_odd_path() {
    let mut dev = Dev::start_in(&format!("it's 100% #1?/{}", "long".repeat(40)), |_| ()).await;
    assert_eq!(run(dev.command(&["status", "--json"])).await.json()["redis"]["connected"], true);
    assert!(!redis_is_gone(&dev.data_dir));
    dev.kill();
    until("Redis to stop", async || redis_is_gone(&dev.data_dir)).await;
    assert!(run(dev.command(&["status"])).await.refused().contains("flumen dev"));
}

#[tokio::test]
async fn a_revoked_key_and_lost_data_are_made_again() {
    let mut dev = Dev::start(&[]).await;
    let samples = dev.api.list(WORKFLOWS).await;
    run(dev.command(&["key", "revoke", &dev.api.key])).await.ok();
    dev.restart().await;
    assert_eq!(dev.api.list(WORKFLOWS).await, samples);

    dev.terminate().await;
    fs::remove_dir_all(dev.data_dir.join("redis")).unwrap();
    dev.restart().await;
    assert_eq!(dev.api.list(WORKFLOWS).await.len(), samples.len());
    assert_eq!(paste_curl_line(&dev.log()).await["output"]["total"], 135);
}

#[tokio::test]
async fn a_held_directory_and_a_taken_port_are_named() {
    let dev = Dev::start(&[]).await;
    let held = run(dev.command(&["dev", "--listen", "127.0.0.1:0"])).await.refused();
    assert!(held.contains("Another `flumen dev`") && held.contains("--data-dir"), "{held}");
    let address = dev.api.url.trim_start_matches("http://");
    let taken = run(dev_in(&TempDir::new().unwrap(), address)).await.refused();
    assert!(taken.contains(address) && taken.contains("--listen"), "{taken}");
    assert!(dev.data_dir.join("dev.json").exists());
    dev.api.get(WORKFLOWS).await.ok();
}

#[tokio::test]
async fn it_says_how_to_install_redis_and_why_redis_failed() {
    let (data, programs) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let refusal = async || {
        let mut command = dev_in(&data, "127.0.0.1:0");
        command.env("PATH", programs.path());
        run(command).await.refused()
    };
    assert!(refusal().await.contains("apt-get install redis-server"));
    // A shell refuses Redis's options, as a broken server would.
    symlink("/bin/sh", programs.path().join("valkey-server")).unwrap();
    let failed = refusal().await;
    assert!(failed.contains("Redis stopped") && failed.contains("redis.log"), "{failed}");
}

/// Stops the `flumen dev` that the quick start leaves running.
struct Started(TempDir);

impl Drop for Started {
    fn drop(&mut self) {
        if let Ok(pid) = fs::read_to_string(self.0.path().join("quickstart/pid")) {
            _ = kill(Pid::from_raw(pid.trim().parse().unwrap()), Signal::SIGKILL);
        }
    }
}

#[tokio::test]
async fn the_quick_start_shows_an_answer_and_can_be_repeated() {
    let started = Started(TempDir::new().unwrap());
    for _ in 0..2 {
        let mut script = tool("bash");
        script.arg(repository("deploy/quickstart.sh")).args(["--listen", "127.0.0.1:0"]);
        script.arg("--data-dir").arg(started.0.path().join("data"));
        script.env("FLUMEN_BIN", binary()).env("CARGO_TARGET_DIR", started.0.path());
        let printed = run(script).await.ok();
        assert!(printed.contains(r#""total":135"#), "{printed}");
        assert_eq!(paste_curl_line(&printed).await["output"]["tier"], "priority");
    }
}
