//! The state that all requests share. None of it needs to survive a restart.

use std::time::Duration;

use actix_web::web::Data;
use flumen_model::protocol::Result;
use flumen_store::Store;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::settings::Settings;

pub(crate) type State = Data<Gateway>;

pub(crate) struct Gateway {
    pub store: Store,
    pub settings: Settings,
    pub public_url: Url,
    pub metrics: Metrics,
    pub memory: Memory,
    /// Cancelled once the gateway has been told to stop.
    pub draining: CancellationToken,
}

impl Gateway {
    /// The public URL of `path`, which starts with a slash.
    pub fn url(&self, path: impl std::fmt::Display) -> String {
        format!("{}{path}", self.public_url.as_str().trim_end_matches('/'))
    }

    /// Calls `wait` with the longest time that a caller may wait. Returns `None` at once if the
    /// gateway is draining; the run continues, and the caller must poll for it.
    pub async fn wait_for<T, Waiting>(
        &self,
        wait: impl FnOnce(Duration) -> Waiting,
    ) -> Result<Option<T>>
    where
        Waiting: Future<Output = Result<Option<T>>>,
    {
        let waiting = self.draining.run_until_cancelled(wait(self.settings.sync_wait.0));
        waiting.await.unwrap_or(Ok(None))
    }
}
