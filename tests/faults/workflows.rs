//! The tenant under test: its accounts, its leaderboard, and a workflow for each way to pay.

use futures::future::join_all;
use serde_json::{Value, json};

use super::bank::Bank;
use crate::{Api, Flow};

pub const ACCOUNTS: usize = 40;
/// Each has a step of its own in every workflow, so that their edits race but never collide.
pub const EDITORS: [&str; 2] = ["ann", "bob"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Route {
    Webhook,
    /// A webhook whose runs sleep between their two calls.
    Delayed,
    /// A webhook that runs one payment of an account at a time.
    Keyed,
    /// A record in a batch, paid in a loop.
    Ingest,
}

impl Route {
    pub const ALL: [Self; 4] = [Self::Webhook, Self::Delayed, Self::Keyed, Self::Ingest];

    /// How many times a run pays its amount.
    pub fn instalments(self) -> u64 {
        if self == Self::Ingest { 2 } else { 1 }
    }
}

#[derive(Clone)]
pub struct Workflows {
    pub api: Api,
    pub leaderboard: String,
    flows: Vec<Flow>,
    /// Of each workflow, before any edit.
    pub first_revision: u64,
}

impl Workflows {
    pub async fn deploy(api: &Api, bank: &Bank) -> Self {
        let open = async |account| api.put(&member_path(account), json!({})).await.ok();
        join_all((0..ACCOUNTS).map(open)).await;
        let board = api.post("/v1/leaderboards", json!({ "name": "Paid" })).await.ok();
        let leaderboard = board["id"].as_str().expect("it has an id").to_owned();
        let deploy = |route| api.deploy(definition(route, &leaderboard, bank));
        let flows = join_all(Route::ALL.map(deploy)).await;
        let first_revision = flows[0].get("").await.ok()["revision"].as_u64().expect("a revision");
        Self { api: api.clone(), leaderboard, flows, first_revision }
    }

    pub fn flow(&self, route: Route) -> &Flow {
        &self.flows[route as usize]
    }
}

pub fn email(account: usize) -> String {
    format!("account{account}@example.com")
}

pub fn member_path(account: usize) -> String {
    format!("/v1/members/{}", email(account))
}

fn definition(route: Route, leaderboard: &str, bank: &Bank) -> Value {
    let (source, instalment) = if route == Route::Ingest {
        ("record", json!("{{loop.index}}"))
    } else {
        ("body", json!(0))
    };
    let field = |name: &str| format!("{{{{trigger.{source}.{name}}}}}");
    let (member, value) = (json!({ "email": field("email") }), field("amount"));
    let call = |id: &str, receipt: Value| {
        let body = json!({
            "payment": field("payment"), "instalment": instalment,
            "run": "{{run.id}}", "receipt": receipt,
        });
        json!({
            "id": id, "type": "http", "retry": { "attempts": 5, "backoff": "100ms" },
            "options": { "method": "POST", "url": bank.url(), "json": body },
        })
    };
    let mut steps = vec![
        json!({ "id": "credit", "type": "platform-action", "options": {
            "action": "add", "member": member, "field": "coins", "value": value,
        } }),
        call("reserve", Value::Null),
        call("confirm", json!("{{steps.reserve.body.receipt}}")),
        json!({ "id": "score", "type": "leaderboard", "options": {
            "leaderboardId": leaderboard, "action": "add", "member": member, "value": value,
        } }),
    ];
    let delay = |span| json!({ "type": "delay", "options": { "for": span } });
    let (mut trigger, mut settings) = (json!({ "type": "webhook" }), json!({}));
    match route {
        Route::Webhook => {}
        Route::Delayed => steps.insert(2, delay("300ms")),
        Route::Keyed => {
            steps.insert(2, delay("50ms"));
            settings = json!({ "concurrency": { "limit": 1, "key": field("email") } });
        }
        Route::Ingest => {
            let options = json!({ "batchIdPath": "metadata.batch", "recordIdPath": "payment" });
            trigger = json!({ "type": "event-ingest", "options": options });
            let items: Vec<_> = (0..route.instalments()).collect();
            let options = json!({ "items": items, "concurrency": items.len() });
            steps = vec![json!({ "type": "loop", "options": options, "steps": steps })];
        }
    }
    steps.extend(EDITORS.map(|id| json!({ "id": id, "type": "set", "options": { "value": "" } })));
    json!({ "name": format!("{route:?}"), "trigger": trigger, "steps": steps, "settings": settings })
}
