//! One child process, as the worker sees it. Dropping it kills the child.

use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::wire::{self, Request, Setup};

/// Generous, because a low-priority process on a busy machine starts slowly.
const START_WAIT: Duration = Duration::from_secs(30);

const EXIT_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Process {
    child: Child,
    requests: ChildStdin,
    replies: BufReader<ChildStdout>,
    buffer: Vec<u8>,
    longest_frame: usize,
}

impl Process {
    /// Returns once the child has confined itself.
    pub async fn start(setup: Setup) -> io::Result<Self> {
        let mut child = Command::new(executable()?)
            .arg0("flumen")
            .args(["sandbox", &serde_json::to_string(&setup)?])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()?;
        let mut process = Self {
            requests: child.stdin.take().expect("it was piped"),
            replies: BufReader::new(child.stdout.take().expect("it was piped")),
            child,
            buffer: Vec::new(),
            // This leaves room for one output of the largest size, its logs and a batch of other
            // replies.
            longest_frame: setup.max_output + 4 * wire::BATCH_BYTES,
        };
        match timeout(START_WAIT, process.receive()).await?? {
            [] => Ok(process),
            refusal => Err(io::Error::other(String::from_utf8_lossy(refusal))),
        }
    }

    /// Sends one frame of requests and returns the frame of replies.
    pub async fn exchange(
        &mut self,
        requests: impl IntoIterator<Item = Request<'_>>,
    ) -> io::Result<&[u8]> {
        wire::write_frame(&mut self.buffer, |frame| {
            requests.into_iter().for_each(|request| request.write(frame));
        });
        self.requests.write_all(&self.buffer).await?;
        self.receive().await
    }

    /// The exit status of a child that stopped answering, or `None` if it is still running.
    pub async fn exit_status(mut self) -> Option<ExitStatus> {
        timeout(EXIT_WAIT, self.child.wait()).await.ok()?.ok()
    }

    async fn receive(&mut self) -> io::Result<&[u8]> {
        let length = self.replies.read_u32_le().await? as usize;
        if length > self.longest_frame {
            return Err(io::ErrorKind::InvalidData.into());
        }
        wire::recycle(&mut self.buffer);
        self.buffer.resize(length, 0);
        self.replies.read_exact(&mut self.buffer).await?;
        Ok(&self.buffer)
    }
}

fn executable() -> io::Result<PathBuf> {
    // This link leads to the running binary even after an upgrade has replaced its file.
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}
