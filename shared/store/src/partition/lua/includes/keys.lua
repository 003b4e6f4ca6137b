-- Every key of a partition. All of them begin with PREFIX, which holds the partition's hash tag.

local TURNS = PREFIX .. 'turns' -- sorted set: tenants with claimable runs, by virtual time
local TURN_CLOCK = PREFIX .. 'turn-clock' -- string: the virtual time of the last turn
local LEASES = PREFIX .. 'leases' -- sorted set: running runs and groups, by the end of their lease
local HOLDERS = PREFIX .. 'holders' -- hash: running run to its lease's token, then the last chunk written under it
local GROUPS = PREFIX .. 'groups' -- hash: a token to the runs that share its lease; see `groups.lua`
local OFFERS = PREFIX .. 'offers' -- hash: worker to 'SLOTS UNTIL', how many runs it may be handed and until when
local WATCHERS = PREFIX .. 'watchers' -- hash: run to the processes that began to wait for it after it was accepted
local SUSPECTS = PREFIX .. 'suspects' -- list: runs suspected of crashing workers
local TIMERS = PREFIX .. 'timers' -- sorted set: 'KIND:SUBJECT', by when it is due
local SCHEDULES = PREFIX .. 'schedules' -- sorted set: workflows, by their next tick
local PENDING_REFUNDS = PREFIX .. 'lapsing' -- hash: 'TENANT:TIME' to bytes in keys that expire by then
local RETENTION = PREFIX .. 'retention' -- string: the limits on history under which its timers were set
local ARCHIVING = PREFIX .. 'archiving' -- string, expiring: workers that have a history database keep it set
local UNARCHIVED = PREFIX .. 'unarchived' -- sorted set: workflows with something to write there, by when it may be
local OUTBOX = PREFIX .. 'outbox' -- sorted set: tenants with messages for other hash tags, by when one may be taken
local MESSAGES = PREFIX .. 'messages' -- hash: each of those messages by its name, 'KIND SUBJECT'

local WORK_CHANNEL, OUTBOX_CHANNEL = PREFIX .. 'work', PREFIX .. 'posted'

-- hash: `control` (JSON), `order` (of the newest run), counts for each final status and `repaired`, and the sample:
-- `sampleRun` or, once that run has gone, `sample` and `sampleOf`; until there is either, `testSample`.
-- `documentBytes` and `sampleBytes` are what its tenant is charged for it.
-- Beside it, each behind a colon:
--   revisions, log     hash of documents and sorted set of descriptions, by revision
--   STAGE              sorted set of the runs in that stage, by order
--   STAGE:ended        sorted set of the runs in a final stage, by when they ended, or see `archive.lua`
--   failed:retried     sorted set of the failed runs that are not unresolved, by when to look at them
--   seen, seen:TIME    sorted set of times; list of the fingerprints whose dedupe keys expire by then
--   lanes, lane:KEY    hash of how many runs hold each concurrency key; sorted set of those waiting for it
--   starts, starts:KEY     sorted set of the starts within the rate limit's window, of all runs or of one rate key
--   throttle:KEY       sorted set of the runs that wait for that key's rate, by order
--   throttled:due      sorted set of those keys, by when a run may start
--   debounce           hash: debounce key to 'RUN FIRST', its newest run and when the first of the series came
--   debounced:due      sorted set of the debounced runs, by when they may start
--   batch:ID           hash of a batch's counts: `open`, and each final status; `redoUntil`
--   batch:ID:runs      sorted set of its runs, by order
--   batch:ID:superseded     set of its unfinished runs whose record has a newer run
--   batch:ID:waiting   set of its other runs that are waiting
local function workflow_key(id) return PREFIX .. 'workflow:' .. id end

-- hash, with no line break in any value, or a string of the same fields; see `packed.lua`. Decoding JSON in Lua is
-- slow, so scripts usually decode only `route`:
--   route              the run's metadata as JSON; the text is the same for runs that arrive together
--   head, trigger, 1 to N (the journal's chunks), result, output (if spilled)     opaque
--   end                'STATUS FINISHED_AT ORDER BYTES ERROR_CODE'
--   state              JSON that most runs lack: counts of signals and of expired leases, links to a retry, `dismissed`
--                      and `erased`
--   archived           the run is a stub, and its payloads are in the history database
--   signal:N, once:NAME     each signal, and each request or link that has sent one
--   wait:ADDRESS       each open wait that a signal was sent to
--   size:              'BYTES CHUNKS' of the first chunks of a long journal
--   parent             the subscription of the step that waits for the run
--   subscribed         the run has had subscriptions of its own
local RUN = PREFIX .. 'run:'

-- set: the run's open subscriptions
local function subscriptions_key(id) return PREFIX .. 'subscriptions:' .. id end

-- string, expiring: the sealed answer of the run's `respond` step
local function response_key(id) return PREFIX .. 'response:' .. id end

-- string, expiring: that a child was started, a signal sent or a subscription withdrawn
local function marker_key(kind, name) return PREFIX .. kind .. ':' .. name end

-- string, expiring: how often the runs under one first run have called back into a workflow
local function recursion_key(name) return PREFIX .. 'recursion:' .. name end

-- Beside it, each behind a colon:
--   waiting            sorted set, expiring: the subscriptions to a signal's name and key, by when they expire
--   kept               hash, expiring: its last signal's `text`, and the `refund` of that
--   sending            sorted set: its messages in the outbox, by when they were sent
local function topic_key(tenant, topic) return PREFIX .. 'topic:' .. tenant .. ':' .. topic end

-- sorted set: the subscriptions that a signal's message has yet to reach
local function recipients_key(message) return PREFIX .. 'recipients:' .. message end

-- sorted set: the names of the tenant's messages, by when each may be taken
local function outbox_key(tenant) return PREFIX .. 'tenant:' .. tenant .. ':outbox' end

-- hash: `bytes` stored in this partition; copies of its `weight`, `quota` and `suspended`; the bytes that it has
-- `elsewhere`; and the notes of `tenants.lua` and `history.lua`
local function tenant_key(id) return PREFIX .. 'tenant:' .. id end

-- sorted set: the tenant's workflows with claimable runs, by their last turn
local function ready_key(tenant) return PREFIX .. 'tenant:' .. tenant .. ':ready' end

-- sorted set: the tenant's waiting runs that did not fit in TIMERS, by when they wake
local function sleepers_key(tenant) return PREFIX .. 'tenant:' .. tenant .. ':sleepers' end

-- sorted set: the tenant's workflows with history that may be dropped for room, by the oldest of it
local function history_key(tenant) return PREFIX .. 'tenant:' .. tenant .. ':history' end

-- string, expiring: the run that was created for an event or for a retry's idempotency key
local function seen_key(fingerprint) return PREFIX .. 'seen:' .. fingerprint end

-- hash, expiring: the fields of a large retry, which become its run when it is queued
local function staged_key(name) return PREFIX .. 'staged:' .. name end

-- string, expiring: a command's reply
local function reply_key(request) return PREFIX .. 'reply:' .. request end

-- string, expiring: a worker's last token, and the runs and the group claimed under it
local function last_claim_key(worker) return PREFIX .. 'claim:' .. worker end

-- string, expiring: the number of a process's last call that accepted events, and its result
local function last_intake_key(process) return PREFIX .. 'intake:' .. process end

local function inbox_channel(process) return PREFIX .. 'inbox:' .. process end

local function hand_off_channel(worker) return PREFIX .. 'hand-off:' .. worker end

-- A run is in exactly one stage until it is trimmed from the history. This maps each stage to the status that users
-- see. A run in a group is `running`, but is not in that set.
local STATUS_OF = {
  queued = 'queued', -- may start, unless its workflow is paused or over its rate
  blocked = 'queued', -- behind others with its concurrency key
  debounced = 'queued', -- a newer run with its debounce key may still take its place
  throttled = 'queued', -- over the rate of its rate key
  resumed = 'queued', -- has started before, or is a test: nothing holds it back
  suspect = 'queued', -- may have crashed its workers, so it runs beside few other suspects
  running = 'running',
  waiting = 'waiting',
  succeeded = 'succeeded',
  failed = 'failed',
  cancelled = 'cancelled',
}
local FINAL = { succeeded = true, failed = true, cancelled = true }
