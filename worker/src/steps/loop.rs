//! `loop`: its steps once for each item, a few passes at a time.
//!
//! When a pass fails, no new step begins, but steps in flight end and are recorded.

use flumen_model::limits::describe_excess;
use flumen_model::protocol::{StepError, StepErrorCode};
use flumen_model::workflow::LoopOptions;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};

use crate::interpreter::{Call, Fault, Halt};

pub(super) async fn perform(call: &mut Call<'_>, options: Value) -> Result<Value, Fault> {
    let LoopOptions { items, concurrency } = call.decode(options)?;
    let most = call.execution.services.store.limits().max_loop_items;
    if items.len() > most {
        let message =
            describe_excess(&format!("A list of {} items", items.len()), "maxLoopItems", most);
        return Err(Fault::permanent(StepError::new(StepErrorCode::LimitExceeded, message)));
    }
    call.note_running();

    let (execution, step, abandoned) = (call.execution, call.step, call.frame.abandonment());
    let mut passes = (0..).zip(&items).map(|(index, item)| {
        let frame = call.frame.enter(&step.id, index, item, Some(&abandoned));
        async move {
            execution.run_steps(&step.body, &frame).await?;
            Ok((index as usize, execution.last_output(&step.body, &frame)))
        }
    });
    let (mut in_flight, mut counted) = (FuturesUnordered::new(), 0_usize);
    let (mut results, mut halt, mut missing_mock) = (vec![Value::Null; items.len()], None, None);
    loop {
        let most = (concurrency as usize).min(counted.max(1) + execution.strands.room());
        while halt.is_none()
            && in_flight.len() < most
            && let Some(pass) = passes.next()
        {
            in_flight.push(pass);
        }
        execution
            .strands
            .passes_changed(std::mem::replace(&mut counted, in_flight.len()), in_flight.len());
        match in_flight.next().await {
            None => break,
            Some(Ok((index, Ok(output)))) => results[index] = output,
            Some(Ok((_, Err(simulated)))) => missing_mock = Some(simulated),
            Some(Err(why)) => {
                abandoned.cancel();
                if matches!(halt, None | Some(Halt::Abandoned)) || matches!(why, Halt::LeaseLost) {
                    halt = Some(why);
                }
            }
        }
    }
    drop(passes);
    match (halt, missing_mock) {
        (Some(halt), _) => Err(halt.into()),
        (None, None) => Ok(json!({ "results": results })),
        (None, simulated) => {
            call.missing_mock = simulated;
            Ok(json!({}))
        }
    }
}
