-- Loading workflows. A script reads each from Redis at most once.
-- include: keys

local workflows = {}

-- This also finds a workflow that is deleted but not yet purged.
local function load_any_workflow(id)
  local workflow = workflows[id]
  if workflow == nil then
    local key = workflow_key(id)
    local control = redis.call('HGET', key, 'control')
    workflow = control and cjson.decode(control)
    if workflow then workflow.id, workflow.key, workflow.stage_keys = id, key, {} end
    workflows[id] = workflow
  end
  return workflow
end

local function load_workflow(id)
  local workflow = load_any_workflow(id)
  return workflow and not workflow.deleted and workflow
end

local function stage_key(workflow, stage)
  local key = workflow.stage_keys[stage]
  if not key then
    key = workflow.key .. ':' .. stage
    workflow.stage_keys[stage] = key
  end
  return key
end

local function ended_key(workflow, stage) return stage_key(workflow, stage .. ':ended') end

local function retried_key(workflow) return stage_key(workflow, 'failed:retried') end

local function batch_key(workflow, batch) return workflow.key .. ':batch:' .. batch end

local function kept_for(workflow, stage)
  return stage == 'succeeded' and workflow.keepSucceededFor or workflow.keepFailedFor
end
