//! Moving the times that Redis holds, so that a test need not wait for them or race against them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use regex::{Captures, Regex};

use crate::redis::{Redis, RedisServer};

/// A number or a date that is further than this from the present is data, and not a stored time.
const NEAR: SignedDuration = SignedDuration::from_hours(366 * 24);

/// Microseconds or milliseconds since 1970, or ISO 8601.
static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\b(?:(?<micros>\d{16})|(?<millis>\d{13})|\d{4}-\d\d-\d\dT[\d:.]+Z)\b";
    Regex::new(pattern).expect("the pattern is valid")
});

/// Adds `shift` to every time in `text`, which was written at about `written_at`.
pub(crate) fn shift_times(text: &str, written_at: Timestamp, shift: SignedDuration) -> String {
    let shifted =
        |time: Timestamp| (time.duration_since(written_at).abs() < NEAR).then(|| time + shift);
    let rewrite = |found: &Captures| {
        let text = &found[0];
        Some(if found.name("micros").is_some() {
            shifted(Timestamp::from_microsecond(text.parse().ok()?).ok()?)?
                .as_microsecond()
                .to_string()
        } else if found.name("millis").is_some() {
            shifted(Timestamp::from_millisecond(text.parse().ok()?).ok()?)?
                .as_millisecond()
                .to_string()
        } else {
            shifted(text.parse().ok()?)?.to_string()
        })
    };
    TIME.replace_all(text, |found: &Captures| rewrite(found).unwrap_or_else(|| found[0].into()))
        .into_owned()
}

/// The key `name` in the partition of a workflow or a run.
pub fn partition_key(id: &str, name: &str) -> String {
    let id: uuid::Uuid = id.parse().expect("an id is a UUID");
    format!("flumen:{{p{}}}:{name}", id.as_bytes()[15])
}

impl Redis {
    /// The primary that holds `key`.
    pub async fn holder_of(&self, key: &str) -> &RedisServer {
        &self.servers[self.primary_of(key).await]
    }

    /// Ends the lease on a run now, which may be its group's. Its worker must be dead, or it would renew the lease.
    pub async fn expire_lease(&self, run: &str) {
        let leases = partition_key(run, "leases");
        let server = self.holder_of(&leases).await;
        let groups: BTreeMap<String, String> =
            server.query(&["HGETALL", &partition_key(run, "groups")]).await;
        let group = groups.iter().find(|(_, members)| members.contains(run));
        let lease = group.map_or(run, |(token, _)| token);
        let end: Option<f64> = server.query(&["ZSCORE", &leases, lease]).await;
        assert!(end.is_some(), "no worker holds run {run}");
        server.query::<()>(&["ZADD", &leases, "XX", "0", lease]).await;
    }

    /// Ends every lease now. All workers must be dead.
    pub async fn expire_all_leases(&self) {
        for key in self.query_all::<Vec<String>>(&["KEYS", "*}:leases"]).await.concat() {
            let server = self.holder_of(&key).await;
            for run in server.query::<Vec<String>>(&["ZRANGE", &key, "0", "-1"]).await {
                server.query::<u64>(&["ZADD", &key, "XX", "0", &run]).await;
            }
        }
    }

    /// Makes a waiting run older, as if these hours had passed since all that it has done.
    pub async fn age_waiting_run(&self, workflow: &str, run: &str, hours: i64) {
        let shift = SignedDuration::from_hours(-hours);
        let key = partition_key(run, &format!("run:{run}"));
        let server = self.holder_of(&key).await;
        let fields: BTreeMap<String, String> = server.query(&["HGETALL", &key]).await;
        for (field, value) in fields {
            let value = shift_times(&value, Timestamp::now(), shift);
            server.query::<()>(&["HSET", &key, &field, &value]).await;
        }
        // The timer goes last, because it wakes the run.
        for (name, member, amount) in [
            (format!("workflow:{workflow}:waiting"), run.to_owned(), shift.as_micros()),
            ("timers".to_owned(), format!("run:{run}"), shift.as_millis()),
        ] {
            let (key, amount) = (partition_key(run, &name), amount.to_string());
            let score: Option<f64> =
                server.query(&["ZADD", &key, "XX", "INCR", &amount, &member]).await;
            assert!(score.is_some(), "run {run} is not waiting");
        }
    }
}
