-- Creating runs, within a workflow's backlog limit and its tenant's storage quota.
-- include: clock, numbers, keys, workflows, changes, lanes

local ADMISSION_ARGUMENTS = 5
local quota_left = {}

-- Reads the admission limits, which are five arguments starting at `at`: workflow, revision, backlog limit, the
-- tenant's quota for this partition or '', and its weight. Returns the workflow, or nil if the revision is stale.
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
  if not quota_left[workflow.tenant] then
    local key = tenant_key(workflow.tenant)
    local stored, weight = redis.call('HMGET', key, 'bytes', 'weight'), ARGV[at + 4]
    if stored[2] ~= weight then redis.call('HSET', key, 'weight', weight) end
    quota_left[workflow.tenant] = (tonumber(ARGV[at + 3]) or math.huge) - (stored[1] or 0)
  end
  return workflow
end

local function refusal_reason(workflow, bytes)
  if workflow.backlog >= workflow.max_backlog then return 'backlog' end
  if quota_left[workflow.tenant] < bytes + RUN_OVERHEAD then return 'quota' end
end

-- Queues a run whose hash is already written. Its `order` is the time of arrival in microseconds, increased if
-- necessary so that no two runs of a workflow share one.
local function enqueue(meta, id, bytes)
  local workflow = meta.workflow
  local tenant, order = workflow.tenant, workflow.order < NOW_MICROS and NOW_MICROS or workflow.order + 1
  workflow.order, workflow.backlog = order, workflow.backlog + 1
  quota_left[tenant] = quota_left[tenant] - bytes - RUN_OVERHEAD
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
