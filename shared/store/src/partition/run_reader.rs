//! Reading a run a page at a time, so that no call is long however large the run is. It reads from
//! Redis or from the history database, and follows a run that moves meanwhile.

use flumen_model::protocol::{Result, RunId, TenantId};

use super::history::ArchivedRun;
use super::run_data::{Keep, RunData};
use super::run_hash::Fields;
use super::{Head, StoredRun, decode};
use crate::{Store, args, script};

#[derive(Clone, Copy)]
pub(super) struct RunReader<'a> {
    store: &'a Store,
    /// Without one, it finds any tenant's run.
    tenant: Option<TenantId>,
    id: RunId,
    /// It is read for this sender of signals, who does not need its trigger.
    sender: Option<&'a str>,
}

/// A read that has its first page.
pub(super) struct Reading<'a> {
    reader: RunReader<'a>,
    pub page: Fields,
    /// It gives the later pages, once the run has left Redis.
    archived: Option<Box<ArchivedRun>>,
    data: RunData,
    chunks_read: usize,
    signals_read: usize,
}

impl<'a> RunReader<'a> {
    pub fn new(store: &'a Store, tenant: Option<TenantId>, id: RunId) -> Self {
        Self { store, tenant, id, sender: None }
    }

    pub fn for_sender(self, sender: &'a str) -> Self {
        Self { sender: Some(sender), ..self }
    }

    /// Only what the run has gained since `earlier` is read. `None` if there is no such run.
    pub async fn begin(self, earlier: Option<RunData>) -> Result<Option<Reading<'a>>> {
        if let Some(data) = earlier {
            let (chunk, signal) = (data.read.chunks.count.max(1), data.read.signals.count.max(1));
            let mut page = self.page_in_redis(chunk, signal, false).await?;
            if page.has_payloads() && data.is_continued_by(&mut page) {
                return Ok(Some(Reading::new(self, page, None, data)));
            }
        }
        let page = self.page_in_redis(1, 1, self.sender.is_none()).await?;
        if page.has_payloads() {
            return Ok(Some(Reading::new(self, page, None, RunData::default())));
        }
        let found = self.find_archived(page).await?;
        Ok(found.map(|(page, rest)| Reading::new(self, page, Some(rest), RunData::default())))
    }

    /// The page is empty but for the time if Redis does not have the run.
    pub async fn page_in_redis(
        &self,
        chunk: usize,
        signal: usize,
        with_trigger: bool,
    ) -> Result<Fields> {
        let (id, tenant) = (self.id, self.tenant.map(|id| id.to_string()).unwrap_or_default());
        let args = args![
            tenant,
            id.to_string(),
            chunk,
            signal,
            with_trigger,
            self.sender.unwrap_or_default()
        ];
        let script = script!(Read, "partition/read_run");
        let flat: Vec<String> = self.store.call(script, id.partition().into(), &args).await?;
        Ok(Fields::from_pairs(flat))
    }

    async fn find_archived(&self, in_redis: Fields) -> Result<Option<(Fields, Box<ArchivedRun>)>> {
        let found = Box::pin(ArchivedRun::find(self.store, self.tenant, self.id, in_redis)).await?;
        Ok(found.map(|(page, rest)| (page, Box::new(rest))))
    }
}

impl Fields {
    pub(super) fn has_payloads(&self) -> bool {
        !self.meta.is_empty() && !self.is_stub
    }
}

impl<'a> Reading<'a> {
    fn new(
        reader: RunReader<'a>,
        page: Fields,
        archived: Option<Box<ArchivedRun>>,
        data: RunData,
    ) -> Self {
        let (chunks_read, signals_read) = (data.read.chunks.count, data.read.signals.count);
        let mut reading = Self { reader, page, archived, data, chunks_read, signals_read };
        reading.note_page();
        reading
    }

    /// The run with its trigger alone.
    pub fn without_journal(mut self) -> Result<StoredRun> {
        (self.page.chunks, self.page.signals) = Default::default();
        self.data.add(&mut self.page, &[], &mut Keep::All)?;
        let (info, head) = (self.page.info(self.reader.id)?, decode(&self.page.head)?);
        self.page.into_run(info, head, self.data)
    }

    /// The run's status comes with the last page, so it agrees with the journal.
    pub async fn finish(mut self, mut keep: Keep<'_>) -> Result<Option<StoredRun>> {
        let head: Head = decode(&self.page.head)?;
        loop {
            self.data.add(&mut self.page, &head.handovers, &mut keep)?;
            if !self.page.is_partial() {
                let info = self.page.info(self.reader.id)?;
                return self.page.into_run(info, head, self.data).map(Some);
            }
            if !self.turn_page().await? {
                return Ok(None);
            }
        }
    }

    /// Call it only on a partial page. Returns false if the run has gone.
    pub async fn turn_page(&mut self) -> Result<bool> {
        let next = match &mut self.archived {
            Some(archived) => archived.next_page(self.reader.store).await?,
            None => self.next_page_wherever().await?,
        };
        let Some(page) = next else { return Ok(false) };
        self.page = page;
        self.note_page();
        Ok(true)
    }

    async fn next_page_wherever(&mut self) -> Result<Option<Fields>> {
        let page =
            self.reader.page_in_redis(self.chunks_read + 1, self.signals_read + 1, false).await?;
        if page.has_payloads() {
            return Ok(Some(page));
        }
        let (page, archived) = self.reader.find_archived(page).await?.unzip();
        self.archived = archived;
        Ok(page)
    }

    /// The database's pages begin at the start, so this drops what Redis has given already.
    fn note_page(&mut self) {
        let Fields { chunks, signals, .. } = &mut self.page;
        for (parts, read) in [(chunks, &mut self.chunks_read), (signals, &mut self.signals_read)] {
            parts.retain(|number, _| number > read);
            *read = parts.last_key_value().map_or(*read, |(last, _)| *last);
        }
    }
}
