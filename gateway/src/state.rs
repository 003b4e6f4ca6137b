//! What every request shares. Nothing here would be missed after a restart.

use actix_web::web::Data;
use flumen_shared::store::Store;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::Settings;

pub(crate) type State = Data<Gateway>;

pub(crate) struct Gateway {
    pub store: Store,
    pub settings: Settings,
    pub public_url: Url,
    /// Cancelled once the gateway has been told to stop.
    pub draining: CancellationToken,
}

impl Gateway {
    /// The public URL of `path`, which starts with a slash.
    pub fn url(&self, path: impl std::fmt::Display) -> String {
        format!("{}{path}", self.public_url.as_str().trim_end_matches('/'))
    }
}
