-- Fires due timers and requeues runs whose lease has expired, a bounded number of each.
-- Arguments: whether to requeue expired leases, then the result and error code for a run that keeps crashing workers.
-- Result: {now, when the next timer or later tick is due or 0, whether runs are claimable, {workflow, due tick, ...}}.
-- include: clock, numbers, keys, workflows, runs, changes, lanes, finish, history

local BUDGET = 400
local MAX_TICKS = 64
local EXPIRIES_BEFORE_SUSPECT, EXPIRIES_BEFORE_FAILURE = 3, 6

-- There is a handler for each kind of timer. One that may handle many runs returns how many it handled.
local TIMER_HANDLERS = {}

function TIMER_HANDLERS.run(id)
  local run = load_run(id)
  if run and run.stage == 'waiting' then move(run, 'resumed') end
end

function TIMER_HANDLERS.offer(id)
  local workflow = load_workflow(id)
  if workflow then newly_claimable[workflow] = true end
end

function TIMER_HANDLERS.history(id, budget)
  local workflow = load_workflow(id)
  return workflow and trim_history(workflow, budget)
end

function TIMER_HANDLERS.purge(id, budget)
  local workflow = load_any_workflow(id)
  return workflow and purge_workflow(workflow, budget)
end

-- This refunds the bytes of keys that have expired. `refund_later` sets it.
function TIMER_HANDLERS.lapse(bucket)
  local bytes = redis.call('HGET', PENDING_REFUNDS, bucket) or 0
  redis.call('HDEL', PENDING_REFUNDS, bucket)
  charge(string.match(bucket, '^[^:]+'), -bytes)
end

-- This starts blocked runs after a concurrency limit was raised or removed.
function TIMER_HANDLERS.lanes(subject)
  local id, cursor = string.match(subject, '^([^:]+):(%d+)$')
  local workflow = load_workflow(id)
  if not workflow then return end
  local page = redis.call('HSCAN', workflow.key .. ':lanes', cursor, 'COUNT', 20)
  for index = 1, #page[2], 2 do fill_lane(workflow, page[2][index], active_in_lane(workflow, page[2][index])) end
  if page[1] ~= '0' then set_timer('lanes:' .. id .. ':' .. page[1], NOW) end
  return BUDGET
end

-- A run becomes a suspect when its lease keeps expiring with no chunk written in between.
local function requeue_expired(id)
  local run = load_run(id)
  if not run or run.stage ~= 'running' then return remove(LEASES, id) end
  local state, fields = run.state, redis.call('HLEN', run.key) - redis.call('HEXISTS', run.key, 'state')
  local expiries = state.fieldsAtLapse == fields and state.lapses + 1 or 1
  state.lapses, state.fieldsAtLapse = expiries, fields
  save_state(run)
  if expiries >= EXPIRIES_BEFORE_FAILURE then
    finish_without_worker(run, 'failed', ARGV[2], ARGV[3])
  elseif expiries >= EXPIRIES_BEFORE_SUSPECT then
    move(run, 'suspect')
    redis.call('RPUSH', SUSPECTS, id)
  else
    move(run, 'resumed')
  end
end

local function due(key, most, ...) return redis.call('ZRANGEBYSCORE', key, '-inf', NOW, 'LIMIT', 0, most, ...) end

local budget = BUDGET
for _, timer in ipairs(due(TIMERS, BUDGET)) do
  if budget <= 0 then break end
  local kind, subject = string.match(timer, '^(%a+):(.*)$')
  -- A timer of a kind that only a newer release knows is left for that release's workers.
  if TIMER_HANDLERS[kind] then
    redis.call('ZREM', TIMERS, timer)
    budget = budget - math.max(TIMER_HANDLERS[kind](subject, budget) or 1, 1)
  end
end
local expired = ARGV[1] == '1' and due(LEASES, BUDGET) or {}
for _, id in ipairs(expired) do requeue_expired(id) end
flush()

local next_tick = redis.call('ZRANGEBYSCORE', SCHEDULES, '(' .. digits(NOW), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
local next_due = math.min(lowest_score(TIMERS) or math.huge, tonumber(next_tick) or math.huge)
if #expired == BUDGET then next_due = NOW end
local claimable = redis.call('EXISTS', TURNS, SUSPECTS)
local ticks = due(SCHEDULES, MAX_TICKS, 'WITHSCORES')
return { NOW, next_due < math.huge and next_due or 0, claimable > 0 and 1 or 0, ticks }
