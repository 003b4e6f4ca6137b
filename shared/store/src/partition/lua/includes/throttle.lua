-- A rate for each key. It is checked when a run is about to start, so a pause or an outage causes no burst. A run
-- that is over it waits in order with the others of its key, and a timer queues as many of those as may start.
-- include: clock, numbers, packed, runs, changes

local NO_RATE_KEY = '-'

local function throttle_key(workflow, key) return workflow.key .. ':throttle:' .. key end

-- Returns how many runs of the key may start now, when one more may, and the set of its recent starts.
local function room_in_rate(workflow, key)
  if not workflow.isRateKeyed then return math.huge, NOW end
  local starts = workflow.key .. ':starts:' .. key
  redis.call('ZREMRANGEBYSCORE', starts, '-inf', NOW - workflow.per)
  return workflow.rate - redis.call('ZCARD', starts), (lowest_score(starts) or NOW) + workflow.per, starts
end

-- Counts the start of a run that has left the queue, or else makes it wait. Returns whether it may start.
local function pass_throttle(workflow, id, order)
  local key = load_meta((get_fields(id, 'route'))).rateKey or NO_RATE_KEY
  local room, due, starts = room_in_rate(workflow, key)
  if room > 0 and (lowest_score(throttle_key(workflow, key)) or math.huge) > tonumber(order) then
    redis.call('ZADD', starts, NOW, id)
    redis.call('PEXPIRE', starts, workflow.per)
    return true
  end
  due = room > 0 and NOW or due
  redis.call('ZADD', throttle_key(workflow, key), order, id)
  redis.call('ZADD', workflow.key .. ':throttled:due', 'LT', digits(due), key)
  enter(workflow, 'throttled', order, id)
  set_timer('throttle:' .. workflow.id, due)
  return false
end

local function leave_throttle(workflow, meta, id)
  redis.call('ZREM', throttle_key(workflow, meta.rateKey or NO_RATE_KEY), id)
end

-- Returns how much of the budget it used.
local function release_throttled(workflow, budget)
  local keys, done = workflow.key .. ':throttled:due', 0
  for _, key in ipairs(redis.call('ZRANGEBYSCORE', keys, '-inf', NOW, 'LIMIT', 0, budget)) do
    if done >= budget then break end
    local room, due = room_in_rate(workflow, key)
    local most = math.min(room, budget - done)
    local scored = most > 0 and redis.call('ZPOPMIN', throttle_key(workflow, key), most) or {}
    for index = 1, #scored, 2 do
      move({ id = scored[index], order = scored[index + 1], workflow = workflow, stage = 'throttled' }, 'queued')
    end
    done = done + math.max(#scored / 2, 1)
    if redis.call('EXISTS', throttle_key(workflow, key)) == 0 then
      redis.call('ZREM', keys, key)
    else
      redis.call('ZADD', keys, digits(room > most and NOW or due), key)
    end
  end
  local next_due = lowest_score(keys)
  if next_due then set_timer('throttle:' .. workflow.id, math.max(next_due, NOW)) end
  return done
end
