//! A loop's finished passes take no memory, and count against no limit.

use super::*;
use crate::answers::{Match, Target};
use crate::{Journal, StepPage};

const PASSES: u32 = 1_000;

fn payouts(body: Value) -> Simulation {
    let mut simulation =
        Simulation::of(json!([each("all", Value::from_iter(0..PASSES), 10, body)]), json!({}));
    simulation.forgets = true;
    simulation
}

#[test]
fn a_loop_that_records_more_than_the_limit_finishes_through_crashes_and_a_resume() {
    let mut simulation = payouts(json!([grant("a"), grant("b"), set("echo", "{{loop.item}}")]));
    simulation.setup.limits.max_run_record = 100_000;
    for _ in 0..3 {
        simulation.world().crash_after = Some(1_000);
        assert!(simulation.turn().is_none());
        assert!(simulation.working_journal().all().len() <= 31);
    }
    let mut simulation = simulation.failing("b", &[Fault::Refuses; 10]);
    while simulation.error().is_some() {
        simulation.resume(None, false).unwrap();
    }
    assert_eq!(simulation.paid().len(), 2 * PASSES as usize);
    assert_eq!(simulation.steps()[0].output["results"], Value::from_iter(0..PASSES));
}

#[test]
fn results_that_are_too_large_are_left_out() {
    let mut simulation = payouts(json!([pay("pay")]));
    simulation.setup.limits.max_step_output = 10_000;
    assert_eq!((simulation.error(), simulation.paid().len()), (None, PASSES as usize));
    let output = &simulation.steps()[0].output;
    assert!(output["passes"] == PASSES && output.get("results").is_none(), "{output:?}");
}

#[test]
fn the_output_node_is_kept_from_a_forgotten_pass() {
    let early = router("check", "{{loop.item}}", 7, json!([set("found", "seven")]), json!([]));
    let mut definition = definition(json!([each(
        "all",
        Value::from_iter(0..PASSES),
        1,
        json!([early, pay("pay")])
    )]));
    definition.settings.output_node = Some("found".into());
    let output = Simulation::new(definition, json!({}), World::new(0)).finish().output;
    assert_eq!(output.unwrap().get(), r#""seven""#);
}

#[test]
fn a_forgotten_wait_still_has_its_answer() {
    let mut simulation = payouts(json!([wait("ok")]));
    let first = Target::Waits { name: "go".into(), waits: vec!["ok.0".parse().unwrap()] };
    simulation.turn();
    simulation.answer(&first, json!("yes"));
    simulation.turn();
    assert!(
        matches!(simulation.answer(&first, json!("no")), Match::AlreadyAnswered(it) if it == "yes")
    );
}

#[test]
fn pages_show_each_step_once() {
    let mut simulation = payouts(json!([pay("pay"), set("echo", "{{loop.item}}")]));
    simulation.finish();
    let (mut next, mut outputs, mut pages) = (Some(0), Vec::new(), 0);
    while let Some(first) = next {
        let (mut journal, mut page) =
            (Journal::default(), StepPage::new(Some("echo".into()), first, 20_000));
        for chunk in &simulation.world().chunks {
            journal.append_to_page(chunk, &mut page).unwrap();
        }
        outputs.extend(journal.into_steps(&page, None).iter().flat_map(|it| it.output.as_u64()));
        (next, pages) = (page.next, pages + 1);
    }
    outputs.sort();
    assert!(pages > 2 && outputs.into_iter().eq(0..PASSES.into()));
}

#[test]
fn passes_that_begin_together_may_record_more_than_the_limit() {
    let mut simulation = payouts(json!([set("wide", "x".repeat(10_000)), pay("pay")]));
    simulation.setup.limits.max_run_record = 100_000;
    assert_eq!((simulation.error(), simulation.paid().len()), (None, PASSES as usize));
}
