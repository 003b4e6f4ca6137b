//! Giving the engine a claimed run, and a host that really does what the engine asks.

mod driver;
mod live_host;
mod plan;
mod store_effects;

use std::time::Duration;

use flumen_model::protocol::{ErrorCode, Result};

pub(crate) use self::driver::execute;
pub(crate) use self::live_host::{LiveHost, RunIdentity};
pub(crate) use self::plan::{LazyPlan, LoadedPlan};

const PAUSE_WHILE_UNAVAILABLE: Duration = Duration::from_millis(200);

/// Calls the store until it answers. A lost lease or a drain ends the wait from outside.
pub(crate) async fn retry_while_unavailable<T, Calling>(call: impl Fn() -> Calling) -> Result<T>
where
    Calling: Future<Output = Result<T>>,
{
    loop {
        match call().await {
            Err(error) if error.code == ErrorCode::Unavailable => {
                tokio::time::sleep(PAUSE_WHILE_UNAVAILABLE).await
            }
            result => return result,
        }
    }
}
