-- Changes are gathered, and `flush` makes them with one command a key, however many runs share it.

local changed_runs, offered = {}, {}
local removals, additions, increments, notices = {}, {}, {}, {}
local changed_batches = {}
local soonest_timer

local function append(lists, key, first, second)
  local list = lists[key]
  if list then
    local length = #list
    list[length + 1], list[length + 2] = first, second
  else
    lists[key] = { first, second }
  end
end

local function increment(key, field, amount)
  local fields = increments[key] or {}
  increments[key] = fields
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

local function charge(workflow, bytes)
  workflow.tenant_key = workflow.tenant_key or tenant_key(workflow.tenant)
  increment(workflow.tenant_key, 'bytes', bytes)
end

local function touch(run)
  if not run.fields then
    run.fields = {}
    changed_runs[#changed_runs + 1] = run
  end
end

local function charge_run(run, bytes)
  touch(run)
  run.state.bytes = run.state.bytes + bytes
  charge(run.workflow, bytes)
end

local function write(run, field, value)
  charge_run(run, #value)
  local fields = run.fields
  fields[#fields + 1], fields[#fields + 2] = field, value
end

local function offer(workflow) offered[workflow] = true end

local function move(run, place)
  touch(run)
  run.state.place = place
  if place == 'resumed' or (place == 'queued' and not run.workflow.paused) then offer(run.workflow) end
end

-- A batch counts each record once, by its newest run.
local function count_in_batch(run, place, amount)
  if place and run.state.batch and not run.state.superseded then
    local key = batch_key(run.workflow, run.state.batch)
    changed_batches[key] = run.workflow
    increment(key, STATUS_OF[place], amount)
  end
end

local function save_run(run)
  local id, state, from = run.id, run.state, run.stored_place
  if from ~= state.place then
    if from then append(removals, place_key(run.workflow, from), id) end
    append(additions, place_key(run.workflow, state.place), state.order, id)
    if from == 'running' then append(removals, LEASES, id) end
    if from == 'waiting' then append(removals, TIMERS, 'run:' .. id) end
    if state.place == 'waiting' then append(additions, TIMERS, note_timer(run.wake_at), 'run:' .. id) end
    count_in_batch(run, from, -1)
    count_in_batch(run, state.place, 1)
  end
  if run.lease_end and state.place == 'running' then append(additions, LEASES, run.lease_end, id) end
  redis.call('HSET', run.key, 'state', cjson.encode(state), unpack(run.fields))
  run.stored_place, run.fields, run.lease_end = state.place, nil, nil
end

local function keep_batch(key, workflow)
  local counts = redis.call('HMGET', key, 'queued', 'running', 'waiting', 'failed')
  if (counts[1] or 0) + (counts[2] or 0) + (counts[3] or 0) > 0 then
    redis.call('PERSIST', key)
  else
    local mendable = tonumber(counts[4] or 0) > 0
    redis.call('PEXPIRE', key, math.max(workflow.keepBatchFor, mendable and workflow.keepFailedFor or 0))
  end
end

local function make_offers()
  local clock
  for workflow in pairs(offered) do
    if redis.call('ZADD', ready_key(workflow.tenant), 'NX', NOW_MICROS, workflow.id) == 1 then
      clock = clock or redis.call('GET', TURN_CLOCK) or 0
      redis.call('ZADD', TURNS, 'NX', clock, workflow.tenant)
    end
  end
  if clock then redis.call('SPUBLISH', WORK_CHANNEL, '') end
end

local function flush()
  for _, run in ipairs(changed_runs) do save_run(run) end
  for key, members in pairs(removals) do call_in_slices('ZREM', key, members) end
  for key, scored in pairs(additions) do call_in_slices('ZADD', key, scored) end
  for key, fields in pairs(increments) do
    for field, amount in pairs(fields) do
      local total = amount ~= 0 and redis.call('HINCRBY', key, field, digits(amount))
      if field == 'bytes' and total and total <= 0 then redis.call('DEL', key) end
    end
  end
  for key, workflow in pairs(changed_batches) do keep_batch(key, workflow) end
  make_offers()
  for process, lines in pairs(notices) do redis.call('SPUBLISH', inbox_channel(process), table.concat(lines, '\n')) end
  changed_runs, offered, removals, additions, increments, notices, changed_batches = {}, {}, {}, {}, {}, {}, {}
end
