-- Accepts events: dedupes, stores and queues each.
-- ARGV: the gateway's id, then groups. A group is an admission, a count, and for each event its run id, head,
--   trigger, whether the gateway waits for it, and JSON extras (`lane`, `batch`, `seen`, `window`, `redo`) or ''.
-- Gives for each event 'accepted', 'stale', 'backlog', 'quota', 'duplicate RUN' or 'redone RUN'.

local SEEN_BYTES = 190
local EVENT_ARGUMENTS = 5
local gateway = ARGV[1]
local lapsing = {}

-- Expiry runs no script, so a timer gives the tenant these bytes back.
local function remember_event(workflow, extras, id)
  if not extras.window then return redis.call('SET', seen_key(extras.seen), id) end
  redis.call('SET', seen_key(extras.seen), id, 'PX', digits(extras.window))
  local grain = math.max(math.floor(extras.window / 24), 1000)
  local due = math.ceil((NOW + extras.window) / grain) * grain
  local bucket = workflow.tenant .. ':' .. digits(due)
  charge(workflow, SEEN_BYTES)
  increment(LAPSING, bucket, SEEN_BYTES)
  lapsing[bucket] = due
end

local function redo(first, id, trigger, extras)
  local run = load_run(first)
  run = run and newest_of_chain(run)
  if not run or not is_resumable(run) then return 'duplicate ' .. first end
  local refused = refusal(run.workflow, run.state.bytes)
  if refused then return refused end
  queue_retry(run, id, extras.lane, true, trigger)
  redis.call('SET', seen_key(extras.seen), id, 'KEEPTTL')
  return 'redone ' .. id
end

local NO_EXTRAS = {}

local function accept(workflow, at)
  local id, head, trigger = ARGV[at], ARGV[at + 1], ARGV[at + 2]
  local extras = ARGV[at + 4] == '' and NO_EXTRAS or cjson.decode(ARGV[at + 4])
  if redis.call('EXISTS', run_key(id)) == 1 then return 'accepted' end
  if not workflow then return 'stale' end
  local first = extras.seen and redis.call('GET', seen_key(extras.seen))
  if first == id then return 'accepted' end
  if first then return extras.redo and redo(first, id, trigger, extras) or 'duplicate ' .. first end
  local refused = refusal(workflow, #trigger)
  if refused then return refused end
  if extras.seen then remember_event(workflow, extras, id) end
  admit(workflow, id, head, trigger, {
    lane = extras.lane,
    batch = extras.batch,
    flight = not extras.window and extras.seen or nil,
    watchers = ARGV[at + 3] == '1' and gateway or nil,
  })
  workflow.newest_run = id
  return 'accepted'
end

local outcomes, at = {}, 2
while ARGV[at] do
  local workflow = open_admission(at)
  local count = tonumber(ARGV[at + ADMISSION_ARGUMENTS])
  at = at + ADMISSION_ARGUMENTS + 1
  for _ = 1, count do
    outcomes[#outcomes + 1] = accept(workflow, at)
    at = at + EVENT_ARGUMENTS
  end
  if workflow then close_admission(workflow, workflow.newest_run) end
end
for bucket, due in pairs(lapsing) do set_timer('lapse:' .. bucket, due) end
flush()
return table.concat(outcomes, '\n')
