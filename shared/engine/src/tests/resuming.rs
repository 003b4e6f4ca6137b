//! What a resume keeps, and when it is refused.

use flumen_model::protocol::{CallOutcome, ErrorCode, StepErrorCode};

use super::*;

fn refusal(simulation: &mut Simulation) -> (ErrorCode, String) {
    let error = simulation.resume(None, false).unwrap_err();
    (error.code, error.message)
}

#[test]
fn a_refused_call_gets_a_new_key_and_an_unknown_one_keeps_its_key() {
    use Fault::*;
    for (faults, suffixes) in [
        (&[Refuses][..], &["pay", "pay.r1"][..]),
        (&[Refuses, Refuses], &["pay", "pay.r1", "pay.r2"]),
        (&[TimesOut], &["pay", "pay"]),
        (&[IsDown, Refuses], &["pay", "pay", "pay.r1"]),
        (&[Refuses, TimesOut], &["pay", "pay.r1", "pay.r1"]),
    ] {
        let mut simulation = Simulation::of(json!([pay("pay")]), json!({})).failing("pay", faults);
        while simulation.error().is_some() {
            simulation.resume(None, false).unwrap();
        }
        let keys = simulation.world().keys.clone();
        assert!(
            keys.iter().map(|key| key.split_once('.').unwrap().1).eq(suffixes.iter().copied()),
            "{keys:?}"
        );
        assert_eq!(simulation.paid(), ["pay"]);
    }
}

#[test]
fn a_refusal_of_a_changed_body_says_nothing_about_an_earlier_unknown_call() {
    let mut step = pay("pay");
    step["options"]["json"]["amount"] = "{{trigger.amount}}".into();
    let mut simulation = Simulation::of(json!([step]), json!({ "amount": 1 }))
        .failing("pay", &[Fault::IsDown, Fault::RejectsBody]);
    simulation.finish();
    simulation.resume(Some(json!({ "amount": 2 })), false).unwrap();
    simulation.finish();
    assert_eq!(simulation.steps()[0].outcome, Some(CallOutcome::Unknown));
}

#[test]
fn a_conflict_is_tried_again_only_after_a_call_of_unknown_outcome() {
    let mut simulation =
        Simulation::of(json!([pay("pay")]), json!({})).failing("pay", &[Fault::IsBusy]);
    assert_eq!(simulation.error(), Some(StepErrorCode::HttpStatus));

    let faults = [Fault::TimesOut, Fault::IsBusy, Fault::IsBusy];
    let mut simulation = Simulation::of(json!([pay("pay")]), json!({})).failing("pay", &faults);
    assert_eq!(simulation.error(), Some(StepErrorCode::Timeout));
    simulation.resume(None, false).unwrap();
    assert_eq!((simulation.error(), simulation.paid()), (None, vec!["pay".to_owned()]));
}

#[test]
fn an_old_call_of_unknown_outcome_needs_force_unless_flumen_keeps_its_key() {
    for (step, is_refused) in [(pay("pay"), true), (grant("pay"), false)] {
        let mut simulation =
            Simulation::of(json!([step]), json!({})).failing("pay", &[Fault::TimesOut]);
        simulation.finish();
        simulation.world().now_ms += 25 * 3_600_000;
        let code = simulation.resume(None, false).err().map(|error| error.code);
        assert_eq!(code, is_refused.then_some(ErrorCode::OutcomeUnknown));
        simulation.resume(None, true).unwrap();
        assert_eq!((simulation.error(), simulation.paid().len()), (None, 1));
    }
}

#[test]
fn a_payment_that_lost_its_step_is_remembered_through_later_resumes() {
    let mut simulation = failed_at_last(json!([pay("first"), pay("last")]), json!({}))
        .failing("last", &[Fault::Refuses]);
    edit(&mut simulation.definition, "deleteNode", json!({ "nodeId": "first" }));
    simulation.resume(None, false).unwrap();
    simulation.finish();

    edit(&mut simulation.definition, "addNode", pay("second"));
    let (code, message) = refusal(&mut simulation);
    assert!(
        code == ErrorCode::PlanChanged
            && message.contains(r#""first""#)
            && message.contains(r#""second""#),
        "{message}"
    );
    simulation.resume(None, true).unwrap();
    simulation.finish();
    assert_eq!(simulation.paid(), ["first", "last", "second"]);
}

#[test]
fn a_forced_resume_pays_a_step_in_the_loop_that_it_has_moved_to() {
    let steps = json!([
        each("a", json!([1]), 1, json!([pay("first")])),
        pay("last"),
        each("b", json!([1]), 1, json!([]))
    ]);
    let mut simulation = failed_at_last(steps, json!({}));
    edit(&mut simulation.definition, "moveNode", json!({ "nodeId": "first", "parentId": "b" }));
    assert_eq!(refusal(&mut simulation).0, ErrorCode::PlanChanged);
    simulation.resume(None, true).unwrap();
    simulation.finish();
    assert_eq!(simulation.paid(), ["first", "last", "first"]);
}

#[test]
fn a_router_whose_paid_branch_is_deleted_pays_no_other() {
    let steps =
        json!([router("check", "1", 1, json!([pay("first"), pay("last")]), json!([pay("other")]))]);
    let mut simulation = failed_at_last(steps, json!({}));
    edit(
        &mut simulation.definition,
        "deleteBranch",
        json!({ "nodeId": "check", "branchIndex": 0 }),
    );
    simulation.resume(None, false).unwrap();
    assert_eq!((simulation.error(), simulation.paid()), (None, vec!["first".to_owned()]));
}

#[test]
fn a_refusal_of_a_body_with_a_new_link_says_nothing_about_an_earlier_unknown_call() {
    let mut simulation = Simulation::of(json!([ask("ask"), wait("ok")]), json!({}))
        .failing("ask", &[Fault::IsDown, Fault::RejectsBody]);
    simulation.finish();
    simulation.resume(None, false).unwrap();
    simulation.finish();
    assert_eq!(simulation.steps()[0].outcome, Some(CallOutcome::Unknown));
}

#[test]
fn a_payment_that_is_replaced_over_two_resumes_needs_force() {
    let mut simulation = failed_at_last(json!([pay("first"), pay("last")]), json!({}))
        .failing("last", &[Fault::Refuses]);
    edit(&mut simulation.definition, "addNode", pay("second"));
    simulation.resume(None, false).unwrap();
    simulation.finish();
    edit(&mut simulation.definition, "deleteNode", json!({ "nodeId": "first" }));
    assert_eq!(refusal(&mut simulation).0, ErrorCode::PlanChanged);
}

#[test]
fn a_blocks_own_failure_stands_once_a_fallback_has_paid() {
    let as_loop = each("block", "{{trigger.list}}", 1, json!([pay("first")]));
    let as_router = router("block", "{{trigger.list[0]}}", 1, json!([pay("first")]), json!([]));
    let code = r#"{{steps.block.error.code | default("")}}"#;
    let fallback = router("failed", code, "", json!([]), json!([pay("fallback")]));
    for block in [as_loop, as_router] {
        let steps = json!([with(block, "onError", json!("continue")), fallback, pay("last")]);
        let mut simulation = failed_at_last(steps, json!({}));
        simulation.resume(Some(json!({ "list": [1] })), false).unwrap();
        assert_eq!(simulation.error(), None);
        assert_eq!(simulation.paid(), ["fallback", "last"]);
    }
}

#[test]
fn a_shortened_list_cannot_put_another_item_into_a_paid_pass() {
    let steps = json!([each("all", "{{trigger}}", 1, json!([pay("first")])), pay("last")]);
    let mut simulation = failed_at_last(steps, json!(["ann", "bo"]));
    simulation.resume(Some(json!(["bob"])), false).unwrap();
    assert_eq!(simulation.error(), Some(StepErrorCode::ItemsChanged));
}
