//! What a resume keeps, and when it is refused.

use flumen_model::protocol::{CallOutcome, ErrorCode, StepErrorCode};

use super::*;
use crate::answers::Target;

/// A run that has paid `first` and failed at `last`.
fn failed_at_last(steps: Value, trigger: Value) -> Simulation {
    let mut simulation = Simulation::of(steps, trigger).failing("last", &[Fault::Refuses]);
    assert_eq!(simulation.error(), Some(StepErrorCode::HttpStatus));
    simulation
}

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
        .failing("pay", &[Fault::IsDown, Fault::Refuses]);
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
fn a_correction_that_swaps_two_routers_payments_stops_in_any_order() {
    let gold = router("is_gold", "{{trigger.tier}}", "gold", json!([pay("gold")]), json!([]));
    let plain = router("is_plain", "{{trigger.tier}}", "plain", json!([pay("plain")]), json!([]));
    let plain = with(plain, "onError", json!("continue"));
    for steps in [
        json!([gold, plain, pay("last")]),
        json!([plain, gold, pay("last")]),
        json!([gold, pay("last"), plain]),
    ] {
        let mut simulation = failed_at_last(steps, json!({ "tier": "gold" }));
        for trigger in [Some(json!({ "tier": "plain" })), None] {
            simulation.resume(trigger, false).unwrap();
            assert_eq!(simulation.error(), Some(StepErrorCode::PlanChanged));
            assert!(!simulation.paid().contains(&"plain".to_owned()));
        }
        simulation.resume(None, true).unwrap();
        assert_eq!((simulation.error(), simulation.paid().len()), (None, 3));
    }
}

#[test]
fn a_correction_opens_a_branch_freely_while_the_paid_one_still_applies() {
    let gold = router("is_gold", "{{trigger.tier}}", "gold", json!([pay("gold")]), json!([]));
    let abroad = router("is_abroad", "{{trigger.abroad}}", true, json!([pay("abroad")]), json!([]));
    let mut simulation = failed_at_last(
        json!([abroad, gold, pay("last")]),
        json!({ "tier": "gold", "abroad": false }),
    );
    simulation.resume(Some(json!({ "tier": "gold", "abroad": true })), false).unwrap();
    simulation.finish();
    assert_eq!(simulation.paid(), ["gold", "abroad", "last"]);
}

#[test]
fn an_approval_does_not_cover_a_corrected_prompt() {
    let mut approval = wait("approval");
    approval["options"]["prompt"] = json!({ "title": "Refund {{trigger.amount}}?" });
    let mut simulation = Simulation::of(json!([approval, pay("last")]), json!({ "amount": 5 }))
        .failing("last", &[Fault::Refuses]);
    simulation.answer(&Target::Name("go".into()), json!({ "approved": true }));
    simulation.finish();
    for trigger in [Some(json!({ "amount": 2500 })), None] {
        simulation.resume(trigger, false).unwrap();
        assert_eq!(simulation.error(), Some(StepErrorCode::PlanChanged));
    }
    simulation.resume(Some(json!({ "amount": 5, "note": "mended" })), false).unwrap();
    assert_eq!((simulation.error(), simulation.paid().len()), (None, 1));
}
