-- Changes are gathered, and `flush` makes them with one command a key, however many runs share it.
-- include: clock, numbers, keys, workflows

local RUN_OVERHEAD = 600 -- bytes that Redis spends on a run's hash and index entry

local removals, additions, increments, charges = {}, {}, {}, {}
local offered, changed_batches, notices = {}, {}, {}
local soonest_timer

local function list_of(lists, key)
  local list = lists[key]
  if not list then
    list = {}
    lists[key] = list
  end
  return list
end

local function remove(key, member)
  local members = removals[key] or list_of(removals, key)
  members[#members + 1] = member
end

local function add(key, score, member)
  local scored = additions[key] or list_of(additions, key)
  local count = #scored
  scored[count + 1], scored[count + 2] = score, member
end

local function increment(key, field, amount)
  local fields = increments[key] or list_of(increments, key)
  fields[field] = (fields[field] or 0) + amount
end

-- `unpack` fails near 8,000 values. The size is even, so that pairs stay together.
local SLICE = 2000

local function call_in_slices(command, key, values)
  for first = 1, #values, SLICE do
    redis.call(command, key, unpack(values, first, math.min(first + SLICE - 1, #values)))
  end
end

local function note_timer(due)
  soonest_timer = math.min(due, soonest_timer or due)
  return digits(due)
end

-- A timer that is due earlier stays.
local function set_timer(name, due) redis.call('ZADD', TIMERS, 'LT', note_timer(due), name) end

local function charge(tenant, bytes) charges[tenant] = (charges[tenant] or 0) + bytes end

-- Expiry runs no script, so a timer gives the tenant back the bytes of keys that expire `after` ms.
local function refund_later(tenant, bytes, after)
  local grain = math.max(math.floor(after / 24), 1000)
  local due = math.ceil((NOW + after) / grain) * grain
  local bucket = tenant .. ':' .. digits(due)
  redis.call('HINCRBY', LAPSING, bucket, digits(bytes))
  set_timer('lapse:' .. bucket, due)
end

-- The bytes of a run's payloads, and how many chunks its journal has.
local function measure(key)
  local bytes, chunks = 0, 0
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if field ~= 'state' and field ~= 'end' and not string.find(field, ':') then
      bytes, chunks = bytes + redis.call('HSTRLEN', key, field), math.max(chunks, tonumber(field) or 0)
    end
  end
  return bytes, chunks
end

local function save_state(run) redis.call('HSET', run.key, 'state', cjson.encode(run.state)) end

local function enter(workflow, place, order, id)
  add(workflow.place_keys[place] or place_key(workflow, place), order, id)
  if place == 'resumed' or (place == 'queued' and not workflow.paused) then offered[workflow] = true end
end

-- A script moves a run at most once between flushes.
local function move(run, place)
  local id, workflow, from = run.id, run.workflow, run.place
  remove(workflow.place_keys[from] or place_key(workflow, from), id)
  if from == 'running' then
    remove(LEASES, id)
  elseif from == 'waiting' then
    remove(TIMERS, 'run:' .. id)
  end
  run.place = place
  enter(workflow, place, run.order, id)
end

local function count_in_batch(route, status, amount)
  changed_batches[route.batch_key] = route.workflow
  increment(route.batch_key, status, amount)
end

local function keep_batch(key, workflow)
  local open, failed = unpack(redis.call('HMGET', key, 'open', 'failed'))
  if tonumber(open or 0) > 0 then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIRE', key, math.max(workflow.keepBatchFor, tonumber(failed or 0) > 0 and workflow.keepFailedFor or 0))
  end
end

local function make_offers()
  local clock
  for workflow in pairs(offered) do
    if redis.call('ZADD', ready_key(workflow.tenant), 'NX', digits(NOW_MICROS), workflow.id) == 1 then
      clock = clock or redis.call('GET', TURN_CLOCK) or '0'
      redis.call('ZADD', TURNS, 'NX', clock, workflow.tenant)
    end
  end
  if clock then redis.call('SPUBLISH', WORK_CHANNEL, '') end
end

local function flush()
  for key, members in pairs(removals) do
    call_in_slices('ZREM', key, members)
    -- A lease and its token go together.
    if key == LEASES then call_in_slices('HDEL', HOLDERS, members) end
  end
  for key, scored in pairs(additions) do call_in_slices('ZADD', key, scored) end
  for key, fields in pairs(increments) do
    for field, amount in pairs(fields) do redis.call('HINCRBY', key, field, digits(amount)) end
  end
  for tenant, bytes in pairs(charges) do
    local key = tenant_key(tenant)
    if redis.call('HINCRBY', key, 'bytes', digits(bytes)) <= 0 then redis.call('DEL', key) end
  end
  for key, workflow in pairs(changed_batches) do keep_batch(key, workflow) end
  make_offers()
  for process, words in pairs(notices) do redis.call('SPUBLISH', inbox_channel(process), table.concat(words, '\n')) end
  removals, additions, increments, charges, offered, changed_batches, notices = {}, {}, {}, {}, {}, {}, {}
end
