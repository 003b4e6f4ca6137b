-- Creating runs, within a workflow's backlog limit and its tenant's storage quota.
-- include: clock, numbers, keys, workflows, tenants, changes, lanes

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
  end
  workflow.max_backlog = tonumber(ARGV[at + 2])
  update_tenant(workflow.tenant, ARGV[at + 3], ARGV[at + 4], ARGV[at + 5])
  return workflow
end

-- A retry may go over the quota, because a failure can be dropped only once it has been repaired.
local function refusal_reason(workflow, bytes, is_retry)
  if workflow.backlog >= workflow.max_backlog then return 'backlog' end
  local tenant = load_tenant(workflow.tenant)
  if tenant.used + bytes + RUN_OVERHEAD <= (is_retry and tenant.stop or tenant.quota) then return nil end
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
  queue_or_block(meta, order, id)
end

local function admit(id, meta, head, trigger)
  redis.call('HSET', RUN .. id, 'route', meta.text, 'head', head, 'trigger', trigger)
  enqueue(meta, id, #meta.text + #head + #trigger)
end

-- A run started by API key has an empty payload by default, which would make a misleading sample.
local function is_useful_sample(trigger) return trigger ~= '{}' end

local function close_admission(workflow, sample_run)
  if sample_run then
    redis.call('HSET', workflow.key, 'order', digits(workflow.order), 'sampleRun', sample_run)
  else
    redis.call('HSET', workflow.key, 'order', digits(workflow.order))
  end
end
