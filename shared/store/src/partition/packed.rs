//! Small runs that are stored as one string, and the groups of them that share a lease.
//! `lua/includes/packed.lua` and `lua/includes/groups.lua` describe both.

use std::fmt::Write;
use std::sync::Arc;

use parking_lot::Mutex;

/// A packed run is written whole at each commit, so both of these bound that work.
const MAX_BYTES: usize = 8 << 10;
const MAX_CHUNKS: usize = 16;

pub(super) fn fits(bytes: usize) -> bool {
    bytes <= MAX_BYTES
}

pub(super) fn new_run(meta: &str, head: &str, trigger: &str) -> String {
    ["route\n", meta, "\nhead\n", head, "\ntrigger\n", trigger].concat()
}

/// What a worker knows of a group that it holds.
pub(super) struct Group {
    pub commits: u64,
    /// For each member, `1` if it has ended and otherwise `0`.
    ended: Vec<u8>,
    /// False while a call with its commits is unanswered, and for good once Redis has refused one.
    pub takes_commits: bool,
}

impl Group {
    pub fn new(runs: usize) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { commits: 0, ended: vec![b'0'; runs], takes_commits: true }))
    }

    /// As Redis has it, or `None` once all the runs have ended.
    pub fn state(&self) -> Option<Vec<u8>> {
        let listed = self.ended.iter().rposition(|mark| *mark == b'1').map_or(0, |last| last + 1);
        let state = || [format!("{} ", self.commits).as_bytes(), &self.ended[..listed]].concat();
        self.ended.contains(&b'0').then(state)
    }

    pub fn note_end(&mut self, run: &PackedRun) {
        self.ended[run.place] = b'1';
    }
}

/// A run of a group, with all that it has recorded.
#[derive(Clone)]
pub(super) struct PackedRun {
    pub group: Arc<Mutex<Group>>,
    /// Among the group's members.
    pub place: usize,
    pub text: String,
    pub succeeded_at_ms: Option<u64>,
}

impl PackedRun {
    /// Returns `None` if the run has outgrown this form.
    pub fn with_chunk(mut self, chunk: Option<&(usize, String)>) -> Option<Self> {
        let Some((number, chunk)) = chunk else { return Some(self) };
        (*number <= MAX_CHUNKS && fits(self.text.len() + chunk.len())).then(|| {
            write!(self.text, "\n{number}\n{chunk}").ok();
            self
        })
    }

    /// `bytes` is what the run is charged for. The field `end` comes first, where scripts look.
    pub fn succeeded(self, now_ms: u64, order: u64, bytes: usize, result: &str) -> Option<Self> {
        let length = self.text.len() + result.len();
        fits(length).then(|| {
            let mut text = String::with_capacity(length + 80);
            write!(text, "end\nsucceeded {now_ms} {order} {bytes} \n").ok();
            text.extend([&self.text, "\nresult\n", result]);
            Self { text, succeeded_at_ms: Some(now_ms), ..self }
        })
    }
}
