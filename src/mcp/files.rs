//! `--files`: the contents of a file under one directory, sent along with its path.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flumen_model::limits::{self, Limits};
use flumen_model::protocol::{Error, Result, arguments};
use flumen_model::workflow::Object;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;
use serde_json::Value;

pub struct Files {
    root: PathBuf,
    directory: OwnedFd,
}

impl Files {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || -> io::Result<Self> {
            let root = path.canonicalize()?;
            let flags = OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
            Ok(Self { directory: nix::fcntl::open(&root, flags, Mode::empty())?, root })
        };
        open().with_context(|| format!("Cannot open the directory {} (--files)", path.display()))
    }

    /// Adds `data` to a call that has a `filePath` and none of its own.
    pub fn attach(&self, arguments: &mut Object) -> Result<()> {
        let has_data =
            arguments.get("data").and_then(Value::as_str).is_some_and(|data| !data.is_empty());
        let Some(path) = arguments.get("filePath").and_then(Value::as_str).filter(|_| !has_data)
        else {
            return Ok(());
        };
        let most = Limits::default().max_body;
        let mut bytes = Vec::new();
        let read = self
            .open_inside(path)
            .and_then(|file| file.take(most as u64 + 1).read_to_end(&mut bytes));
        // One message for every cause, so that a caller learns nothing of what lies outside.
        read.map_err(|_| {
            let (path, root) = (arguments::quote(path), self.root.display());
            let message = format!(
                "{path} is not a readable file under {root}, the only directory that can be read."
            );
            Error::invalid("filePath", message)
        })?;
        if bytes.len() > most {
            return Err(limits::exceeded("The file", "maxBody", format_args!("{most} bytes")));
        }
        arguments.shift_remove("encoding");
        let data = match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => text.trim_start_matches('\u{feff}').to_owned(),
            binary => {
                arguments.insert("encoding".into(), "base64".into());
                STANDARD.encode(binary.map_or_else(|error| error.into_bytes(), String::into_bytes))
            }
        };
        arguments.insert("data".into(), data.into());
        Ok(())
    }

    /// Walks the resolved path without following links, so one put there meanwhile leads nowhere.
    fn open_inside(&self, path: &str) -> io::Result<File> {
        let resolved = self.root.join(path).canonicalize()?;
        let inside = resolved.strip_prefix(&self.root).map_err(io::Error::other)?;
        // Without O_NONBLOCK, opening a named pipe would wait for a writer.
        let flags = OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let descend = |parent: OwnedFd, name| openat(&parent, name, flags, Mode::empty());
        let file = File::from(inside.iter().try_fold(self.directory.try_clone()?, descend)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::InvalidInput.into()) }
    }
}
