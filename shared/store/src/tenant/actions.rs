//! What `platform-action` and `leaderboard` steps do. A tenant's steps travel in batches.

use std::sync::Arc;

use serde_json::{Value, json};

use super::fields::{describe_unknown, from_stored, to_stored};
use super::leaderboards::parse_id;
use super::ledger::encode_origin;
use super::members::{checked_email, normalized};
use crate::action_queue::UNCOMMITTED_MARKER;
use crate::link::Link;
use crate::records::unreadable;
use crate::{Batcher, Script, Store, Tag, args, script};
use flumen_engine::amount::{Amount, out_of_range};
use flumen_engine::{MemberOperation, Reading, ScoreOperation, ValueChange};
use flumen_history::WriteOrigin;
use flumen_model::duration::millis;
use flumen_model::protocol::arguments::quote;
use flumen_model::protocol::{MemberId, RequestId, Result, StepError, StepErrorCode, TenantId};
use flumen_model::workflow::{
    Field, FieldType, LeaderboardAction, MemberAction, MemberRef, PlatformActionOptions,
};

const BATCH_ITEMS: usize = 256;
const BATCH_BYTES: usize = 256 << 10;

static READ_ONLY: &Script = script!(Read, "tenant/act");
static READ_WRITE: &Script = script!(Finish, "tenant/act");

/// Makes a write happen once.
#[derive(Clone, Debug)]
pub struct WriteOnce {
    pub key: String,
    /// The end of the run's lease, by Redis's clock.
    pub not_after_ms: u64,
}

/// It has the field or score, after the write if there was one.
pub type Acted = Written<Reading>;

/// What became of a step's write.
#[derive(Clone, Debug, PartialEq)]
pub enum Written<T> {
    Done(T),
    Failed(StepError),
    /// The lease had ended, and nothing was written.
    TooLate,
}

/// Each answer is an outcome, a member id, a rank or 0, and a stored value or nothing.
pub(super) type Queue = Batcher<Item, String>;

#[derive(Default)]
pub(super) struct Item {
    verb: Verb,
    effect: Option<WriteOnce>,
    member: String,
    board: String,
    read_key: String,
    value: String,
    /// Empty unless a missing member is to be created.
    new_member_id: String,
    /// Only a write has these two.
    origin: String,
    log_limit: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Verb {
    #[default]
    Read,
    Add,
    /// Its value is negated already.
    Subtract,
    Set,
    SetSecret,
    Release,
}

impl Store {
    /// Carries out a write. The ledger leaves out a text that holds a credential.
    pub async fn write_member(
        &self,
        tenant: TenantId,
        operation: &MemberOperation,
        once: WriteOnce,
        origin: &WriteOrigin,
        holds_credential: bool,
    ) -> Result<Acted> {
        let (origin, log_limit) = (encode_origin(origin), self.log_limit(tenant).await?);
        let adapt = |item: Item| {
            let is_secret = holds_credential && item.value.starts_with('"');
            let verb = if is_secret { Verb::SetSecret } else { item.verb };
            Item { verb, effect: Some(once), origin, log_limit, ..item }
        };
        let acted = self.act(tenant, operation, adapt).await?;
        self.note_log(tenant).await;
        Ok(acted)
    }

    /// Reads what the operation names, even if it is a write. With `assumed_score`, the rank is the
    /// one that this score would have.
    pub async fn read_member(
        &self,
        tenant: TenantId,
        operation: &MemberOperation,
        assumed_score: Option<&Value>,
    ) -> Result<Acted> {
        let value = assumed_score.map(Value::to_string).unwrap_or_default();
        self.act(tenant, operation, |item| Item { verb: Verb::Read, value, ..item }).await
    }

    pub(crate) fn release_effect(&self, tenant: TenantId, key: String) {
        let effect = Some(WriteOnce { key, not_after_ms: 0 });
        drop(self.queue(tenant).submit(Item { verb: Verb::Release, effect, ..Item::default() }, 0));
    }

    async fn act(
        &self,
        tenant: TenantId,
        operation: &MemberOperation,
        adapt: impl FnOnce(Item) -> Item,
    ) -> Result<Acted> {
        let prepared = match operation {
            MemberOperation::Field(options) => self.field_item(tenant, options).await?,
            MemberOperation::Score(options) => score_item(options),
        };
        let (item, unset) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Acted::Failed(error)),
        };
        let subject = [item.board.as_str(), &item.read_key].concat();
        let change = match item.verb {
            Verb::Add | Verb::Subtract => Some(ValueChange::Add(item.value.clone())),
            Verb::Set | Verb::SetSecret => Some(ValueChange::Set(from_stored(&item.value)?)),
            Verb::Read | Verb::Release => None,
        };
        let (MemberRef::Email(reference) | MemberRef::Id(reference)) = &operation.member().name;
        let new_member_id = match operation.member().create {
            false => String::new(),
            true if checked_email(reference).is_ok() => MemberId(RequestId::mint().0).to_string(),
            true => {
                let message = format!(
                    "{} is not an email address, so no member is created.",
                    quote(reference)
                );
                return Ok(Acted::Failed(StepError::new(StepErrorCode::TypeMismatch, message)));
            }
        };
        let item = adapt(Item { member: normalized(reference), new_member_id, ..item });
        let bytes = item.member.len() + item.value.len();
        let answering = self.queue(tenant).submit(item, bytes);
        let answer = answering.await?;
        let mut parts = answer.splitn(4, ' ');
        let [outcome, id, rank, value] = [(); 4].map(|()| parts.next().unwrap_or_default());
        let rank: u64 = rank.parse().map_err(|_| unreadable::<Acted>())?;
        Ok(match outcome {
            "tooLate" => Acted::TooLate,
            "noMember" => Acted::Failed(no_such_member(reference)),
            "noBoard" => Acted::Failed(no_such_board()),
            "outOfRange" => Acted::Failed(out_of_range()),
            _ => Acted::Done(Reading {
                member: if id.contains('@') {
                    MemberRef::Email(id.into())
                } else {
                    MemberRef::Id(id.into())
                },
                subject,
                value: if value.is_empty() { unset } else { from_stored(value)? },
                rank: (rank > 0).then_some(rank),
                change,
            }),
        })
    }

    /// The item, and what the field reads as when it has never been set.
    async fn field_item(
        &self,
        tenant: TenantId,
        options: &PlatformActionOptions,
    ) -> Result<Result<(Item, Value), StepError>> {
        let is_read = options.action == MemberAction::Read;
        let is_named = |field: &Field| key_of(field, is_read) == options.field;
        let fields = self.known_fields(tenant, |fields| fields.iter().any(is_named)).await?;
        let Some(field) = fields.iter().find(|field| is_named(field)) else {
            let keys = fields.iter().map(|field| key_of(field, is_read));
            let message =
                describe_unknown(&options.field, if is_read { "read" } else { "write" }, keys);
            return Ok(Err(StepError::new(StepErrorCode::UnknownUserField, message)));
        };
        let unset = if field.field_type == FieldType::Number { json!(0) } else { Value::Null };
        Ok(member_change(options, field.field_type).map(|(verb, value)| {
            (Item { verb, value, read_key: field.read_key.clone(), ..Item::default() }, unset)
        }))
    }

    fn queue(&self, tenant: TenantId) -> Queue {
        let queues = &self.inner.tenants.actions;
        let Ok(queue) = queues.get_or_insert_with::<_, std::convert::Infallible>(&tenant, || {
            let link = Arc::clone(&self.inner.link);
            let committed_ms = self.committed_marker_ms();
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
    let log_limit = items.iter().map(|item| &item.log_limit).find(|limit| !limit.is_empty());
    let mut args =
        args![millis(UNCOMMITTED_MARKER), committed_ms, log_limit.map_or("", String::as_str)];
    for item in &items {
        let verb = match item.verb {
            Verb::Read => "read",
            Verb::Add => "add",
            Verb::Subtract => "subtract",
            Verb::Set => "set",
            Verb::SetSecret => "setSecret",
            Verb::Release => "release",
        };
        args.push(verb);
        if item.verb != Verb::Release {
            args.push((
                &item.member,
                &item.board,
                &item.read_key,
                &item.value,
                &item.new_member_id,
            ));
        }
        match &item.effect {
            Some(effect) if item.verb == Verb::Release => _ = args.push(&effect.key),
            Some(effect) => _ = args.push((&effect.key, effect.not_after_ms, &item.origin)),
            None => {}
        }
    }
    let only_reads = items.iter().all(|item| item.verb == Verb::Read);
    link.call(if only_reads { READ_ONLY } else { READ_WRITE }, Tag::Tenant(tenant), &args).await
}

/// The item, and what a member with no score reads as.
fn score_item(options: &ScoreOperation) -> Result<(Item, Value), StepError> {
    let board = parse_id(&options.leaderboard_id).ok_or_else(no_such_board)?.to_string();
    let amount = || Amount::read(options.value.as_ref().unwrap_or(&Value::Null)).map(String::from);
    let (verb, value) = match options.action {
        LeaderboardAction::Read | LeaderboardAction::Top | LeaderboardAction::Reset => {
            (Verb::Read, String::new())
        }
        LeaderboardAction::Add => (Verb::Add, amount()?),
        LeaderboardAction::Set => (Verb::Set, amount()?),
    };
    Ok((Item { verb, value, board, ..Item::default() }, json!(0)))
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
        MemberAction::Subtract => (Verb::Subtract, Amount::read(value)?.negated().into()),
    })
}

fn no_such_member(reference: &str) -> StepError {
    let reference = quote(reference);
    // Each failed run stores this twice, and a whole batch can fail with it, so it is kept short.
    let message = format!(
        "This tenant has no member {reference}. Create one with PUT /v1/members/{{email}}, or `member.create: true` on a write. \
         In a test, `mocks` can give this step's output: {{\"read_xp\": {{\"value\": 150}}}}."
    );
    StepError::new(StepErrorCode::MemberNotFound, message)
}

pub(super) fn no_such_board() -> StepError {
    let message =
        "leaderboardId names no leaderboard of this tenant. GET /v1/leaderboards lists them.";
    StepError::new(StepErrorCode::LeaderboardNotInCommunity, message)
}
