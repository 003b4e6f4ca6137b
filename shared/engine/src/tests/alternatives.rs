//! A resumed run stops before it pays something in place of what was paid or approved.

use super::*;
use crate::answers::Target;

/// The resumed run stops without paying, and goes on once it is forced.
#[track_caller]
fn assert_stops(mut simulation: Simulation, corrected: Option<Value>) {
    let paid = simulation.paid();
    for trigger in [corrected, None] {
        simulation.resume(trigger, false).unwrap();
        assert_eq!(
            (simulation.error(), &simulation.paid()),
            (Some(StepErrorCode::PlanChanged), &paid)
        );
    }
    simulation.resume(None, true).unwrap();
    assert_eq!(simulation.error(), None);
    assert!(simulation.paid().len() > paid.len());
}

fn approval(title: &str) -> Value {
    let mut approval = wait("approval");
    approval["options"]["prompt"] = json!({ "title": title });
    approval
}

/// A run that was given its answer at the start, and has failed at `last`.
fn approved(steps: Value) -> Simulation {
    let mut simulation =
        Simulation::of(steps, json!({ "amount": 5 })).failing("last", &[Fault::Refuses]);
    simulation.answer(&Target::Name("go".into()), json!({ "approved": true }));
    simulation.finish();
    simulation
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
fn a_payment_that_a_correction_leaves_behind_no_longer_applies() {
    let plain = |then| router("is_plain", "{{trigger.tier}}", "plain", then, json!([]));
    let (pays, stops) = (json!([pay("plain")]), json!([pay("plain"), stop("end", "succeeded")]));
    let gold = |left| router("is_gold", left, "gold", json!([pay("gold")]), json!([]));
    let for_each = each("all", "{{trigger.list}}", 1, json!([gold("gold")]));
    for [first, second] in [
        [plain(stops.clone()), gold("{{trigger.tier}}")],
        [plain(stops), pay("gold")],
        [plain(pays.clone()), gold("{{trigger.list[0]}}")],
        [plain(pays.clone()), for_each.clone()],
        [for_each, plain(pays)],
    ] {
        let steps = json!([first, second, pay("last")]);
        let simulation = failed_at_last(steps, json!({ "tier": "gold", "list": ["gold"] }));
        assert_stops(simulation, Some(json!({ "tier": "plain", "list": [] })));
    }
}

#[test]
fn a_payment_that_was_moved_to_another_branch_is_not_replaced_by_its_alternative() {
    let steps = json!([router("old", "1", 1, json!([pay("a")]), json!([pay("b")])), pay("last")]);
    for parent in ["old", "new"] {
        let mut simulation = failed_at_last(steps.clone(), json!({}));
        let new = with(router("new", "1", 1, json!([]), json!([])), "afterId", json!("old"));
        assert!(edit(&mut simulation.definition, "addNode", new));
        for (id, branch) in [("a", 1), ("b", 0)] {
            let to = json!({ "nodeId": id, "parentId": parent, "branchIndex": branch });
            assert!(edit(&mut simulation.definition, "moveNode", to));
        }
        assert_stops(simulation, None);
    }
}

#[test]
fn an_approval_does_not_cover_a_corrected_prompt() {
    let mut simulation =
        approved(json!([approval("Refund {{trigger.amount}} in {{run.id}}?"), pay("last")]));
    // The first `force` may be meant for something else.
    for (trigger, is_forced) in [(Some(json!({ "amount": 2500 })), true), (None, false)] {
        simulation.resume(trigger, is_forced).unwrap();
        assert_eq!(simulation.error(), Some(StepErrorCode::PlanChanged));
    }
    simulation.resume(Some(json!({ "amount": 5, "note": "mended" })), false).unwrap();
    assert_eq!((simulation.error(), simulation.paid().len()), (None, 1));
}

#[test]
fn an_early_answer_does_not_cover_a_corrected_record() {
    let steps = json!([pay("last"), approval("Refund {{trigger.amount}}?"), pay("refund")]);
    let mut simulation = approved(steps);
    simulation.resume(Some(json!({ "amount": 2500 })), false).unwrap();
    assert_eq!(simulation.error(), Some(StepErrorCode::PlanChanged));
    assert_stops(simulation, None);
}

#[test]
fn an_approval_does_not_cover_a_prompt_that_an_edit_or_a_new_result_has_changed() {
    let inside = router("check", "1", 1, json!([approval("Refund 5?")]), json!([]));
    let mut simulation = approved(json!([inside, pay("last")]));
    let options = json!({ "prompt": { "title": "Refund 2500?" } });
    assert!(edit(
        &mut simulation.definition,
        "updateNode",
        json!({ "nodeId": "approval", "options": options })
    ));
    assert_stops(simulation, None);

    let quote = with(pay("quote"), "onError", json!("continue"));
    let steps =
        json!([quote, approval("Refund {{steps.quote.status | default(5)}}?"), pay("last")]);
    let mut simulation = Simulation::of(steps, json!({}))
        .failing("quote", &[Fault::Refuses])
        .failing("last", &[Fault::Refuses]);
    simulation.answer(&Target::Name("go".into()), json!({ "approved": true }));
    simulation.finish();
    simulation.resume(None, false).unwrap();
    assert_eq!(simulation.error(), Some(StepErrorCode::PlanChanged));
}
