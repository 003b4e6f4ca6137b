//! The directory in which `flumen dev` keeps everything, and through which other commands find it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use flumen_store::{HistoryUrl, RedisUrl};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

/// The tenant that `flumen dev` makes.
pub const DEV_TENANT: &str = "dev";
/// Holds a `DevInfo` while `flumen dev` is ready.
pub const DEV_JSON: &str = "dev.json";
/// The private Redis's socket, or a link to it.
pub const REDIS_SOCKET: &str = "redis.sock";

#[derive(Args)]
pub struct DataDirArgument {
    /// Where `flumen dev` keeps its data [default: `flumen` in the user's data directory]
    #[arg(long, env = "FLUMEN_DATA_DIR", value_name = "DIR", global = true)]
    data_dir: Option<PathBuf>,
}

impl DataDirArgument {
    pub fn resolve(&self) -> Result<DataDir> {
        let path = self.data_dir.clone().or_else(|| Some(dirs::data_dir()?.join("flumen")));
        let path = path.context("This user has no home directory. Give --data-dir.")?;
        Ok(DataDir(std::path::absolute(path)?))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DevInfo {
    pub url: String,
    pub api_key: String,
}

#[derive(Clone)]
pub struct DataDir(PathBuf);

impl DataDir {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Makes the directory `name` inside, and this one if need be, for this user alone.
    pub fn make_directory(&self, name: &str) -> Result<PathBuf> {
        let path = self.join(name);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.with_context(|| format!("Cannot make {} (--data-dir)", path.display()))?;
        Ok(path)
    }

    /// `None` if there is no such file.
    pub fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some).with_context(|| self.cannot("read", name)),
        }
    }

    pub fn read_json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let parsed = self.read(name)?.map(|text| serde_json::from_str(&text));
        parsed.transpose().with_context(|| self.cannot("read", name))
    }

    /// Replaces a file in one step, with mode 0600.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let write = || {
            let mut file = NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(self.join(name))?;
            File::open(&self.0)?.sync_all()
        };
        write().with_context(|| self.cannot("write", name))
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.write(name, &format!("{}\n", serde_json::to_string_pretty(value)?))
    }

    /// Succeeds if there is no such file, too.
    pub fn remove(&self, name: &str) -> Result<()> {
        match fs::remove_file(self.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| self.cannot("remove", name)),
        }
    }

    /// Takes a lock that lasts while any process has the file open; `None` if another holds it.
    pub fn lock(&self, name: &str) -> Result<Option<File>> {
        let file = File::options().append(true).create(true).open(self.join(name));
        let file = file.with_context(|| self.cannot("open", name))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(anyhow!(error).context(self.cannot("lock", name))),
        }
    }

    /// The Redis of the `flumen dev` that runs here; `None` if none does.
    pub fn redis_url(&self) -> Option<RedisUrl> {
        let socket = self.join(REDIS_SOCKET).canonicalize().ok()?;
        UnixStream::connect(&socket).ok()?;
        let encode = |part: &std::ffi::OsStr| {
            format!("/{}", percent_encode(part.as_encoded_bytes(), NON_ALPHANUMERIC))
        };
        let path: String = socket.iter().skip(1).map(encode).collect();
        format!("redis+unix://{path}").parse().ok()
    }

    pub fn history_url(&self) -> HistoryUrl {
        HistoryUrl::Sqlite(self.join("history.sqlite"))
    }

    fn cannot(&self, verb: &str, name: &str) -> String {
        format!("Cannot {verb} {}", self.join(name).display())
    }
}
