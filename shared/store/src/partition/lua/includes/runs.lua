-- Loading runs. A script reads each from Redis at most once.
-- include: keys, workflows

local routes, runs = {}, {}

local function load_route(text)
  local route = routes[text]
  if not route then
    route = cjson.decode(text)
    route.text, route.workflow = text, load_workflow(route.workflow)
    route.batch_key = route.workflow and route.batch and batch_key(route.workflow, route.batch)
    routes[text] = route
  end
  return route
end

local function read_end(text) return string.match(text, '^(%a+) (%d+) (%d+) (%d+) (%S*)') end

local OPEN_PLACES = { 'running', 'queued', 'waiting', 'blocked', 'resumed', 'suspect' }

local function locate(workflow, id)
  for _, place in ipairs(OPEN_PLACES) do
    local order = redis.call('ZSCORE', place_key(workflow, place), id)
    if order then return place, order end
  end
end

local function load_run(id)
  if runs[id] then return runs[id] end
  local key = RUN .. id
  local route, ending, state = unpack(redis.call('HMGET', key, 'route', 'end', 'state'))
  route = route and load_route(route)
  if not route or not route.workflow then return nil end
  local run = { id = id, key = key, route = route, workflow = route.workflow, state = state and cjson.decode(state) or {} }
  if ending then
    run.place, run.finished_at, run.order, run.bytes, run.error_code = read_end(ending)
  else
    run.place, run.order = locate(run.workflow, id)
  end
  runs[id] = run.place and run
  return runs[id]
end

local function is_in_history(run) return redis.call('ZSCORE', place_key(run.workflow, run.place), run.id) end

-- Adds what a run's hash does not say to a list of its fields and values.
local function with_standing(run, fields)
  local count = #fields
  fields[count + 1], fields[count + 2], fields[count + 3], fields[count + 4] = 'status', STATUS_OF[run.place], 'order', run.order
  return fields
end

local function load_tenants_run(tenant, id)
  local run = load_run(id)
  return run and run.workflow.tenant == tenant and run
end

local LONGEST_CHAIN = 1000

-- Stops early at a run whose hash has `field`, if one is given.
local function newest_of_chain(run, field)
  for _ = 1, LONGEST_CHAIN do
    local retry = run.state.retriedBy and load_run(run.state.retriedBy)
    if not retry or (field and redis.call('HEXISTS', run.key, field) == 1) then break end
    run = retry
  end
  return run
end
