//! `http`: a request that carries the step's effect key.

use serde_json::Value;

use crate::interpreter::{Call, Fault};

pub(super) async fn perform(call: &mut Call<'_>, options: Value) -> Result<Value, Fault> {
    let options = call.decode(options)?;
    let attempt = super::begin_outbound(call).await?;
    call.execution.services.outbound.http(options, &attempt).await.map_err(Fault::Failed)
}
