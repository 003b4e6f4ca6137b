//! What this build owes to the last release and to the next. See docs/upgrades.md.
//!
//! Most of these start on the data that the release stored. `tests/release/maker.rs` shows how
//! each case came about, and `tests/release/workflows.rs` what its workflow does.

mod approvals;
mod examples;
mod newer_format;
mod stored_data;
mod stored_runs;
mod surface;

use flumen_tests::release::{Case, Fixture};
use flumen_tests::*;

/// One event that the release accepted, in a fleet of the current build.
struct Stored<'a> {
    fixture: &'a Fixture,
    name: &'static str,
    case: &'a Case,
    flow: Flow,
}

fn stored<'a>(fixture: &'a Fixture, name: &'static str) -> Stored<'a> {
    let case = &fixture.manifest.cases[name];
    Stored { fixture, name, case, flow: fixture.flow(&case.workflow) }
}

impl Stored<'_> {
    /// The newest run that the release made for the event.
    fn run_id(&self) -> &str {
        self.case.runs.last().unwrap()
    }

    async fn reached(&self, status: &str) -> Value {
        self.flow.reached(self.run_id(), &[status]).await
    }

    async fn signal(&self, name: &str, data: Value) {
        let path = format!("/runs/{}/signal", self.run_id());
        self.flow.post(&path, json!({ "signal": name, "data": data })).await.ok();
    }

    /// Retries from the failed step, and waits for the new run to succeed.
    async fn resume(&self) {
        let path = format!("/runs/{}/retry", self.run_id());
        let retried = self.flow.post(&path, json!({ "from": "failed-step" })).await.ok();
        self.flow.reached(text(&retried["runId"]), &["succeeded"]).await;
    }

    async fn answer_link(&self, approved: bool) -> Reply {
        let link = self.case.link.as_ref().unwrap();
        self.fixture.fleet.api.with_key("").post(link, json!({ "approved": approved })).await
    }

    async fn balance(&self) -> Value {
        balance(self.fixture, self.name).await
    }

    /// The calls that the current build has made for the event.
    fn calls(&self) -> Vec<Received> {
        let requests = self.fixture.receiver.requests().into_iter();
        requests.filter(|call| call.json()["case"] == self.name).collect()
    }

    fn sent_keys(&self) -> Vec<String> {
        self.calls().iter().map(|call| call.headers["idempotency-key"].clone()).collect()
    }

    /// Asserts the event's balance, and that exactly these calls were made, each given as
    /// `STEP.PASS…`. Its key must be that behind the id of the event's first run.
    async fn assert_outcome(&self, balance: u64, calls: &[&str]) {
        let keys: Vec<_> = calls.iter().map(|call| self.key(call)).collect();
        assert_eq!(
            (self.balance().await, self.sent_keys()),
            (balance.into(), keys),
            "{}",
            self.name
        );
    }

    fn key(&self, call: &str) -> String {
        format!("{}.{call}", self.case.runs[0])
    }
}

async fn balance(fixture: &Fixture, member: &str) -> Value {
    let member = fixture.fleet.api.get(&format!("/v1/members/{member}@example.com")).await.ok();
    member["fields"].get("total_xp").filter(|xp| !xp.is_null()).cloned().unwrap_or(0.into())
}

/// Asserts how many of the workflow's runs have ever ended in each way, and that no other is left.
async fn assert_all_ended(flow: &Flow, [succeeded, failed, cancelled]: [u64; 3]) {
    let stats = flow.get("/stats").await.ok();
    let counts = ["succeeded", "failed", "cancelled", "queued", "running", "waiting"];
    let expected = [succeeded, failed, cancelled, 0, 0, 0].map(Value::from);
    assert_eq!(counts.map(|status| stats[status].clone()), expected, "{stats}");
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
