//! What every request shares. Nothing here would be missed after a restart.

use std::time::Duration;

use actix_web::web::Data;
use flumen_model::protocol::Result;
use flumen_store::Store;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::Settings;
use crate::metrics::Metrics;

pub(crate) type State = Data<Gateway>;

pub(crate) struct Gateway {
    pub store: Store,
    pub settings: Settings,
    pub public_url: Url,
    pub metrics: Metrics,
    /// Cancelled once the gateway has been told to stop.
    pub draining: CancellationToken,
}

impl Gateway {
    /// The public URL of `path`, which starts with a slash.
    pub fn url(&self, path: impl std::fmt::Display) -> String {
        format!("{}{path}", self.public_url.as_str().trim_end_matches('/'))
    }

    /// Gives `wait` the time that a caller may be kept. A draining gateway keeps nobody waiting:
    /// the run goes on, and `None` tells its caller to poll.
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
