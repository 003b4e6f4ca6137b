//! What the runs on a worker share besides its slots. Each has a bound, and tenants take turns.

mod account;
mod ramp;
pub(crate) mod threads;

use std::num::NonZeroUsize;

use clap::Args;
use clap::builder::RangedU64ValueParser;
use flumen_budget::{Budget, CpuPool, memory_limit};
use flumen_model::limits;
use flumen_model::protocol::TenantId;
use foldhash::HashSet;
use nix::sys::resource::{Resource, getrlimit};
use parking_lot::RwLock;

pub(crate) use self::account::{Account, Reservation};
use self::ramp::Ramp;

const ASSUMED_MEMORY_LIMIT: usize = 2 << 30;
/// The rest is for caches, sandbox processes, and what a step needs only for a moment.
const MEMORY_PERCENT: usize = 30;
const MIN_MEMORY: usize = 16 << 20;
/// A tenant that holds less than this part of the memory does not wait for it.
const SMALL_SHARE: usize = 32;
const OVERDRAFTS: usize = 4;
/// Mail servers turn away a client that opens many connections.
const MAIL_CONNECTIONS: usize = 16;
/// Each call may come back with a large output.
const CODE_CALLS_PER_TENANT: usize = 128;
const PREVIEWS: usize = 4;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Worker")]
pub struct BudgetSettings {
    /// The memory for runs' data, which tenants share [default: 30% of the container's limit, or
    /// of 2GiB]
    #[arg(long, env = "FLUMEN_WORKER_MEMORY", value_parser = memory)]
    pub worker_memory: Option<usize>,
    /// HTTP calls in flight, which tenants share. No more than half of the open-file limit is used
    #[arg(long, env = "FLUMEN_MAX_HTTP_CALLS", default_value_t = 2_048)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(2..))]
    pub max_http_calls: usize,
}

pub(crate) struct Budgets {
    pub memory: Budget<TenantId>,
    /// When a tenant has used up its memory, one of its runs may go on, so that they do not all wait
    /// for one another.
    overdrafts: Budget<TenantId>,
    pub http_calls: Budget<TenantId>,
    call_ramp: Ramp,
    pub mail: Budget<TenantId>,
    pub code_calls: Budget<TenantId>,
    pub previews: Budget<TenantId>,
    pub run_threads: CpuPool<TenantId>,
    /// Edits have their own, so that they do not wait behind the runs that they are meant to mend.
    pub command_threads: CpuPool<TenantId>,
    /// Those of the tenants with runs here that the operator has suspended.
    pub suspended: RwLock<HashSet<TenantId>>,
}

impl Budgets {
    pub fn new(settings: &BudgetSettings, threads: NonZeroUsize) -> Self {
        let usual_memory = memory_limit().unwrap_or(ASSUMED_MEMORY_LIMIT) / 100 * MEMORY_PERCENT;
        let open_files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let http_calls =
            settings.max_http_calls.min((open_files / 2).try_into().unwrap_or(usize::MAX));
        Self {
            memory: Budget::new("worker_memory", settings.worker_memory.unwrap_or(usual_memory)),
            overdrafts: Budget::with_cap("worker_overdrafts", OVERDRAFTS, 1),
            http_calls: Budget::new("worker_http_calls", http_calls),
            call_ramp: Ramp::default(),
            mail: Budget::new("worker_mail", MAIL_CONNECTIONS),
            code_calls: Budget::with_cap(
                "worker_code_calls",
                8 * CODE_CALLS_PER_TENANT,
                CODE_CALLS_PER_TENANT,
            ),
            previews: Budget::with_cap("worker_previews", PREVIEWS, PREVIEWS / 2),
            run_threads: CpuPool::new("worker_run_threads", threads),
            command_threads: CpuPool::new("worker_command_threads", threads),
            suspended: RwLock::default(),
        }
    }

    pub fn is_short_of_memory(&self, tenant: TenantId) -> bool {
        self.is_memory_scarce()
            && (self.memory.room(tenant) == 0 || self.memory.is_waiting(tenant))
            && !self.holds_little(tenant, 0)
    }

    /// Until then, no tenant is near its share.
    pub fn is_memory_scarce(&self) -> bool {
        self.memory.used() >= self.memory.limit() / 2
    }

    /// Whether the tenant need not wait for `more`, even if overdrafts have filled the budget.
    fn holds_little(&self, tenant: TenantId, more: usize) -> bool {
        let limit = self.memory.limit();
        self.memory.held(tenant) + more <= limit / SMALL_SHARE && self.memory.used() < 2 * limit
    }

    pub fn tenants_short_of_memory(&self) -> Vec<TenantId> {
        if !self.is_memory_scarce() {
            return Vec::new();
        }
        let tenants = self.memory.holdings().into_iter().map(|(tenant, _)| tenant);
        tenants.filter(|tenant| self.is_short_of_memory(*tenant)).collect()
    }
}

fn memory(text: &str) -> Result<usize, String> {
    let bytes = limits::bytes(text)?;
    if bytes < MIN_MEMORY { Err("it must be at least 16MiB".into()) } else { Ok(bytes) }
}
