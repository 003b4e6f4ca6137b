-- Redis's clock, and workflows and runs read at most once a script.

local time = redis.call('TIME')
local NOW_MICROS = time[1] * 1000000 + time[2]
local NOW = math.floor(NOW_MICROS / 1000)

-- Lua and cjson keep only 14 digits when they write a number.
local function digits(number) return string.format('%d', number) end

local workflows, runs = {}, {}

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

local function remember_run(id, key, encoded_state)
  local state = cjson.decode(encoded_state)
  local workflow = load_workflow(state.workflow)
  runs[id] = workflow and { id = id, key = key, state = state, workflow = workflow, stored_place = state.place }
  return runs[id]
end

local function load_run(id)
  if runs[id] ~= nil then return runs[id] end
  local key = run_key(id)
  local state = redis.call('HGET', key, 'state')
  return state and remember_run(id, key, state)
end

local function load_tenants_run(tenant, id)
  local run = load_run(id)
  return run and run.workflow.tenant == tenant and run
end

local LONGEST_CHAIN = 1000

local function newest_of_chain(run)
  for _ = 1, LONGEST_CHAIN do
    local retry = run.state.retriedBy and load_run(run.state.retriedBy)
    if not retry then break end
    run = retry
  end
  return run
end

-- The score of a sorted set's first member.
local function lowest_score(key) return tonumber(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]) end
