//! `platform-action`: reads a member's field, or changes it exactly once.

use flumen_model::protocol::{self, ErrorCode};
use flumen_store::{Acted, Effect};
use serde_json::Value;

use crate::interpreter::{Call, Fault, patiently};

pub(super) async fn perform(call: &mut Call<'_>, options: Value) -> Result<Value, Fault> {
    let (options, execution) = (call.decode(options)?, call.execution);
    let tenant = execution.plan.workflow.tenant;
    act(call, |effect| execution.services.store.member_action(tenant, &options, effect)).await
}

/// A write whose answer was lost is sent again under a renewed lease, and finds its marker.
pub(super) async fn act<Acting>(
    call: &mut Call<'_>,
    send: impl Fn(Option<Effect>) -> Acting + Sync,
) -> Result<Value, Fault>
where
    Acting: Future<Output = protocol::Result<Acted>>,
{
    loop {
        let acted = if call.step.has_side_effect {
            let effect = call.begin_effect().await?;
            call.marked_effect = Some(effect.key.clone());
            send(Some(effect)).await
        } else {
            call.recall()?;
            patiently(|| send(None)).await
        };
        match acted {
            Ok(Acted::Done(output)) => return Ok(output),
            Ok(Acted::Failed(error)) => return Err(Fault::passing(error)),
            Ok(Acted::TooLate) | Err(protocol::Error { code: ErrorCode::Unavailable, .. }) => {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
}
