-- Creating runs, within a workflow's backlog limit and its tenant's storage quota.
-- include: clock, numbers, keys, workflows, tenants, changes, lanes, debounce

local ADMISSION_ARGUMENTS = 6

-- Reads the admission limits, which start at `at`: workflow, revision, backlog limit, and the three values that
-- `update_tenant` takes. Returns the workflow, or nil if the revision is stale.
local function open_admission(at)
  local workflow = load_workflow(ARGV[at])
  if not workflow or workflow.revision ~= tonumber(ARGV[at + 1]) then return nil end
  if not workflow.order then
    workflow.order = tonumber(redis.call('HGET', workflow.key, 'order')) or 0
    workflow.backlog = redis.call('ZCARD', stage_key(workflow, 'queued'))
    if workflow.concurrency then
      workflow.backlog = workflow.backlog + redis.call('ZCARD', stage_key(workflow, 'blocked'))
    end
    for _, stage in ipairs((workflow.debounceFor or workflow.isRateKeyed) and { 'debounced', 'throttled' } or {}) do
      workflow.backlog = workflow.backlog + redis.call('ZCARD', stage_key(workflow, stage))
    end
  end
  workflow.max_backlog = tonumber(ARGV[at + 2])
  update_tenant(workflow.tenant, ARGV[at + 3], ARGV[at + 4], ARGV[at + 5])
  return workflow
end

-- `limit` names one of those in `tenants.lua`, and is the quota by default. A retry may go over that, because a failure
-- can be dropped only once it has been repaired. So may a child, because its parent has been accepted.
local function refusal_reason(workflow, bytes, limit)
  if workflow.backlog >= workflow.max_backlog then return 'backlog' end
  local tenant = load_tenant(workflow.tenant)
  if tenant.used + bytes + RUN_OVERHEAD <= tenant[limit or 'quota'] then return nil end
  set_timer('room:' .. tenant.id, NOW)
  return 'quota'
end

-- Queues a run whose hash is already written. Its `order` is the time of arrival in microseconds, increased if
-- necessary so that no two runs of a workflow share one.
local function enqueue(meta, id, bytes)
  local workflow = meta.workflow
  local tenant, order = workflow.tenant, workflow.order < NOW_MICROS and NOW_MICROS or workflow.order + 1
  workflow.order, workflow.backlog = order, workflow.backlog + 1
  charge(tenant, bytes + RUN_OVERHEAD)
  order = digits(order)
  if meta.batch_key then
    meta.batch_runs = meta.batch_runs or meta.batch_key .. ':runs'
    add(meta.batch_runs, order, id)
    count_in_batch(meta, 'open', 1)
  end
  if meta.debounce then debounce(meta, order, id) else queue_or_block(meta, order, id) end
end

-- Further arguments are more fields and values of the run's hash.
local function admit(id, meta, head, trigger, ...)
  redis.call('HSET', RUN .. id, 'route', meta.text, 'head', head, 'trigger', trigger, ...)
  enqueue(meta, id, #meta.text + #head + #trigger)
end

-- A run started by API key has an empty payload by default, which would make a misleading sample.
local function is_useful_sample(trigger) return trigger ~= '{}' end

local function close_admission(workflow, sample_run)
  note_admission(workflow.key, digits(workflow.order), sample_run)
end
