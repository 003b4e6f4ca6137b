//! The data that the release stored, and the current build started on it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{dump, read_recorded, workflows};
use crate::clock::shift_times;
use crate::{Fleet, Flow, MailServer, Receiver, Security, Topology};

/// Whenever the fixture is loaded, the release seems to have stopped this long ago. That is past
/// every lease and retry claim, and within every dedupe window and wait.
pub const AGE: Duration = Duration::from_secs(3_600);
/// What the release and the current build both put in links, so that no port is stored.
pub const PUBLIC_URL: &str = "http://flumen.invalid";
/// Stands for the receiver's origin in the files.
pub(super) const RECEIVER: &str = "http://receiver.invalid";

/// What a user of the release would have kept: keys, ids and links.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub recorded_at: Timestamp,
    pub secret_key: String,
    pub api_key: String,
    pub leaderboard: String,
    pub workflows: BTreeMap<String, StoredWorkflow>,
    pub cases: BTreeMap<String, Case>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredWorkflow {
    pub id: String,
    pub hook_key: String,
}

/// One event, and what the release made of it.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Case {
    pub workflow: String,
    /// The event's run, and then each run that resumed the one before.
    pub runs: Vec<String>,
    /// The `Idempotency-Key` of each call that the release made, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sent_keys: Vec<String>,
    /// The path of the approval link that the release sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

pub struct Fixture {
    pub fleet: Fleet,
    pub receiver: Receiver,
    pub mail: MailServer,
    pub manifest: Manifest,
    /// What the release answered to a GET of each of these paths, just before it was stopped.
    pub replies: BTreeMap<String, Value>,
}

impl Fixture {
    /// Starts a gateway and a worker on the stored data.
    pub async fn start() -> Self {
        let mut fixture = Self::start_without_worker().await;
        fixture.fleet.add_worker(&[]).await;
        fixture
    }

    pub async fn start_without_worker() -> Self {
        let manifest: Manifest =
            serde_json::from_str(&read_recorded("manifest.json")).expect("the manifest is valid");
        let receiver = Receiver::answering(workflows::usual_answer);
        // Whole seconds move a time by the same amount, whatever precision it is stored in.
        let seconds = (Timestamp::now() - AGE).duration_since(manifest.recorded_at).as_secs();
        let shift = SignedDuration::from_secs(seconds);
        let read = |file| {
            let text = read_recorded(file).replace(RECEIVER, &receiver.url(""));
            shift_times(&text, manifest.recorded_at, shift)
        };
        let replies = serde_json::from_str(&read("replies.json")).expect("the replies are JSON");
        let (redis, mail) =
            tokio::join!(Topology::Single.start(Security::None, &[]), MailServer::start());
        dump::load(&redis, &read("redis.txt"), AGE).await;
        let fleet = mail
            .serve(Fleet::builder())
            .workers(0)
            .env("FLUMEN_SECRET_KEY", &manifest.secret_key)
            .env("FLUMEN_PUBLIC_URL", PUBLIC_URL)
            .start_with_key(redis, &manifest.api_key)
            .await;
        Self { fleet, receiver, mail, manifest, replies }
    }

    pub fn flow(&self, name: &str) -> Flow {
        let StoredWorkflow { id, hook_key } = &self.manifest.workflows[name];
        let api = self.fleet.api.clone();
        Flow { api, id: id.clone(), hook_key: hook_key.clone(), created: Value::Null }
    }
}
