//! The protocol on the pipes. A frame is a length and that many bytes. The child opens with a frame
//! that is empty if it is confined, and otherwise says why not. After that, a frame of requests
//! is answered by a frame of replies to the first few or all of them.

use std::time::Duration;

use bytes::{Buf, BufMut};
use flumen_model::protocol::TenantId;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(super) type SourceId = [u8; 16];

pub(super) const HEADER: usize = size_of::<u32>();

/// The most requests in a frame.
pub(super) const BATCH_CALLS: usize = 128;

/// A frame takes no more requests, or replies, once it has this size.
pub(super) const BATCH_BYTES: usize = 256 << 10;

/// A shared process that cannot interrupt a call exits with this code plus the call's index in its
/// batch.
pub(super) const STUCK_EXIT: i32 = 120;

/// The child's argument, as JSON.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Setup {
    pub shared: bool,
    pub max_memory: usize,
    pub max_output: usize,
    pub max_depth: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Run,
    /// Compiles the source only. The output is `null`, or a message that says what is wrong.
    CheckSyntax,
}

pub(super) struct Request<'a> {
    pub action: Action,
    pub tenant: TenantId,
    pub source: SourceId,
    /// A run sends it only after the child has said that it lacks the source. A check always does.
    pub text: Option<&'a str>,
    pub inputs: &'a [u8],
    pub long_integers: bool,
    pub timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReplyKind {
    /// The body is the output, as JSON.
    Returned,
    /// The body is a `StepError`, as JSON.
    Failed,
    SourceUnknown,
    /// The call needs more time or memory than a shared process allows.
    NeedsDedicatedProcess,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cost {
    Light,
    Slow,
    /// It used so much memory that the process should be stopped to free it.
    HighMemory,
}

pub(super) struct Reply<'a> {
    pub kind: ReplyKind,
    pub cost: Cost,
    pub body: &'a [u8],
    /// A JSON list, or nothing.
    pub logs: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn write(&self, frame: &mut Vec<u8>) {
        frame.put_u8(self.action as u8);
        frame.put_u128_le(self.tenant.0.as_u128());
        frame.put_slice(&self.source);
        frame.put_u64_le(flumen_model::duration::millis(self.timeout));
        frame.put_u8(self.long_integers.into());
        frame.put_u8(self.text.is_some().into());
        put_blob(frame, self.text.unwrap_or_default().as_bytes());
        put_blob(frame, self.inputs);
    }

    pub fn read(frame: &mut &'a [u8]) -> Option<Self> {
        let action = frame.try_get_u8().ok()?;
        let action =
            [Action::Run, Action::CheckSyntax].into_iter().find(|known| *known as u8 == action)?;
        let tenant = TenantId(Uuid::from_u128(frame.try_get_u128_le().ok()?));
        let source = frame.try_get_u128_le().ok()?.to_le_bytes();
        let timeout = Duration::from_millis(frame.try_get_u64_le().ok()?);
        let long_integers = frame.try_get_u8().ok()? != 0;
        let has_text = frame.try_get_u8().ok()? != 0;
        let text = has_text.then_some(str::from_utf8(take_blob(frame)?).ok()?);
        let inputs = take_blob(frame)?;
        Some(Self { action, tenant, source, text, inputs, long_integers, timeout })
    }
}

impl<'a> Reply<'a> {
    pub fn write(&self, frame: &mut Vec<u8>) {
        frame.put_u8(self.kind as u8);
        frame.put_u8(self.cost as u8);
        put_blob(frame, self.body);
        put_blob(frame, self.logs);
    }

    pub fn read(frame: &mut &'a [u8]) -> Option<Self> {
        use {Cost::*, ReplyKind::*};
        let (kind, cost) = (frame.try_get_u8().ok()?, frame.try_get_u8().ok()?);
        Some(Self {
            kind: [Returned, Failed, SourceUnknown, NeedsDedicatedProcess]
                .into_iter()
                .find(|known| *known as u8 == kind)?,
            cost: [Light, Slow, HighMemory].into_iter().find(|known| *known as u8 == cost)?,
            body: take_blob(frame)?,
            logs: take_blob(frame)?,
        })
    }
}

/// Replaces what `buffer` holds with one frame.
pub(super) fn write_frame(buffer: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    recycle(buffer);
    buffer.put_u32_le(0);
    fill(buffer);
    let length = (buffer.len() - HEADER) as u32;
    buffer[..HEADER].copy_from_slice(&length.to_le_bytes());
}

/// Empties a buffer, and frees the extra capacity that a large frame left behind.
pub(super) fn recycle(buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.shrink_to(2 * BATCH_BYTES);
}

fn put_blob(frame: &mut Vec<u8>, blob: &[u8]) {
    frame.put_u32_le(blob.len() as u32);
    frame.put_slice(blob);
}

fn take_blob<'a>(frame: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = frame.try_get_u32_le().ok()?;
    frame.split_off(..length as usize)
}
