//! A child process that keeps its log and never outlives the test.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use crate::wait::{eventually, until};

const LINES_SHOWN_ON_FAILURE: usize = 60;

pub struct Process {
    name: String,
    command: Command,
    /// Standard output and standard error, over every life of the process.
    log: NamedTempFile,
    life: Life,
}

impl Process {
    pub fn spawn(name: impl Into<String>, mut command: Command) -> Self {
        let log = tempfile::Builder::new().append(true).tempfile().expect("a log file");
        let writer = || log.as_file().try_clone().expect("a handle on the log");
        command.stdin(Stdio::null()).stdout(writer()).stderr(writer());
        Self { name: name.into(), life: Life::begin(&mut command), command, log }
    }

    pub fn pid(&self) -> u32 {
        self.life.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        assert!(self.life.exit.is_none(), "{} has ended, so its id is not ours", self.name);
        kill(Pid::from_raw(self.pid().cast_signed()), signal).expect("the process takes signals");
    }

    /// SIGKILL; returns once the process is gone.
    pub fn kill(&mut self) {
        self.life.end();
    }

    /// SIGTERM; returns once the process has drained and gone.
    pub async fn terminate(&mut self) -> ExitStatus {
        if self.exit_status().is_none() {
            self.signal(Signal::SIGTERM);
        }
        self.exited().await
    }

    pub async fn exited(&mut self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), async || self.exit_status()).await
    }

    /// `None` while it runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.life.child.try_wait().expect("the process is our child").map(|_| self.life.end())
    }

    /// Sets a variable for the lives that follow.
    pub fn set_env(&mut self, name: &str, value: &str) {
        self.command.env(name, value);
    }

    /// Kills the process if it runs, and runs the same command again.
    pub fn respawn(&mut self) {
        self.kill();
        self.life = Life::begin(&mut self.command);
    }

    /// Waits for `is_ready`, and fails at once if the process exits first.
    pub async fn ready_when(&mut self, mut is_ready: impl AsyncFnMut() -> bool) {
        until(&format!("{} to be ready", self.name), async || {
            if let Some(status) = self.exit_status() {
                panic!("{} ended before it was ready: {status}", self.name);
            }
            is_ready().await
        })
        .await;
    }

    /// Waits until `text` is in the log, past its first `offset` bytes.
    pub async fn logged_after(&mut self, offset: usize, text: &str) {
        let path = self.log.path().to_owned();
        self.ready_when(async || read_log(&path)[offset..].contains(text)).await;
    }

    pub fn log(&self) -> String {
        read_log(self.log.path())
    }
}

fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let last = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
            eprintln!("---- the log of {} ----\n{}", self.name, last.join("\n"));
        }
    }
}

struct Life {
    child: Child,
    /// Kills the child when the pipe from this process closes, as it does however we die.
    watchdog: Child,
    exit: Option<ExitStatus>,
}

impl Life {
    fn begin(command: &mut Command) -> Self {
        let child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -KILL "$0""#, &child.id().to_string()])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("a shell starts");
        Self { child, watchdog, exit: None }
    }

    fn end(&mut self) -> ExitStatus {
        *self.exit.get_or_insert_with(|| {
            // The watchdog goes first: once the child is reaped, its id may be another's.
            let end = |child: &mut Child| child.kill().and_then(|()| child.wait());
            end(&mut self.watchdog).and_then(|_| end(&mut self.child)).expect("both are children")
        })
    }
}
