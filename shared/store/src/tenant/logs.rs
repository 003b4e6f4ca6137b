//! What the ledger and the audit log share. Each is a Redis stream. With a history database, workers
//! move its entries there; without one, it keeps the newest.

use std::time::{Duration, Instant};

use flumen_history::{AuditEntry, History, LedgerEntry, LogPosition, LogRange};
use flumen_model::duration::millis;
use flumen_model::protocol::{Error, Page, Result, TenantId};
use futures::future::{join_all, try_join_all};

use crate::records::unreadable;
use crate::{PageRequest, Store, Tag, TimeRange, args, script};

const MOST_KEPT_IN_REDIS: u64 = 10_000;
/// With this much quota for each entry, the two logs take a tenth of it at most.
const QUOTA_PER_ENTRY: u64 = 6_000;
const ENTRIES_PER_CALL: usize = 1_000;
const MAX_CALLS_PER_PAGE: usize = 100;
const CALLS_PER_WRITE: usize = 5;
const NOTE_INTERVAL: Duration = Duration::from_secs(1);
/// A newer entry could still be lost in a crash of Redis, together with the write that it records.
const SETTLING_TIME: Duration = Duration::from_secs(2);
/// A note can be lost, and none is made while there is no database.
const CHECK_INTERVAL: Duration = Duration::from_secs(60);
const TENANTS_PER_CHECK: usize = 200;

pub(super) trait LogEntry: Sized + Send + Sync {
    /// The stream's name.
    const LOG: &str;

    fn read(position: LogPosition, text: &str) -> Result<Self>;

    fn position(&self) -> LogPosition;

    fn archive(
        history: &History,
        tenant: TenantId,
        entries: &[Self],
    ) -> impl Future<Output = Result<()>> + Send;
}

impl Store {
    /// The argument that tells a script how many entries to keep.
    pub(super) async fn log_limit(&self, tenant: TenantId) -> Result<String> {
        if self.has_history() {
            return Ok(String::new());
        }
        let quota = self.tenant(tenant).await?.and_then(|tenant| self.storage_quota(&tenant));
        Ok(quota
            .map_or(MOST_KEPT_IN_REDIS, |bytes| MOST_KEPT_IN_REDIS.min(bytes / QUOTA_PER_ENTRY))
            .to_string())
    }

    /// Call it after adding to a log. The worker that answers one note also finds what came soon after.
    pub(super) async fn note_log(&self, tenant: TenantId) {
        let noted_at = &self.inner.tenants.logs_noted_at;
        if self.has_history() && noted_at.get(&tenant).is_none_or(|at| at.elapsed() > NOTE_INTERVAL)
        {
            noted_at.insert(tenant, Instant::now());
            self.send_note(tenant, String::new()).await.ok();
        }
    }

    async fn send_note(&self, tenant: TenantId, oldest_ms: String) -> Result<()> {
        self.call(
            script!(Hint, "fleet/note_logs"),
            Tag::Fleet,
            &args![tenant.to_string(), oldest_ms],
        )
        .await
    }

    /// Newest first. `read_archived` gives the database's newest matches in a range.
    pub(super) async fn read_log<Entry: LogEntry, Reading: Future<Output = Result<Vec<Entry>>>>(
        &self,
        tenant: TenantId,
        (times, page): (TimeRange, PageRequest<'_>),
        is_wanted: impl Fn(&Entry) -> bool,
        read_archived: impl FnOnce(History, LogRange, usize) -> Reading,
    ) -> Result<Page<Entry>> {
        let mut range = LogRange::new(times.since, times.until);
        if let Some(cursor) = page.cursor {
            range.before = range.before.min(cursor.parse().map_err(|()| Error::bad_cursor())?);
        }
        let mut items = Vec::new();
        for calls in 1.. {
            let entries = self.newest_entries::<Entry>(tenant, range).await?;
            let is_last = entries.len() < ENTRIES_PER_CALL;
            range.before = entries.last().map_or(range.before, Entry::position);
            items.extend(entries.into_iter().filter(&is_wanted));
            if is_last || items.len() > page.limit {
                break;
            }
            if calls == MAX_CALLS_PER_PAGE {
                return Ok(Page { items, next_cursor: Some(range.before.to_string()) });
            }
        }
        if let Some(history) = self.history().filter(|_| items.len() <= page.limit) {
            items
                .extend(read_archived(history.clone(), range, page.limit + 1 - items.len()).await?);
        }
        let has_more = items.len() > page.limit;
        items.truncate(page.limit);
        let next_cursor = items.last().filter(|_| has_more).map(|last| last.position().to_string());
        Ok(Page { items, next_cursor })
    }

    pub(super) async fn newest_entries<Entry: LogEntry>(
        &self,
        tenant: TenantId,
        range: LogRange,
    ) -> Result<Vec<Entry>> {
        if range.before <= range.from {
            return Ok(Vec::new());
        }
        let ends = (format!("({}", range.before), range.from.to_string());
        Ok(self.read_entries(tenant, "newest", ends, ENTRIES_PER_CALL).await?.1)
    }

    /// Also gives Redis's time.
    async fn read_entries<Entry: LogEntry>(
        &self,
        tenant: TenantId,
        begin_at: &str,
        ends: (String, String),
        most: usize,
    ) -> Result<(i64, Vec<Entry>)> {
        let args = args![Entry::LOG, begin_at, ends, most];
        let (now_ms, entries): (i64, Vec<(String, String)>) =
            self.call(script!(Read, "tenant/read_log"), Tag::Tenant(tenant), &args).await?;
        let read = |(id, text): &(String, String)| {
            Entry::read(id.parse().map_err(|()| unreadable::<Entry>())?, text)
        };
        Ok((now_ms, entries.iter().map(read).collect::<Result<_>>()?))
    }

    /// Moves a bounded part of some tenants' logs to the database. Returns whether any was due.
    pub async fn archive_logs(&self) -> Result<bool> {
        let args = args![millis(SETTLING_TIME), self.time_to_write_ms(), millis(CHECK_INTERVAL)];
        let (tenants, should_check): (Vec<String>, bool) =
            self.call(script!(Hint, "fleet/take_logs"), Tag::Fleet, &args).await?;
        let outcomes = join_all(tenants.iter().map(|tenant| self.archive_logs_of(tenant))).await;
        if should_check {
            self.check_all_logs().await?;
        }
        Ok(outcomes.into_iter().collect::<Result<Vec<_>>>()?.contains(&true))
    }

    async fn archive_logs_of(&self, id: &str) -> Result<bool> {
        let tenant = id.parse().map_err(|_| unreadable::<TenantId>())?;
        let moving = async {
            let in_ledger = self.archive_entries::<LedgerEntry>(tenant, SETTLING_TIME).await?;
            let in_audit_log = self.archive_entries::<AuditEntry>(tenant, SETTLING_TIME).await?;
            Ok((in_ledger || in_audit_log, self.oldest_entry_ms(tenant).await?))
        };
        let moved: Result<_> = moving.await;
        let left = match &moved {
            Ok((_, Some(oldest_ms))) => oldest_ms,
            Ok((_, None)) => "none",
            Err(_) => "unknown",
        };
        self.call::<()>(script!(Hint, "fleet/release_logs"), Tag::Fleet, &args![id, left]).await?;
        let (has_more, oldest_ms) = moved?;
        if oldest_ms.is_none() {
            // The release may have removed a note that came just before it.
            self.note_if_any(tenant).await?;
        }
        Ok(has_more)
    }

    /// Moves some of the entries that are at least this old. Returns whether more of them are left.
    pub(super) async fn archive_entries<Entry: LogEntry>(
        &self,
        tenant: TenantId,
        age: Duration,
    ) -> Result<bool> {
        let Some(history) = self.history() else { return Ok(false) };
        let (mut due, mut has_more) = (Vec::<Entry>::new(), true);
        while has_more && due.len() < CALLS_PER_WRITE * ENTRIES_PER_CALL {
            let first = due.last().map_or("-".into(), |last| format!("({}", last.position()));
            let (now_ms, mut entries) = self
                .read_entries::<Entry>(tenant, "oldest", (first, "+".into()), ENTRIES_PER_CALL)
                .await?;
            entries.retain(|entry| {
                now_ms - entry.position().time().as_millisecond() >= millis(age).cast_signed()
            });
            has_more = entries.len() == ENTRIES_PER_CALL;
            due.extend(entries);
        }
        let Some(last) = due.last().map(Entry::position) else { return Ok(false) };
        Entry::archive(history, tenant, &due).await?;
        let args = args![Entry::LOG, "through", last.to_string()];
        self.call::<()>(script!(Hint, "tenant/trim_log"), Tag::Tenant(tenant), &args).await?;
        Ok(has_more)
    }

    async fn oldest_entry_ms(&self, tenant: TenantId) -> Result<Option<String>> {
        let all = || ("-".to_owned(), "+".to_owned());
        let ((_, ledger), (_, audit)) = futures::try_join!(
            self.read_entries::<LedgerEntry>(tenant, "oldest", all(), 1),
            self.read_entries::<AuditEntry>(tenant, "oldest", all(), 1),
        )?;
        let times = ledger.iter().map(|entry| entry.at).chain(audit.iter().map(|entry| entry.at));
        Ok(times.min().map(|at| at.as_millisecond().to_string()))
    }

    async fn note_if_any(&self, tenant: TenantId) -> Result<()> {
        match self.oldest_entry_ms(tenant).await? {
            Some(oldest_ms) => self.send_note(tenant, oldest_ms).await,
            None => Ok(()),
        }
    }

    async fn check_all_logs(&self) -> Result<()> {
        let mut cursor = None;
        loop {
            let page = self.list_tenants(TENANTS_PER_CHECK, cursor.as_deref()).await?;
            try_join_all(page.items.iter().map(|tenant| self.note_if_any(tenant.id))).await?;
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }
}
