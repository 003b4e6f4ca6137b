//! What `platform-action` and `leaderboard` steps do. A tenant's steps travel in batches.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::amount::{Amount, out_of_range};
use super::fields::{describe_unknown, from_stored, to_stored};
use super::leaderboards::parse_id;
use super::members::normalized;
use crate::link::Link;
use crate::records::unreadable;
use crate::{Batcher, Script, Store, Tag, args, script};
use flumen_model::duration::millis;
use flumen_model::protocol::arguments::quote;
use flumen_model::protocol::{Result, StepError, StepErrorCode, TenantId};
use flumen_model::workflow::{
    Field, FieldType, LeaderboardAction, LeaderboardOptions, MemberAction, MemberRef,
    PlatformActionOptions,
};

const BATCH_ITEMS: usize = 256;
const BATCH_BYTES: usize = 256 << 10;
/// Longer than a failed run is kept, so that resuming one never pays twice.
const UNCOMMITTED_EFFECT: Duration = Duration::from_secs(400 * 86_400);
/// A committed effect outlives the lease of any worker that could still send it.
const COMMITTED_EFFECT_LEASES: u64 = 3;

static READ_ONLY: &Script = script!(Read, "tenant/act");
static READ_WRITE: &Script = script!(Finish, "tenant/act");

/// Makes a write happen once.
#[derive(Clone, Debug)]
pub struct Effect {
    pub key: String,
    /// The end of the run's lease, by Redis's clock.
    pub not_after_ms: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Acted {
    /// The step's output.
    Done(Value),
    Failed(StepError),
    /// The lease had ended, and nothing was written.
    TooLate,
}

/// Each answer is an outcome, a member id, a rank or 0, and a stored value or nothing.
pub(super) type Queue = Batcher<Item, String>;

#[derive(Default)]
pub(super) struct Item {
    verb: Verb,
    effect: Option<Effect>,
    member: String,
    board: String,
    read_key: String,
    value: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Verb {
    #[default]
    Read,
    Add,
    Set,
    Release,
}

impl Store {
    /// Reads or changes a member's field. A write needs an `effect`.
    pub async fn member_action(
        &self,
        tenant: TenantId,
        options: &PlatformActionOptions,
        effect: Option<Effect>,
    ) -> Result<Acted> {
        let is_read = options.action == MemberAction::Read;
        let is_named = |field: &Field| key_of(field, is_read) == options.field;
        let fields = self.known_fields(tenant, |fields| fields.iter().any(is_named)).await?;
        let Some(field) = fields.iter().find(|field| is_named(field)) else {
            let keys = fields.iter().map(|field| key_of(field, is_read));
            let message =
                describe_unknown(&options.field, if is_read { "read" } else { "write" }, keys);
            return Ok(Acted::Failed(StepError::new(StepErrorCode::UnknownUserField, message)));
        };
        let (verb, value) = match member_change(options, field.field_type) {
            Ok(change) => change,
            Err(error) => return Ok(Acted::Failed(error)),
        };
        let item =
            Item { verb, effect, value, read_key: field.read_key.clone(), ..Item::default() };
        let unset = if field.field_type == FieldType::Number { json!(0) } else { Value::Null };
        self.act(tenant, &options.member, item, |id, value, _| {
            json!({ "memberId": id, "field": options.field, "value": value.unwrap_or(unset) })
        })
        .await
    }

    /// Reads or changes a score. A write needs an `effect`. A member with no score reads as 0, with
    /// no rank.
    pub async fn leaderboard_action(
        &self,
        tenant: TenantId,
        options: &LeaderboardOptions,
        effect: Option<Effect>,
    ) -> Result<Acted> {
        let Some(board) = parse_id(&options.leaderboard_id) else {
            return Ok(Acted::Failed(no_such_board()));
        };
        let amount =
            || Amount::read(options.value.as_ref().unwrap_or(&Value::Null)).map(String::from);
        let (verb, value) = match options.action {
            LeaderboardAction::Read => (Verb::Read, Ok(String::new())),
            LeaderboardAction::Add => (Verb::Add, amount()),
            LeaderboardAction::Set => (Verb::Set, amount()),
        };
        let item = match value {
            Ok(value) => Item { verb, effect, value, board: board.to_string(), ..Item::default() },
            Err(error) => return Ok(Acted::Failed(error)),
        };
        self.act(tenant, &options.member, item, |_, score, rank| {
            json!({ "score": score.unwrap_or(json!(0)), "rank": (rank > 0).then_some(rank) })
        })
        .await
    }

    /// Lets the effect's record expire. Call it once the step that made the effect is committed.
    pub fn release_effect(&self, tenant: TenantId, key: String) {
        let effect = Some(Effect { key, not_after_ms: 0 });
        // If this call is lost, the only harm is that a small key expires later.
        drop(self.queue(tenant).submit(Item { verb: Verb::Release, effect, ..Item::default() }, 0));
    }

    async fn act(
        &self,
        tenant: TenantId,
        member: &MemberRef,
        item: Item,
        output: impl FnOnce(&str, Option<Value>, u64) -> Value,
    ) -> Result<Acted> {
        let (MemberRef::Email(reference) | MemberRef::Id(reference)) = member;
        let item = Item { member: normalized(reference), ..item };
        let bytes = item.member.len() + item.value.len();
        let answering = self.queue(tenant).submit(item, bytes);
        let answer = answering.await?;
        let mut parts = answer.splitn(4, ' ');
        let [outcome, id, rank, value] = [(); 4].map(|()| parts.next().unwrap_or_default());
        let rank = rank.parse().map_err(|_| unreadable::<Acted>())?;
        Ok(match outcome {
            "tooLate" => Acted::TooLate,
            "noMember" => Acted::Failed(no_such_member(reference)),
            "noBoard" => Acted::Failed(no_such_board()),
            "outOfRange" => Acted::Failed(out_of_range()),
            _ if value.is_empty() => Acted::Done(output(id, None, rank)),
            _ => Acted::Done(output(id, Some(from_stored(value)?), rank)),
        })
    }

    fn queue(&self, tenant: TenantId) -> Queue {
        let queues = &self.inner.tenants.actions;
        let Ok(queue) = queues.get_or_insert_with::<_, std::convert::Infallible>(&tenant, || {
            let link = Arc::clone(&self.inner.link);
            let committed_ms = self.settings().lease.millis() * COMMITTED_EFFECT_LEASES;
            let send = move |items| send(Arc::clone(&link), tenant, committed_ms, items);
            Ok(Batcher::new(self.runtime(), BATCH_ITEMS, BATCH_BYTES, send))
        });
        queue
    }
}

async fn send(
    link: Arc<Link>,
    tenant: TenantId,
    committed_ms: u64,
    items: Vec<Item>,
) -> Result<Vec<String>> {
    let mut args = args![millis(UNCOMMITTED_EFFECT), committed_ms];
    for item in &items {
        let verb = match item.verb {
            Verb::Read => "read",
            Verb::Add => "add",
            Verb::Set => "set",
            Verb::Release => "release",
        };
        let effect =
            item.effect.as_ref().map_or(("", 0), |effect| (&effect.key, effect.not_after_ms));
        args.push((verb, effect, &item.member, &item.board, &item.read_key, &item.value));
    }
    let only_reads = items.iter().all(|item| item.verb == Verb::Read);
    link.call(if only_reads { READ_ONLY } else { READ_WRITE }, Tag::Tenant(tenant), &args).await
}

fn key_of(field: &Field, is_read: bool) -> &str {
    if is_read { &field.read_key } else { &field.write_key }
}

fn member_change(
    options: &PlatformActionOptions,
    field_type: FieldType,
) -> Result<(Verb, String), StepError> {
    let value = options.value.as_ref().unwrap_or(&Value::Null);
    Ok(match options.action {
        MemberAction::Read => (Verb::Read, String::new()),
        MemberAction::Set => (Verb::Set, to_stored(field_type, value)?),
        _ if field_type != FieldType::Number => {
            let message =
                format!("The field {} holds no number. Use the action set.", options.field);
            return Err(StepError::new(StepErrorCode::TypeMismatch, message));
        }
        MemberAction::Add => (Verb::Add, Amount::read(value)?.into()),
        MemberAction::Subtract => (Verb::Add, Amount::read(value)?.negated().into()),
    })
}

fn no_such_member(reference: &str) -> StepError {
    let reference = quote(reference);
    let message = format!(
        "This tenant has no member {reference}. Create one with PUT /v1/members/{{email}}. In a \
         test, `mocks` can try a member who need not exist: give this step's output under its id, \
         such as {{\"read_xp\": {{\"value\": 150}}}}."
    );
    StepError::new(StepErrorCode::MemberNotFound, message)
}

fn no_such_board() -> StepError {
    let message =
        "leaderboardId names no leaderboard of this tenant. GET /v1/leaderboards lists them.";
    StepError::new(StepErrorCode::LeaderboardNotInCommunity, message)
}
