//! The outside programs that `tests/install.sh` installs.

use std::env;
use std::process::Command;

use crate::repository;

const INSTALLED: [&str; 3] =
    ["tests/.tools/node/bin", "tests/.tools/python/bin", "tests/node_modules/.bin"];

/// An installed program, such as `node`, `python3` or `schemathesis`.
pub fn tool(program: &str) -> Command {
    let is_installed = repository("tests/.tools/python").exists();
    assert!(is_installed, "this test needs outside clients; run tests/install.sh first");
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = INSTALLED.into_iter().map(repository).chain(env::split_paths(&inherited));
    let mut command = Command::new(program);
    command.env("PATH", env::join_paths(path).expect("no directory's name has a colon"));
    command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    command
}

/// A script in `tests/clients`, under Python or Node as its name says.
pub fn client(script: &str) -> Command {
    let mut command = tool(if script.ends_with(".py") { "python3" } else { "node" });
    command.arg(repository("tests/clients").join(script));
    command
}
