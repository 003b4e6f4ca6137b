//! Outputs, attempts on blocks, and dry runs.

use flumen_model::protocol::{StepErrorCode, StepStatus};

use super::*;

fn output(steps: Value) -> Option<String> {
    Simulation::of(steps, json!({})).finish().output.map(|output| output.get().to_owned())
}

fn statuses(simulation: &Simulation) -> Vec<String> {
    simulation.steps().iter().map(|step| format!("{}:{}", step.id, step.status)).collect()
}

#[test]
fn the_output_is_the_last_value_before_a_stop_and_none_after_a_failure() {
    let stopping = each(
        "inner",
        json!(["a", "b"]),
        1,
        json!([set("second", "{{loop.item}}"), stop("end", "succeeded")]),
    );
    assert_eq!(output(json!([set("first", 1), stopping])).unwrap(), r#""a""#);
    assert_eq!(output(json!([each("outer", json!([1]), 1, json!([stopping]))])).unwrap(), r#""a""#);
    assert_eq!(output(json!([set("token", "t"), stop("end", "failed")])), None);
}

#[test]
fn a_block_is_tried_again_from_its_failed_step() {
    let body = json!([pay("first"), router("check", "1", 1, json!([pay("flaky")]), json!([]))]);
    let steps =
        json!([with(each("all", json!([1, 2]), 2, body), "retry", json!({ "attempts": 3 }))]);
    let mut simulation = Simulation::of(steps.clone(), json!({}))
        .failing("flaky", &[Fault::IsDown, Fault::TimesOut]);
    assert_eq!((simulation.error(), simulation.paid().len()), (None, 4));
    assert!(simulation.steps().iter().all(|step| step.status == StepStatus::Succeeded));

    let mut simulation =
        Simulation::of(steps.clone(), json!({})).failing("flaky", &[Fault::IsDown; 9]);
    assert_eq!(
        (simulation.error(), simulation.steps()[0].attempts),
        (Some(StepErrorCode::HttpStatus), 3)
    );

    let mut simulation = Simulation::of(steps, json!({})).failing("flaky", &[Fault::Refuses]);
    assert_eq!(
        (simulation.error(), simulation.steps()[0].attempts),
        (Some(StepErrorCode::HttpStatus), 1)
    );
}

#[test]
fn a_stop_in_one_pass_hides_no_failure_in_another() {
    let pause = json!({ "type": "code", "options": { "sourceCode": { "code": "" } } });
    let pass = json!([router(
        "which",
        "{{loop.item}}",
        0,
        json!([pay("pay")]),
        json!([pause, stop("end", "succeeded")])
    )]);
    for seed in 0..50 {
        let steps = definition(json!([each("all", json!([0, 1]), 2, pass.clone())]));
        let mut simulation =
            Simulation::new(steps, json!({}), World::new(seed)).failing("pay", &[Fault::Refuses]);
        let has_failed = simulation.error().is_some();
        assert_eq!(has_failed, !simulation.world().keys.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_long_input_is_stored_once() {
    let mut step = pay("pay");
    step["options"]["json"]["text"] = "{{trigger}}".into();
    let text = "x".repeat(1000);
    let mut simulation =
        Simulation::of(json!([with(step, "retry", json!({ "attempts": 3 }))]), json!(text))
            .failing("pay", &[Fault::IsDown]);
    simulation.finish();
    assert_eq!(simulation.world().chunks.concat().matches(&text).count(), 1);
    assert_eq!(simulation.steps()[0].input["json"]["text"], text);
}

#[test]
fn a_dry_run_skips_what_follows_a_decision_that_it_cannot_make() {
    let shipped = router(
        "shipped",
        "{{steps.get.body}}",
        true,
        json!([stop("done", "succeeded")]),
        json!([]),
    );
    let steps = json!([
        pay("get"),
        each("all", json!([1, 2]), 1, json!([shipped])),
        stop("fail", "failed")
    ]);
    let mut simulation = Simulation::of(steps, json!({})).dry_run();
    assert_eq!(simulation.error(), None);
    assert_eq!(
        statuses(&simulation),
        ["get:simulated", "all:succeeded", "shipped:skipped", "fail:skipped"]
    );
    let completeness = simulation.journal().completeness();
    assert_eq!((completeness.complete, completeness.needs_mocks), (false, vec!["get".into()]));
}

#[test]
fn a_dry_run_does_not_read_past_a_write_that_it_skipped() {
    let mut write = grant("write");
    write["options"]["value"] = "{{steps.get.body}}".into();
    let options = json!({ "action": "read", "member": { "id": "m" }, "field": "write" });
    let read = json!({ "id": "read", "type": "platform-action", "options": options });
    let mut simulation = Simulation::of(json!([pay("get"), write, read]), json!({})).dry_run();
    assert_eq!(simulation.error(), None);
    assert_eq!(statuses(&simulation), ["get:simulated", "write:skipped", "read:skipped"]);
}
