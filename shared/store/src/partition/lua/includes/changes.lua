-- Buffered writes. `flush` applies them with one command for each key, however many runs changed that key.
-- include: clock, numbers, keys, workflows, tenants

local RUN_OVERHEAD = 600 -- bytes that Redis spends on a run's hash and index entry

local removals, additions, increments, charges = {}, {}, {}, {}
local newly_claimable, changed_batches, notices = {}, {}, {}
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

-- If the timer is already set for an earlier time, that time is kept.
local function set_timer(name, due) redis.call('ZADD', TIMERS, 'LT', note_timer(due), name) end

local function charge(tenant_id, bytes)
  local tenant = load_tenant(tenant_id)
  tenant.used, charges[tenant] = tenant.used + bytes, (charges[tenant] or 0) + bytes
end

-- Rounds up the time `after` ms from now, so that many keys that expire by then can share a timer.
local function rounded_expiry(after)
  local granularity = math.max(math.floor(after / 24), 1000)
  return math.ceil((NOW + after) / granularity) * granularity
end

-- Redis runs no script when a key expires. So for keys that expire `after` ms from now, a timer subtracts their bytes
-- from the tenant's usage.
local function refund_later(tenant, bytes, after)
  local due = rounded_expiry(after)
  local bucket = tenant .. ':' .. digits(due)
  redis.call('HINCRBY', PENDING_REFUNDS, bucket, digits(bytes))
  set_timer('lapse:' .. bucket, due)
  return bucket
end

-- A sample is a copy of a payload. A small one is not worth charging for.
local function charge_for_samples(workflow)
  local key, free = workflow.key, 4096
  local bytes = math.max(redis.call('HSTRLEN', key, 'sample') + redis.call('HSTRLEN', key, 'testSample') - free, 0)
  local grown = bytes - (redis.call('HGET', key, 'sampleBytes') or 0)
  if grown ~= 0 then
    redis.call('HSET', key, 'sampleBytes', digits(bytes))
    charge(workflow.tenant, grown)
  end
end

-- `order` is that of the workflow's newest run.
local function note_admission(key, order, sample_run)
  if not sample_run then return redis.call('HSET', key, 'order', order) end
  redis.call('HSET', key, 'order', order, 'sampleRun', sample_run)
end

local function save_state(run) redis.call('HSET', run.key, 'state', cjson.encode(run.state)) end

local function enter(workflow, stage, order, id)
  add(workflow.stage_keys[stage] or stage_key(workflow, stage), order, id)
  if stage == 'resumed' or (stage == 'queued' and not workflow.paused) then newly_claimable[workflow] = true end
end

-- A script may move a run at most once between two calls of `flush`.
local function move(run, stage)
  local id, workflow, from = run.id, run.workflow, run.stage
  remove(workflow.stage_keys[from] or stage_key(workflow, from), id)
  if from == 'running' then
    remove(LEASES, id)
  elseif from == 'waiting' then
    remove(TIMERS, 'run:' .. id)
    remove(sleepers_key(workflow.tenant), id)
    if run.meta.batch_key then redis.call('SREM', run.meta.batch_key .. ':waiting', id) end
  end
  run.stage = stage
  enter(workflow, stage, run.order, id)
end

local function count_in_batch(meta, status, amount)
  changed_batches[meta.batch_key] = meta.workflow
  increment(meta.batch_key, status, amount)
end

local function update_batch_expiry(key, workflow)
  local open, failed = unpack(redis.call('HMGET', key, 'open', 'failed'))
  if tonumber(open or 0) > 0 then
    redis.call('PERSIST', key)
  else
    redis.call('UNLINK', key .. ':waiting')
    local for_failures = tonumber(failed or 0) > 0 and workflow.keepFailedFor or 0
    redis.call('PEXPIRE', key, math.max(workflow.keepBatchFor, for_failures))
  end
end

local function mark_claimable()
  local clock
  for workflow in pairs(newly_claimable) do
    if redis.call('ZADD', ready_key(workflow.tenant), 'NX', digits(NOW_MICROS), workflow.id) == 1 then
      clock = clock or redis.call('GET', TURN_CLOCK) or '0'
      redis.call('ZADD', TURNS, 'NX', clock, workflow.tenant)
    end
  end
  if clock then redis.call('SPUBLISH', WORK_CHANNEL, '') end
end

-- The timer drops history, and has a worker tell the other partitions how much this one holds.
local function note_usage(tenant, bytes)
  local step = tenant.quota / 16
  local has_changed_much = math.floor(tenant.used / step) ~= math.floor((tenant.used - bytes) / step)
  if has_changed_much or (bytes > 0 and tenant.used > tenant.trim) then set_timer('room:' .. tenant.id, NOW) end
end

local function apply_charge(tenant, bytes)
  if redis.call('HINCRBY', tenant.key, 'bytes', digits(bytes)) <= 0 then return redis.call('DEL', tenant.key) end
  note_usage(tenant, bytes)
end

-- A script that charges many tenants a little each checks a tenant's quota only when its bytes pass a multiple of this.
-- `event.rs` keeps tenants with small quotas away from those scripts.
local QUOTA_CHECK_BYTES = 16 * 1024

local function is_quota_check_due(stored, grown) return stored % QUOTA_CHECK_BYTES < grown end

local function check_quota(tenant_id, grown) note_usage(load_tenant(tenant_id), math.max(grown, QUOTA_CHECK_BYTES)) end

local function flush()
  for key, members in pairs(removals) do
    call_in_slices('ZREM', key, members)
    -- A lease's token is removed together with the lease.
    if key == LEASES then call_in_slices('HDEL', HOLDERS, members) end
  end
  for key, scored in pairs(additions) do call_in_slices('ZADD', key, scored) end
  for key, fields in pairs(increments) do
    for field, amount in pairs(fields) do redis.call('HINCRBY', key, field, digits(amount)) end
  end
  for tenant, bytes in pairs(charges) do apply_charge(tenant, bytes) end
  for key, workflow in pairs(changed_batches) do update_batch_expiry(key, workflow) end
  mark_claimable()
  for process, lines in pairs(notices) do redis.call('SPUBLISH', inbox_channel(process), table.concat(lines, '\n')) end
  removals, additions, increments, charges, newly_claimable, changed_batches, notices = {}, {}, {}, {}, {}, {}, {}
end
