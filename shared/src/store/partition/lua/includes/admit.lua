-- Making runs, within a workflow's backlog limit and its tenant's quota.

local RUN_OVERHEAD = 700 -- bytes that Redis spends on a run's hash, state and index entry
local tenants = {}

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
  if not tenants[workflow.tenant] then
    local key = tenant_key(workflow.tenant)
    local stored, weight = redis.call('HMGET', key, 'bytes', 'weight'), ARGV[at + 4]
    if stored[2] ~= weight then redis.call('HSET', key, 'weight', weight) end
    tenants[workflow.tenant] = { room = (tonumber(ARGV[at + 3]) or math.huge) - (stored[1] or 0) }
  end
  return workflow
end

local ADMISSION_ARGUMENTS = 5

local function refusal(workflow, bytes)
  if workflow.backlog >= workflow.max_backlog then return 'backlog' end
  if tenants[workflow.tenant].room < bytes + RUN_OVERHEAD then return 'quota' end
end

-- `order` is the time of arrival in microseconds, raised where two runs would share it.
local function create_run(workflow, id, head, state)
  workflow.order = math.max(workflow.order + 1, NOW_MICROS)
  workflow.backlog = workflow.backlog + 1
  state.workflow, state.revision, state.order, state.bytes = workflow.id, workflow.revision, digits(workflow.order), 0
  local run = { id = id, key = run_key(id), state = state, workflow = workflow }
  runs[id] = run
  charge_run(run, RUN_OVERHEAD)
  write(run, 'head', head)
  if state.batch then append(additions, batch_key(workflow, state.batch) .. ':runs', state.order, id) end
  return run
end

local function use_room(run)
  local tenant = tenants[run.workflow.tenant]
  tenant.room = tenant.room - run.state.bytes
end

local function admit(workflow, id, head, trigger, state)
  local run = create_run(workflow, id, head, state)
  write(run, 'trigger', trigger)
  use_room(run)
  if state.test then move(run, 'resumed') else join_queue(run) end
end

local function close_admission(workflow, sample_run)
  if sample_run then
    redis.call('HSET', workflow.key, 'order', digits(workflow.order), 'sampleRun', sample_run)
  else
    redis.call('HSET', workflow.key, 'order', digits(workflow.order))
  end
end
