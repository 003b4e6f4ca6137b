-- Fires due timers, a bounded number of them.
-- Arguments: how many succeeded and how many failed runs a workflow keeps, and whether there is a history database.
-- Result: {now, when the next timer or later tick is due or 0, {whether there are claimable runs, suspects, groups,
--   expired leases}, {workflow, due tick, ...}, {tenant whose usage the other partitions should be told, ...}, runs
--   dropped for room}.
-- include: clock, numbers, keys, workflows, tenants, runs, changes, lanes, dedupe, archive, history, purge, offers
-- include: debounce, throttle

local BUDGET = 400
local MAX_TICKS = 64
local SLEEPERS_PER_TURN = 200
local SHARE_INTERVAL, ROOM_INTERVAL = 1000, 250
local MOST_KEPT = { succeeded = tonumber(ARGV[1]), failed = tonumber(ARGV[2]), cancelled = tonumber(ARGV[2]) }
local to_share, dropped_for_room = {}, 0

local function due(key, most, ...) return redis.call('ZRANGEBYSCORE', key, '-inf', NOW, 'LIMIT', 0, most, ...) end

-- There is a handler for each kind of timer. One that may handle many runs returns how many it handled.
local TIMER_HANDLERS = {}

function TIMER_HANDLERS.run(id)
  local run = load_run(id)
  if run and run.stage == 'waiting' then move(run, 'resumed') end
end

-- The timer is set again for now at the earliest, which puts it behind other tenants' timers.
function TIMER_HANDLERS.wake(tenant)
  local key = sleepers_key(tenant)
  local ids = due(key, SLEEPERS_PER_TURN)
  for _, id in ipairs(ids) do TIMER_HANDLERS.run(id) end
  if #ids > 0 then redis.call('ZREMRANGEBYRANK', key, 0, #ids - 1) end
  local next_due = lowest_score(key)
  if next_due then set_timer('wake:' .. tenant, math.max(next_due, NOW)) end
  return #ids
end

function TIMER_HANDLERS.room(id, budget)
  local tenant = load_tenant(id)
  if not tenant.stored[1] then return end
  local share_at = (redis.call('HGET', tenant.key, 'sharedAt') or 0) + SHARE_INTERVAL
  if share_at > NOW then
    set_timer('room:' .. id, share_at)
  else
    to_share[#to_share + 1] = id
    redis.call('HSET', tenant.key, 'sharedAt', digits(NOW))
  end
  local done, dropped = drop_for_room(tenant, budget)
  dropped_for_room = dropped_for_room + dropped
  if tenant.used > tenant.trim then set_timer('room:' .. id, dropped > 0 and NOW or NOW + ROOM_INTERVAL) end
  return done
end

function TIMER_HANDLERS.seen(subject) drop_seen_list(string.match(subject, '^([^:]+):([^:]+):(%d+)$')) end

function TIMER_HANDLERS.offer(id)
  local workflow = load_workflow(id)
  if workflow then newly_claimable[workflow] = true end
end

function TIMER_HANDLERS.debounce(id, budget)
  local workflow = load_workflow(id)
  return workflow and release_debounced(workflow, budget)
end

function TIMER_HANDLERS.throttle(id, budget)
  local workflow = load_workflow(id)
  return workflow and release_throttled(workflow, budget)
end

-- This queues throttled runs again after their rate was changed, a page at a time by their order.
function TIMER_HANDLERS.rate(subject, budget)
  local id, after = string.match(subject, '^([^:]+):(%d+)$')
  local workflow = load_workflow(id)
  if not workflow then return end
  -- The other timer may have moved some of them.
  flush()
  local scored = redis.call('ZRANGEBYSCORE', stage_key(workflow, 'throttled'), '(' .. after, '+inf', 'WITHSCORES',
    'LIMIT', 0, budget)
  for index = 1, #scored, 2 do
    local run = load_run(scored[index])
    leave_throttle(workflow, run.meta, run.id)
    move(run, 'queued')
  end
  if #scored == 2 * budget then set_timer('rate:' .. id .. ':' .. digits(tonumber(scored[#scored])), NOW) end
  return #scored / 2
end

function TIMER_HANDLERS.history(id, budget)
  local workflow = load_workflow(id)
  return workflow and trim_history(workflow, MOST_KEPT, budget)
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
  local next_cursor, promoted = page[1] ~= '0' and page[1], 0
  for index = 1, #page[2], 2 do
    promoted = promoted + fill_lane(workflow, page[2][index], active_in_lane(workflow, page[2][index]))
    if promoted >= MAX_PROMOTED then
      next_cursor = cursor
      break
    end
  end
  if next_cursor then set_timer('lanes:' .. id .. ':' .. next_cursor, NOW) end
  return BUDGET
end

if ARGV[3] == '1' then keep_archiving() end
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
flush()
-- This removes offers that have ended, which no hand-off may come to do.
choose_offer(0)

local next_tick = redis.call('ZRANGEBYSCORE', SCHEDULES, '(' .. digits(NOW), '+inf', 'WITHSCORES', 'LIMIT', 0, 1)[2]
local next_due = math.min(lowest_score(TIMERS) or math.huge, tonumber(next_tick) or math.huge)
local in_use = { redis.call('EXISTS', TURNS), redis.call('EXISTS', SUSPECTS), redis.call('EXISTS', GROUPS) }
in_use[4] = #due(LEASES, 1)
local ticks = due(SCHEDULES, MAX_TICKS, 'WITHSCORES')
return { NOW, next_due < math.huge and next_due or 0, in_use, ticks, to_share, dropped_for_room }
