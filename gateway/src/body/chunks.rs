//! A body's pieces as they arrive, under a deadline.

use std::time::Duration;

use actix_web::web::Payload;
use bytes::Bytes;
use flumen_model::protocol::{Error, ErrorCode, Result};
use futures::StreamExt;
use tokio::time::{Instant, timeout_at};

/// The deadline starts again after this many bytes, so that a large upload has more time.
const BYTES_PER_TIMEOUT: usize = 1 << 20;

pub(crate) struct Chunks {
    payload: Payload,
    /// Names the body in errors.
    subject: &'static str,
    timeout: Duration,
    deadline: Instant,
    bytes_since_restart: usize,
}

impl Chunks {
    pub fn new(payload: Payload, subject: &'static str, timeout: Duration) -> Self {
        let deadline = Instant::now() + timeout;
        Self { payload, subject, timeout, deadline, bytes_since_restart: 0 }
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let problem = match timeout_at(self.deadline, self.payload.next()).await {
            Ok(None) => return Ok(None),
            Ok(Some(Ok(chunk))) => {
                self.bytes_since_restart += chunk.len();
                if self.bytes_since_restart >= BYTES_PER_TIMEOUT {
                    self.restart_deadline();
                }
                return Ok(Some(chunk));
            }
            Ok(Some(Err(error))) => format!("did not arrive whole ({error})"),
            Err(_) => format!(
                "came too slowly, so nothing was done. Each MiB must arrive within \
                 FLUMEN_BODY_TIMEOUT ({:?})",
                self.timeout
            ),
        };
        Err(Error::new(ErrorCode::ValidationFailed, format!("{} {problem}.", self.subject)))
    }

    /// Call this after waiting for memory, which is not the sender's delay.
    pub fn restart_deadline(&mut self) {
        (self.deadline, self.bytes_since_restart) = (Instant::now() + self.timeout, 0);
    }
}
