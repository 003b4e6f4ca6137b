//! Leaderboards: a score for each member, and ranks.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Collection;
use super::fields::from_stored;
use crate::records::{checked_name, page, page_size, unreadable};
use crate::{Script, Store, Tag, args, script};
use flumen_model::protocol::{Error, LeaderboardId, MemberId, Page, RequestId, Result, TenantId};

const BOARDS: Collection = Collection { key: "boards", plural: "leaderboards" };

static GET: &Script = script!(Read, "tenant/get_leaderboard");

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Leaderboard {
    pub id: LeaderboardId,
    pub name: String,
    /// Highest score first.
    pub entries: Vec<LeaderboardEntry>,
    /// Send it as `cursor` for the next entries. Null after the last.
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LeaderboardEntry {
    pub member_id: MemberId,
    pub email: String,
    #[schemars(with = "f64")]
    pub score: Value,
    /// From 1. Equal scores share a rank.
    pub rank: u64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LeaderboardSummary {
    pub id: LeaderboardId,
    pub name: String,
}

impl Store {
    pub async fn create_leaderboard(
        &self,
        tenant: TenantId,
        request: RequestId,
        name: &str,
    ) -> Result<Leaderboard> {
        let (id, name) = (LeaderboardId(request.0), checked_name(name)?);
        self.put_entry(tenant, &BOARDS, &id.to_string(), name).await?;
        Ok(Leaderboard { id, name: name.into(), entries: Vec::new(), next_cursor: None })
    }

    pub async fn leaderboard(
        &self,
        tenant: TenantId,
        id: &str,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Leaderboard> {
        type Entry = (String, String, String, u64);
        let id = parse_id(id).ok_or_else(no_such_leaderboard)?;
        let first: u32 = cursor.unwrap_or("0").parse().map_err(|_| {
            Error::invalid("cursor", "Send the nextCursor of the page before, or no cursor.")
        })?;
        let next = first as usize + page_size(limit);
        let found: Option<(String, Vec<Entry>)> =
            self.call(GET, Tag::Tenant(tenant), &args![id.to_string(), first, next]).await?;
        let (name, entries) = found.ok_or_else(no_such_leaderboard)?;
        let next_cursor = (entries.len() > page_size(limit)).then(|| next.to_string());
        let entries =
            entries.into_iter().take(page_size(limit)).map(|(member, email, score, rank)| {
                let member_id = member.parse().map_err(|_| unreadable::<MemberId>())?;
                Ok(LeaderboardEntry { member_id, email, score: from_stored(&score)?, rank })
            });
        Ok(Leaderboard { id, name, entries: entries.collect::<Result<_>>()?, next_cursor })
    }

    pub async fn leaderboard_exists(&self, tenant: TenantId, id: &str) -> Result<bool> {
        let Some(id) = parse_id(id) else { return Ok(false) };
        let names = self.hash_values(Tag::Tenant(tenant), BOARDS.key, &[id.to_string()]).await?;
        Ok(names.iter().any(Option::is_some))
    }

    /// By name.
    pub async fn list_leaderboards(
        &self,
        tenant: TenantId,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<LeaderboardSummary>> {
        let stored = self.whole_hash(Tag::Tenant(tenant), BOARDS.key).await?;
        let boards = stored.into_iter().map(|(id, name)| {
            Ok(LeaderboardSummary {
                id: parse_id(&id).ok_or_else(unreadable::<LeaderboardId>)?,
                name,
            })
        });
        let position = |board: &LeaderboardSummary| format!("{} {}", board.name, board.id);
        Ok(page(boards.collect::<Result<_>>()?, position, limit, cursor))
    }

    pub async fn delete_leaderboard(&self, tenant: TenantId, id: &str) -> Result<()> {
        let id = parse_id(id).ok_or_else(no_such_leaderboard)?.to_string();
        let owned = ["scores", "ranks"].map(|part| format!("board:{id}:{part}"));
        let existed = self.remove_entry(tenant, &BOARDS, &id, &owned).await?;
        if existed { Ok(()) } else { Err(no_such_leaderboard()) }
    }
}

pub(super) fn parse_id(id: &str) -> Option<LeaderboardId> {
    id.trim().parse().ok()
}

fn no_such_leaderboard() -> Error {
    Error::not_found("such leaderboard")
}
