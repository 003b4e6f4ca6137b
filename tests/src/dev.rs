//! `flumen dev` on a directory and a port of its own.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::api::Api;
use crate::binary::flumen;
use crate::port::Port;
use crate::process::Process;

/// It dereferences to its process, for signals and the log.
pub struct Dev {
    /// With the address and the key from `dev.json`.
    pub api: Api,
    pub data_dir: PathBuf,
    process: Process,
    _port: Port,
    _parent: TempDir,
}

impl Dev {
    pub async fn start(arguments: &[&str]) -> Self {
        Self::start_in("data", |command| _ = command.args(arguments)).await
    }

    /// `directory` is relative to a temporary one.
    pub async fn start_in(directory: &str, adjust: impl FnOnce(&mut Command)) -> Self {
        let (port, parent) = (Port::reserve(), TempDir::new().expect("a temporary directory"));
        let data_dir = parent.path().join(directory);
        let mut command = flumen(&["dev", "--listen", &port.address().to_string()]);
        adjust(command.arg("--data-dir").arg(&data_dir));
        let process = Process::spawn("flumen dev", command);
        let mut dev =
            Self { api: Api::new("", ""), data_dir, process, _port: port, _parent: parent };
        dev.ready(0).await;
        dev
    }

    /// Kills the process if it runs, and starts it again.
    pub async fn restart(&mut self) {
        let logged = self.log().len();
        self.process.respawn();
        self.ready(logged).await;
    }

    /// `flumen ARGUMENTS --data-dir DIR`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = flumen(arguments);
        command.arg("--data-dir").arg(&self.data_dir);
        command
    }

    async fn ready(&mut self, logged: usize) {
        self.process.logged_after(logged, "mcpServers").await;
        let info = std::fs::read(self.data_dir.join("dev.json")).expect("dev.json is written");
        let info: Value = serde_json::from_slice(&info).expect("dev.json is JSON");
        let text = |name: &str| info[name].as_str().expect("dev.json has url and apiKey");
        self.api = Api::new(text("url"), text("apiKey"));
    }
}

impl Deref for Dev {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Dev {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}
