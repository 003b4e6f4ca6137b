//! The history database, and the operations that read the past with or without one.

use super::*;

/// Makes a test of each function for each database. With `also_in_redis`, one more has none.
macro_rules! on_each_database {
    (also_in_redis: $($test:ident),+ $(,)?) => {
        on_each_database!(@each [sqlite, postgres, redis_only] $($test),+);
    };
    (@each $places:tt $($test:ident),+) => { $(on_each_database!(@one $places $test);)+ };
    (@one [$($place:ident),+] $test:ident) => {
        mod $test {
            $(#[tokio::test]
            async fn $place() {
                super::$test(crate::runs::archive::$place()).await;
            })+
        }
    };
    ($($test:ident),+ $(,)?) => { on_each_database!(@each [sqlite, postgres] $($test),+); };
}

mod database;
mod erasure;
mod logs;
mod moving;
mod repair;
mod search;

const ADA: &str = "ada@example.com";
const BOB: &str = "bob@example.com";

fn sqlite() -> FleetBuilder {
    Fleet::builder().history(DatabaseKind::Sqlite)
}

fn postgres() -> FleetBuilder {
    Fleet::builder().history(DatabaseKind::Postgres)
}

fn redis_only() -> FleetBuilder {
    Fleet::builder()
}

/// Waits until every finished run and every entry of a log has left Redis, if there is a database.
async fn archived(fleet: &Fleet) {
    if fleet.database.is_some() {
        fleet.history_written().await;
    }
}

fn database(fleet: &Fleet) -> &Database {
    fleet.database.as_ref().unwrap()
}

/// One field of each item.
fn column(items: &[Value], name: &str) -> Value {
    items.iter().map(|item| item[name].clone()).collect()
}

/// Pays Ada 10, and then the record's member 1. It fails if that member does not exist.
async fn deploy_payout(api: &Api) -> Flow {
    put_member(api, ADA, 0).await;
    let steps =
        json!([add_xp("fee", ADA, json!(10)), add_xp("pay", "{{trigger.record.email}}", json!(1))]);
    deploy_ingest(api, steps).await
}

/// Sends a record for each email as batch `b`, numbered from 0, and waits for their runs to end.
async fn pay(flow: &Flow, query: &str, emails: &[&str]) -> Value {
    let data: Vec<_> =
        emails.iter().enumerate().map(|(n, email)| json!({ "n": n, "email": email })).collect();
    let message = json!({ "metadata": { "batch": "b" }, "data": data });
    let receipt = flow.api.post(&format!("/v1/ingest/{}{query}", flow.id), message).await.ok();
    all_ended(flow).await;
    receipt
}

async fn all_ended(flow: &Flow) -> Value {
    eventually("all runs to end", async || {
        let stats = flow.get("/stats").await.ok();
        (stats["queued"] == 0 && stats["running"] == 0 && stats["waiting"] == 0).then_some(stats)
    })
    .await
}

async fn search(api: &Api, q: &str) -> Vec<Value> {
    let request = api.request(Method::GET, "/v1/runs").query(&[("q", q)]).build().unwrap();
    api.list(&format!("/v1/runs?{}", request.url().query().unwrap())).await
}
