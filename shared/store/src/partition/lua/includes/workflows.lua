-- Loading workflows. A script reads each from Redis at most once.
-- include: keys

local workflows = {}

-- Also finds one that is deleted and not yet purged.
local function load_any_workflow(id)
  local workflow = workflows[id]
  if workflow == nil then
    local key = workflow_key(id)
    local control = redis.call('HGET', key, 'control')
    workflow = control and cjson.decode(control)
    if workflow then workflow.id, workflow.key, workflow.place_keys = id, key, {} end
    workflows[id] = workflow
  end
  return workflow
end

local function load_workflow(id)
  local workflow = load_any_workflow(id)
  return workflow and not workflow.deleted and workflow
end

local function place_key(workflow, place)
  local key = workflow.place_keys[place]
  if not key then
    key = workflow.key .. ':' .. place
    workflow.place_keys[place] = key
  end
  return key
end

local function batch_key(workflow, batch) return workflow.key .. ':batch:' .. batch end
