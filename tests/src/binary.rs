//! Finding the `flumen` binary, and running a command to its end.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::wait::DEADLINE;

/// `FLUMEN_BIN`, or the `flumen` that was built beside this executable.
pub fn binary() -> PathBuf {
    let built = || {
        let executable = env::current_exe().ok()?;
        let candidates = executable.ancestors().skip(1).take(2);
        candidates.map(|directory| directory.join("flumen")).find(|path| path.is_file())
    };
    let found = env::var_os("FLUMEN_BIN").map(PathBuf::from).or_else(built);
    found.expect("run `cargo build` first, or name the binary in FLUMEN_BIN")
}

/// `flumen ARGUMENTS`, with none of the developer's own settings.
pub fn flumen(arguments: &[&str]) -> Command {
    bare_command(&binary(), arguments)
}

pub(crate) fn bare_command(program: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

pub async fn run(command: Command) -> Output {
    let described = format!("{:?} {:?}", command.get_program(), command.get_args());
    let mut command = tokio::process::Command::from(command);
    let ended = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(DEADLINE * 3, ended)
        .await
        .unwrap_or_else(|_| panic!("{described} did not end"))
        .unwrap_or_else(|error| panic!("cannot start {described}: {error}"));
    Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Asserts success, and gives standard output, trimmed.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "the command failed:\n{}\n{}", self.stdout, self.stderr);
        self.stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).expect("standard output is JSON")
    }

    /// Asserts a failure that is no panic, and gives standard error.
    #[track_caller]
    pub fn refused(self) -> String {
        assert!(matches!(self.code, Some(1 | 2)), "expected a refusal: {self:?}");
        self.stderr
    }
}
