//! Lua scripts and their arguments.

use std::io::Write;
use std::sync::OnceLock;

use redis::{Arg, Cmd, RedisWrite, ToRedisArgs};
use uuid::Uuid;

/// What a script may do, which decides what happens when Redis is full and who must confirm it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    /// Writes and publishes nothing.
    Read,
    /// Takes in new data. Refused with `BACKLOG_FULL` when Redis is full.
    Write,
    /// Continues work that was already accepted, or frees memory. Runs even when Redis is full.
    Finish,
    /// Like `Finish`, but it does not wait for replicas, because losing the write does no harm.
    Hint,
}

/// One atomic operation. It must be safe to send twice.
pub(crate) struct Script {
    pub(super) access: Access,
    body: &'static str,
    text: OnceLock<Text>,
}

struct Text {
    source: String,
    hash: String,
}

impl Script {
    /// Use [`script!`], which finds the `body`.
    pub const fn new(access: Access, body: &'static str) -> Self {
        Self { access, body, text: OnceLock::new() }
    }

    /// The command that runs it: by its hash, or in full for a Redis that does not know it.
    ///
    /// Neither of its two keys ever exists. Cluster therefore redirects the call for as long as
    /// the slot is moving, and a script never sees half of its tag's keys.
    pub(super) fn command(&self, in_full: bool, prefix: &str, args: &Args) -> Cmd {
        let text = self.text.get_or_init(|| self.with_flags());
        let (name, script) = if in_full { ("EVAL", &text.source) } else { ("EVALSHA", &text.hash) };
        let bytes = 16 + script.len() + 2 * prefix.len() + args.bytes();
        let mut command = Cmd::with_capacity(5 + args.0.args_iter().len(), bytes);
        command.arg(name).arg(script).arg("2").arg(prefix).arg(&prefix[..prefix.len() - 1]);
        for arg in args.iter() {
            command.arg(arg);
        }
        command
    }

    fn with_flags(&self) -> Text {
        let flags = match self.access {
            Access::Read => " flags=no-writes",
            Access::Write => "",
            Access::Finish | Access::Hint => " flags=allow-oom",
        };
        let source = format!("#!lua{flags}\n{}", self.body);
        Text { hash: redis::Script::new(&source).get_hash().to_owned(), source }
    }
}

/// `script!(Read, "partition/read_run")` is the `&'static Script` for `partition/lua/read_run.lua`
/// with [`Access::Read`]. `build.rs` has joined it with the includes that it declares.
macro_rules! script {
    ($access:ident, $name:literal) => {{
        static SCRIPT: $crate::Script = $crate::Script::new(
            $crate::Access::$access,
            include_str!(concat!(env!("OUT_DIR"), "/trimmed/", $name, ".lua")),
        );
        &SCRIPT
    }};
}
pub(crate) use script;

/// A script's `ARGV`, in one buffer.
#[derive(Clone, Default)]
pub(crate) struct Args(Cmd);

impl Args {
    /// A list adds each of its items, and `None` adds nothing.
    pub fn push(&mut self, value: impl ToRedisArgs) -> &mut Self {
        self.0.arg(value);
        self
    }

    pub fn push_or_empty(&mut self, value: Option<impl ToRedisArgs>) -> &mut Self {
        match value {
            Some(value) => self.push(value),
            None => self.push(""),
        }
    }

    /// As text, without the allocation of `to_string`.
    pub fn push_id(&mut self, id: Uuid) -> &mut Self {
        self.push(&*id.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
    }

    /// Adds one argument, which is `prefix` and then the id.
    pub fn push_key(&mut self, prefix: &str, id: Uuid) -> &mut Self {
        let mut writer = self.0.writer_for_next_arg();
        // Writing to a buffer cannot fail.
        writer.write_all(prefix.as_bytes()).ok();
        writer.write_all(id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes()).ok();
        drop(writer);
        self
    }

    pub fn count(&self) -> usize {
        self.0.args_iter().len()
    }

    pub fn push_all(&mut self, other: &Self) {
        other.iter().for_each(|value| _ = self.push(value));
    }

    pub fn bytes(&self) -> usize {
        self.iter().map(<[u8]>::len).sum()
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.args_iter().filter_map(|arg| match arg {
            Arg::Simple(bytes) => Some(bytes),
            _ => None,
        })
    }
}

/// `args![a, b]` is an [`Args`] with each value pushed.
macro_rules! args {
    ($($value:expr),+ $(,)?) => {{
        let mut args = $crate::Args::default();
        $(args.push($value);)+
        args
    }};
}
pub(crate) use args;
