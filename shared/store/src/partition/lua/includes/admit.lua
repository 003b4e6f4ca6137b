-- Making runs, within a workflow's backlog limit and its tenant's quota.
-- include: clock, numbers, keys, workflows, changes, lanes

local ADMISSION_ARGUMENTS = 5
local room_of = {}

-- Reads the five arguments of an admission, from `at`. Nothing comes back if the revision is not the current one.
local function open_admission(at)
  local workflow = load_workflow(ARGV[at])
  if not workflow or workflow.revision ~= tonumber(ARGV[at + 1]) then return nil end
  if not workflow.order then
    workflow.order = tonumber(redis.call('HGET', workflow.key, 'order')) or 0
    workflow.backlog = redis.call('ZCARD', place_key(workflow, 'queued'))
    if workflow.concurrency then workflow.backlog = workflow.backlog + redis.call('ZCARD', place_key(workflow, 'blocked')) end
  end
  workflow.max_backlog = tonumber(ARGV[at + 2])
  if not room_of[workflow.tenant] then
    local key = tenant_key(workflow.tenant)
    local stored, weight = redis.call('HMGET', key, 'bytes', 'weight'), ARGV[at + 4]
    if stored[2] ~= weight then redis.call('HSET', key, 'weight', weight) end
    room_of[workflow.tenant] = (tonumber(ARGV[at + 3]) or math.huge) - (stored[1] or 0)
  end
  return workflow
end

local function refusal(workflow, bytes)
  if workflow.backlog >= workflow.max_backlog then return 'backlog' end
  if room_of[workflow.tenant] < bytes + RUN_OVERHEAD then return 'quota' end
end

-- Queues a run whose hash is written. `order` is the time of arrival in microseconds, raised where
-- two runs would share it.
local function enrol(route, id, bytes)
  local workflow = route.workflow
  local tenant, order = workflow.tenant, workflow.order < NOW_MICROS and NOW_MICROS or workflow.order + 1
  workflow.order, workflow.backlog = order, workflow.backlog + 1
  room_of[tenant] = room_of[tenant] - bytes - RUN_OVERHEAD
  charge(tenant, bytes + RUN_OVERHEAD)
  order = digits(order)
  if route.batch_key then
    route.batch_runs = route.batch_runs or route.batch_key .. ':runs'
    add(route.batch_runs, order, id)
    count_in_batch(route, 'open', 1)
  end
  join_queue(route, order, id)
end

local function admit(id, route, head, trigger)
  redis.call('HSET', RUN .. id, 'route', route.text, 'head', head, 'trigger', trigger)
  enrol(route, id, #route.text + #head + #trigger)
end

-- An empty payload, which is the default of a run by key, would make a misleading sample.
local function is_telling(trigger) return trigger ~= '{}' end

local function close_admission(workflow, sample_run)
  if sample_run then
    redis.call('HSET', workflow.key, 'order', digits(workflow.order), 'sampleRun', sample_run)
  else
    redis.call('HSET', workflow.key, 'order', digits(workflow.order))
  end
end
