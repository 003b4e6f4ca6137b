//! Reading a run a page at a time, so that no call to Redis is long however large the run is.

use flumen_model::protocol::{Result, RunId, TenantId};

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
    data: RunData,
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
            let Some(mut page) = self.page(chunk, signal, false).await? else { return Ok(None) };
            if data.is_continued_by(&mut page) {
                return Ok(Some(Reading { reader: self, page, data }));
            }
        }
        let page = self.page(1, 1, self.sender.is_none()).await?;
        Ok(page.map(|page| Reading { reader: self, page, data: RunData::default() }))
    }

    async fn page(
        &self,
        chunk: usize,
        signal: usize,
        with_trigger: bool,
    ) -> Result<Option<Fields>> {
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
        Ok((!flat.is_empty()).then(|| Fields::from_pairs(flat)))
    }
}

impl Reading<'_> {
    /// The run with its trigger alone.
    pub fn without_journal(mut self) -> Result<StoredRun> {
        (self.page.chunks, self.page.signals) = Default::default();
        self.data.add(&mut self.page, &[], &mut Keep::All)?;
        let (info, head) = (self.page.info(self.reader.id)?, decode(&self.page.head)?);
        self.page.into_run(info, head, self.data)
    }

    /// The run's status comes with the last page, so it agrees with the journal.
    pub async fn finish(self, mut keep: Keep<'_>) -> Result<Option<StoredRun>> {
        let Self { reader, mut page, mut data } = self;
        let head: Head = decode(&page.head)?;
        loop {
            data.add(&mut page, &head.handovers, &mut keep)?;
            if !page.is_partial() {
                let info = page.info(reader.id)?;
                return page.into_run(info, head, data).map(Some);
            }
            let (chunk, signal) = (data.read.chunks.count + 1, data.read.signals.count + 1);
            let Some(next) = reader.page(chunk, signal, false).await? else { return Ok(None) };
            page = next;
        }
    }
}
